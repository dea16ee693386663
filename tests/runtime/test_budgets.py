"""Aggregates and ranges give the same answer, to the bit, in every engine."""

import itertools
import math

import jax
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from helpers import Clock
from hypothesis import given
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec.ir.ranges import range_of

AGGREGATES = ["sum(v)", "mean(v)", "sum(v, discount=0.93)", *(f"sum(v, window={n})" for n in (1, 2, 3, 4, 7, 50))]


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_values_agree_to_the_bit(aggregate, xp):
    """Each limit is the very value of one episode, so a last bit of difference changes a verdict."""
    episodes = np.random.default_rng(0).random((12, 23)) - 0.2
    free, empty = ms.compile(f"signal v = obs budget q: {aggregate} <= 99"), np.zeros((12, 23, 0), bool)
    values = [free.run([()] * 23, {"v": row})["q"].value for row in episodes.tolist()]
    assert free.run_batch(empty, signals={"v": episodes})["q"].value.tolist() == values
    limits = itertools.product(("<", "<="), values[:4])
    spec = ms.compile(
        "signal v = obs" + "".join(f" budget q{i}: {aggregate} {c} {x!r}" for i, (c, x) in enumerate(limits))
    )
    with jax.enable_x64(True):
        state, step = spec.initial_state(12, xp=xp), jax.jit(spec.step) if xp is jax.numpy else spec.step
        for column in episodes.T:
            state, _ = step(state, xp.asarray(empty[:, 0]), signals={"v": xp.asarray(column.copy())})
        status = spec.status(state)
    for row, episode in enumerate(episodes.tolist()):
        expected = spec.run([()] * 23, {"v": episode})
        assert [bool(status[name].satisfied[row]) for name in spec] == [expected[name].satisfied for name in spec]
    if xp.__name__ != "torch":  # whose results are float32
        assert np.asarray(status["q0"].value).tolist() == values


@given(st.integers(1, 9), st.lists(st.sampled_from([0, 0, 0, 1]), min_size=1, max_size=40))
def test_a_window_holds_just_its_last_positions(window, hits):
    monitor = ms.compile(f"labels a budget q: sum(a, window={window}) <= 99").monitor()
    for at, hit in enumerate(hits):
        monitor.step({"a": hit})
        if at % 5 == 4 or at == len(hits) - 1:  # reading it moves the blocks on, so leave gaps
            assert monitor["q"].value == sum(hits[: at + 1][-window:])


def test_a_vector_environments_windows_take_only_the_memory_that_they_use():
    spec = ms.compile("signal v = obs[0] budget q: sum(v, window=1000000) <= 1e9 budget r: sum(v, window=150) <= 1e9")
    envs = ms.attach(SyncVectorEnv([lambda: Clock(400)] * 2), spec)
    envs.reset()
    for _ in range(300):
        envs.step([0, 0])
    assert [envs.monitor[name].value[1] for name in spec] == [sum(range(301)), sum(range(151, 301))]
    assert sum(cells.nbytes for cells in envs.monitor.cells) < 20_000


def test_windows_that_do_not_fit_in_memory_are_named():
    spec = ms.compile("signal v = obs budget q: sum(v, window=1000000) <= 1")
    with pytest.raises(ms.UsageError, match=r"`q` with window=1000000 takes .* GB"):
        spec.initial_state(20_000_000)


RANGED = "signal v = info.v in [1, 2] budget q: sum(v) <= 3"


def test_a_cost_that_cannot_be_negative_is_violated_once_over():
    signals = {"v": [0, 2, 2, 1]}
    assert ms.compile(RANGED).run([()] * 4, signals)["q"].violated_at == 2
    for unranged in (RANGED.replace("in [1, 2]", ""), RANGED.replace("info.v in [1, 2]", "abs(info.v)")):
        assert ms.compile(unranged).run([()] * 4, signals)["q"].violated_at == 3
    assert ms.compile(RANGED.replace("sum(v)", "sum(v - 0.1)")).run([()] * 4, signals)["q"].violated_at == 3


@pytest.mark.parametrize("value", [0.0, 2.5, math.inf])
def test_a_value_outside_the_range_is_an_error_everywhere(value, xp, tmp_path):
    spec, values = ms.compile(RANGED), np.array([1.0, value])
    (tmp_path / "log.csv").write_text(f"step,v\n0,\n1,{value}\n")
    calls = [
        lambda: spec.signals_of(0, info={"v": value}, action=0),
        lambda: spec.signal_arrays(xp.asarray(values), info={"v": xp.asarray(values)}, action=values),
        lambda: spec.run([(), ()], {"v": [0, value]}),
        lambda: spec.run_batch(np.zeros((1, 2, 0), bool), signals={"v": np.array([[0, value]])}),
        lambda: ms.run_log(spec, tmp_path / "log.csv"),
    ]
    for call in calls:
        with pytest.raises(ms.LabelError, match=rf"signal `v` is {value}.* outside its range \[1, 2\]"):
            call()
    state, labels = spec.initial_state(2, xp=xp), xp.asarray(np.zeros((2, 0), bool))
    for column in ([0.0, 0.0], [1.0, value]):
        state, _ = spec.step(state, labels, signals={"v": xp.asarray(column)})
    assert spec.status(state).invalid.tolist() == [False, True]


def test_a_ranged_signal_is_0_where_what_another_reads_for_it_is_absent():
    spec = ms.compile("signal raw = info.v signal v = raw + 0.5 in [1, 2] budget q: sum(v) <= 3")
    assert spec.signals_of(0) == {"raw": 0, "v": 0}


def test_in_is_still_a_name():
    spec = ms.compile("labels out const in = 2 signal v = obs * in in [0, in] budget q: sum(v + out) <= in")
    assert spec.signals_of(1) == {"v": 2}


NUMBERS = st.recursive(
    st.sampled_from(["x", "y", "0.1", "-3", "(x > 0)"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({} + {})", "({} - {})", "({} * {})", "({} / ({} + x))", "abs({})", "sqrt(abs({}))", "(-{})"])
        | st.sampled_from(["min({}, {})", "max({}, {})", "sum({}, {})", "norm({}, {})", "({0} * {0})"]),
        inner,
        inner,
    ),
    max_leaves=6,
)


@given(NUMBERS, st.floats(-1, 2), st.floats(0.5, 3))
def test_a_range_holds_every_value(number, x, y):
    spec = ms.compile(f"signal x = obs[0] in [-1, 2] signal y = obs[1] in [0.5, 3] signal z = {number} task p: true")
    module = spec.module
    least, most = range_of(module.signals["z"], module.ranges)
    try:
        assert least <= spec.signals_of([x, y])["z"] <= most
    except ms.LabelError as error:
        assert "NaN" in str(error)
