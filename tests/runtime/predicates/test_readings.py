"""Defined labels and signals."""

import math
import pickle

import numpy as np
import pytest
from readings import POSITION, VALUES, defining

import masa_spec as ms


@pytest.mark.parametrize(("expression", "value"), VALUES.items())
def test_arithmetic(expression, value):
    spec = defining(expression)
    assert spec.signals_of(**POSITION) == {"x": value}
    assert pickle.loads(pickle.dumps(spec)).signals_of(**POSITION) == {"x": value}


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("info.hti", "no field `hti`; did you mean `hit`"),
        ("obs.v[3]", r"shape \(3,\)"),
        ("obs[0]", "mapping"),
        ("obs.v.x", "no mapping"),
        ("obs.v", "holds 3 numbers"),
        ("info.deep", "not a number"),
        ("sum(obs.v[3:])", "empty"),
        ("sum(obs.v[0:9])", "out of range"),
        ("sum(obs.v * obs.grid)", "different lengths"),
        ("sqrt(reward)", "NaN"),
        ("max(1, obs.v[2] / obs.v[2])", "NaN"),
        ("min(sqrt(obs.v))", "NaN"),
    ],
)
@pytest.mark.parametrize("keyword", ["label", "signal"])
def test_what_cannot_be_read_is_an_error(expression, words, keyword):
    spec = defining(expression + " > 0" * (keyword == "label"), keyword)
    with pytest.raises(ms.LabelError, match=words) as caught:
        spec.labels_of(**POSITION)
    assert "different" in words or f"{keyword} `x`" in str(caught.value)


def test_position_zero_lacks_action_reward_and_maybe_info():
    spec = ms.compile("""signal e = sum(action * action) / reward + 1  signal s = info.speed + 1
        label moved = action != 0  label still = !(action != 0)  label low = e < 0.5  label hit = info.hit | obs > 0
        safety p: never hit""")
    assert spec.labels_of(0) == {"still"}
    assert spec.labels_of(1, info={"speed": 1}) == {"still", "hit"}
    assert spec.signals_of(0, info={"speed": 1}) == {"e": 0, "s": 2}
    with pytest.raises(ms.LabelError, match="NaN"):
        spec.labels_of(math.nan)
    with pytest.raises(ms.LabelError, match="speed"):
        spec.labels_of(0, action=1, reward=1, info={"hit": 0})


def test_float32_is_compared_as_float64():
    spec = ms.compile("label a = obs[0] > 0.1 label b = obs[1] > 0.1 label c = obs[2] > 0.1 safety p: never a")
    assert spec.labels_of(np.float32([0.1, 0, 0])) == spec.labels_of(np.float32([0.1, 0, 0]), action=0) == {"a"}


def test_keys_are_never_run_as_code():
    key = "'] + __import__('os').abort() + x['"
    assert defining(f'info["{key}"]').signals_of(0, info={key: 2}, action=0) == {"x": 2}


def test_budgets_on_signals():
    spec = ms.compile("""labels wet  signal v = obs  recovering safety r: never wet
        budget total: sum(v * wet + r) <= 3  budget fast: sum(abs(v) > 1) <= 1
        budget burst: sum(v, window=2) <= 1e19""")
    result = spec.run([{"wet"}, {"wet"}, set(), set()], signals={"v": [1e18, -1e18, 0.25, 0.5]})
    assert (result["total"].satisfied, result["fast"].value, result["fast"].violated_at) == (True, 2, 1)
    assert result["burst"].value == 0.75  # the large ones have left the window without a trace
    for signals, words in ((None, "needs the signal"), ({"v": 1, "w": 1}, "no signal"), ({"v": math.nan}, "NaN")):
        with pytest.raises(ms.LabelError, match=words):
            spec.monitor().step(set(), signals=signals)
    assert not spec.run([set(), set()], [{"v": 1}, {"v": 1e20}])["burst"].satisfied


def test_jax_keeps_a_nan_in_a_large_reduction():
    import jax.numpy as jnp

    obs = np.zeros((4096, 4), np.float32)
    obs[7] = np.nan
    for function in ("max", "min"):
        with pytest.raises(ms.LabelError, match="NaN in row 7"):
            ms.compile(f"label a = {function}(obs) > 1 safety p: never a").label_array(jnp.asarray(obs))


def test_a_masked_number_is_no_number():
    spec, obs = ms.compile("label a = obs[0] > 1 safety p: never a"), np.ma.array([0.0, 0.0], mask=[True, False])
    labels = np.ma.array(np.zeros((1, 2, 1), bool), mask=[[[False], [True]]])
    for read in (lambda: spec.labels_of(obs), lambda: spec.label_array(obs[None]), lambda: spec.run_batch(labels)):
        with pytest.raises(ms.LabelError, match=r"(?i)nan"):
            read()
