"""The compact features: their layout, what they tell apart, and that every engine gives the same."""

import itertools
import pickle
import warnings

import gymnasium as gym
import jax
import numpy as np
import pytest
from formulas import EVERY_LETTER
from helpers import Script, as_rows, on_gates, play, spec_of
from hypothesis import assume, given
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec import testing


def shown(spec, trace, xp=np):
    """After each position."""
    state, found = spec.initial_state(1, xp=xp), []
    features = jax.jit(spec.features, static_argnums=1) if xp is jax.numpy else spec.features
    for row in as_rows(spec, trace):
        state, _ = spec.step(state, xp.asarray(row[None]))
        found.append(np.asarray(features(state, True))[0])
    return np.array(found)


def trace_of(text):
    return [set(position) - {"."} for position in text.split()]


@pytest.mark.parametrize(
    ("text", "trace", "expected"),
    [
        ("safety p: G (a -> F<=4 b)", ".", [0.5, 1]),
        ("safety p: G (a -> F<=4 b)", "a .", [0, 0.6]),
        ("safety p: G (a -> F<=4 b)", "a . . . .", [-1, 0]),
        ("safety p: G !a & G !b & G (c -> X[2] c)", "c .", [0.5, 1 / 3, 0, 0.5]),
        ("task p: F (a & F (b & F c))", "a", [0, 2 / 3]),
        ("task p: F a", "a", [1]),
        ("assume atmostone(b, c) safety p: G (a -> F<=4 b) & G F<=9 c", "a .", [0, 0.6, 0.5, 0.8]),
        ("budget p: sum(a) <= 4", "a", [0.75]),
        ("budget p: sum(a) <= 0", "a", [-1]),
        ("budget p: mean(a) <= 0.25", "a . .", [-0.25, 0.25]),
        ("budget p: sum(a, discount=0.5) <= 2", "a .", [0.5, 0.25]),
        ("budget p: sum(a, window=101) <= 3", "a . a .", [1 / 3, 0.99, 0.97, 0]),
        ("budget p: sum(a - b, window=3) <= 1", "a b", [0.5, -0.5, 0.5]),
        ("safety p: G (c -> Y[40] a)", "a . .", [0.5, 0.6] + [0] * 7 + [1] * 8),
    ],
)
def test_the_layout_never_changes(text, trace, expected):
    assert shown(spec_of(text), trace_of(trace))[-1] == pytest.approx(expected)


def test_three_deadlines_are_six_inputs_and_need_no_product():
    spec = ms.compile("safety p: forall i in 0..2: G (obs[i] > 0 -> F<=50 obs[3 + i] > 0)", max_states=100)
    assert spec.features(spec.initial_state(5), compact=True).shape == (5, 6)


@given(testing.specs(max_bound=5), st.sampled_from([200_000, 200_000, 1]), st.data())
def test_equal_features_have_equal_futures(text, max_states, data):
    spec = on_gates(text, max_states)
    assume(spec is not None and not any("window" in line and "-0.7" in line for line in text.splitlines()))
    traces = [data.draw(testing.traces(ms.compile(text), max_size=8)) for _ in range(5)]
    by_features = {}
    for trace in traces:
        for at, row in enumerate(shown(spec, trace), 1):
            assert row.dtype == np.float32 and abs(row).max() <= 1
            by_features.setdefault(row.tobytes(), set()).add(tuple(trace[:at]))
    for prefixes, ending in itertools.product(by_features.values(), traces[:2]):
        runs = [spec.run([*prefix, *ending], terminated=True) for prefix in list(prefixes)[:3]]
        assert len({tuple(run[name].satisfied for name in spec.names if not spec[name].recovers) for run in runs}) == 1


@pytest.mark.parametrize(
    "text",
    [
        "safety p: G (a -> X[6] b)",
        "task p: F<=6 (a & F<=4 (b & !a))",
        "recovering safety p: G (a -> F<=5 b) & G (c -> O[2:4] a)",
        "assume atmostone(a, b, c) safety p: G F<=6 a & G F<=5 b & G F<=7 c",
        "pctl p: P>=0.9 [ F (a & X[3] b) ]",
    ],
)
def test_every_state_of_the_automaton_is_told_apart(text):
    spec, rng = spec_of(text), np.random.default_rng(0)
    state, numbers = spec.initial_state(500), {}
    for _ in range(20):
        labels = np.eye(4, 3, dtype=bool)[rng.integers(4, size=500)]
        state, _ = spec.step(state, labels if spec.module.assumptions else labels | (rng.random((500, 3)) < 0.4))
        for row, number in zip(spec.features(state, compact=True), spec.features(state).argmax(1), strict=True):
            assert numbers.setdefault(row.tobytes(), number) == number
    assert len(set(numbers.values())) > 8


@pytest.mark.parametrize("budget", ["sum(a, window=9) <= 3", "sum(2 * a - b, window=6) <= 40"])
def test_a_window_shows_when_each_cost_leaves_it(budget):
    spec = spec_of(f"budget p: {budget}")
    traces = [[{"a"} if at in pair else set() for at in range(5)] for pair in itertools.combinations(range(5), 2)]
    assert len({shown(spec, trace)[-1].tobytes() for trace in traces}) == len(traces)


MIXED = """
recovering safety p: G (a -> F[20:70] b)
safety q: G[0:60] (c -> (!a S[35:50] b) | X[25] b) & G (a -> F<=9 c)
budget r: sum(a, window=7) <= 5   budget s: sum(p - b, window=41) <= 9   budget t: sum(a - b, window=6) <= 9
budget u: E[mean(a)] <= 0.1       budget v: sum(c, discount=0.9) <= 2    budget w: max(a + b) <= 1
"""


@pytest.mark.parametrize("library", ["numpy", "jax.numpy", "torch"])
def test_every_engine_shows_the_same(library):
    spec, rng = spec_of(MIXED), np.random.default_rng(1)
    trace = [EVERY_LETTER[i] if rng.random() < 0.2 else frozenset() for i in rng.integers(8, size=90)]
    env = pickle.loads(pickle.dumps(ms.attach(Script(*trace, set()), spec, obs_type="compact")))
    single = np.array([step[0] for step in play(env)])[:-1]
    assert all(map(env.observation_space.contains, single))
    assert shown(spec, trace[:50], pytest.importorskip(library)) == pytest.approx(single[:50, 100:], abs=1e-6)
    envs = ms.attach(gym.vector.SyncVectorEnv([lambda: Script(*trace, set())] * 2), spec, obs_type="compact")
    for _ in range(2):  # nothing is left of the episode before
        rows = [envs.reset()[0][1], *(envs.step([0, 0])[0][1] for _ in trace)]
        assert np.array(rows[:-1]) == pytest.approx(single, abs=1e-6)


def test_a_wide_one_hot_observation_warns():
    spec = spec_of("safety p: G (a -> F<=2500 b)")
    with pytest.warns(ms.SpecWarning, match='2,502 inputs.*obs_type="compact"'):
        ms.attach(Script(set()), spec, obs_type="box")
    with warnings.catch_warnings(action="error"):
        assert ms.attach(Script(set()), spec, obs_type="compact").observation_space.shape == (102,)
