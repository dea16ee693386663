"""`verify` answers for the environment, and not only for its table."""

from fractions import Fraction
from functools import partial
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from helpers import NEVER_A, spec_of
from hypothesis import given, settings
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec.learning import Lagrangian, Shield

lake = partial(gym.make, "FrozenLake-v1", is_slippery=False)
GOAL = "label goal = obs == 15 "


@pytest.mark.parametrize(("limit", "horizon", "violation"), [(6, None, 0), (5, None, 1), (5, 6, 0), (5, np.inf, 0)])
def test_the_time_limit_is_the_default_horizon(limit, horizon, violation):
    model = ms.Model.from_env(lake(max_episode_steps=limit))
    assert ms.verify(ms.compile(GOAL + "task t: F goal"), model, horizon=horizon)["t"].probability == violation


def test_a_policy_that_sees_the_position_can_be_verified():
    spec, model = ms.compile(GOAL + "task t: F goal"), ms.Model.from_env("FrozenLake-v1")
    best = ms.verify(spec, model)["t"]
    assert best.probability == pytest.approx(1 - 0.7441903)
    assert ms.verify(spec, model, best.policy)["t"].probability == pytest.approx(best.probability, abs=1e-12)


@pytest.mark.parametrize(
    ("path", "outlasts"),
    [("F<=8 goal", False), ("F<=9 goal", True), ("F goal", True), ("F<=5 G<=4 goal", True), ("X P>0 [ F goal ]", True)],
)
def test_a_path_that_outlasts_the_time_limit_says_so(path, outlasts):
    result = ms.verify(ms.compile(f"{GOAL} pctl p: Pmax=? [ {path} ]"), ms.Model.from_env(lake(max_episode_steps=8)))
    assert ("time limit of 8" in result["p"].note) == outlasts


@pytest.mark.parametrize(
    "text",
    [
        "label cliff = obs >= 37 & obs <= 46 safety p: never cliff",
        "label cliff = obs >= 37 & obs <= 46 pctl p: P<=0.1 [ F cliff ]",
        "label cliff = obs >= 37 & obs <= 46 recovering safety r: never cliff budget p: sum(r) <= 0",
        "label ground = obs < 37 | obs > 46 safety p: always ground",
        "label low = obs >= 36 label edge = obs == 36 | obs == 47 safety p: never (low & !edge)",
        "signal c = where(obs >= 37 & obs <= 46, 1, 0) in [0, 1]  budget p: sum(c) <= 0",
        "label typo = obs == 99 safety p: never typo",
    ],
)
def test_what_the_model_never_enters_is_not_established(text):
    spec = ms.compile(text).select("p")
    result = ms.verify(spec, ms.Model.from_env("CliffWalking-v1"), np.zeros(48, int), horizon=20)["p"]
    assert result.holds is None and "not established" in result.note
    with pytest.raises(ms.UsageError, match="transition leads to"):
        Shield(ms.attach(gym.make("CliffWalking-v1"), spec))


class Backwards(gym.wrappers.TimeLimit):
    def step(self, action):
        return super().step(3 - action)


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


SAFE = ms.compile("label hole = obs == 5 safety p: never hole")


@pytest.mark.parametrize(
    "wrap",
    [
        Twice,
        gym.wrappers.Autoreset,
        partial(Backwards, max_episode_steps=5),
        partial(gym.wrappers.StickyAction, repeat_action_probability=0.5),
        partial(gym.wrappers.TransformObservation, func=lambda obs: 15 - obs, observation_space=None),
        partial(ms.attach, spec=SAFE, terminate_on_violation=True),
        lambda env: Shield(ms.attach(env, SAFE)),
    ],
)
def test_a_wrapper_that_may_change_the_dynamics_is_refused(wrap):
    env = wrap(lake())
    with pytest.raises(ms.UsageError, match=type(env).__name__):
        ms.Model.from_env(env)


def test_wrappers_that_leave_the_dynamics_are_accepted():
    env = gym.wrappers.ClipReward(gym.wrappers.RecordEpisodeStatistics(lake()), 0, 1)
    assert ms.Model.from_env(gym.wrappers.FlattenObservation(Lagrangian(ms.attach(env, SAFE)))).horizon == 100


def test_a_shield_notices_steps_that_it_did_not_check():
    env = Shield(Twice(ms.attach(lake(), SAFE)))
    env.reset()
    with pytest.raises(ms.UsageError, match="several steps"):
        env.step(0)


def reaching(chain, goal):
    """The exact chance of reaching the state `goal` from state 0, by eliminating the others."""
    rows = [[Fraction(p) / sum(map(Fraction, row)) for p in row] for row in chain]
    for state in range(len(rows) - 3, -1, -1):
        rows[state] = [0 if t == state else p / (1 - rows[state][state]) for t, p in enumerate(rows[state])]
        for row in rows[:state]:
            row[:] = [0 if t == state else p + row[state] * rows[state][t] for t, p in enumerate(row)]
    return rows[0][goal]


@settings(max_examples=settings().max_examples // 3)
@given(st.integers(0, 10**6), st.sampled_from([1, 2]))
def test_small_probabilities_are_right_to_six_digits(seed, actions):
    rng = np.random.default_rng(seed)
    moves = rng.random((actions, 6, 6)) * (rng.random((actions, 6, 6)) < 0.6) + np.eye(6, k=1)
    moves[..., 5] += 0.01
    moves[..., 4] *= 10.0 ** -rng.integers(7, 40)
    moves[:, 4:] = np.eye(6)[4:]
    moves /= moves.sum(axis=2, keepdims=True)
    every = [reaching(moves[[*policy, 0, 0], range(6)], 4) for policy in product(range(actions), repeat=4)]
    model = ms.Model(list(moves), {"a": np.arange(6) == 4, "b": np.arange(6) == 5})
    results = ms.verify(
        spec_of("""
            pctl low: Pmin=? [ F a ]  pctl high: Pmax=? [ F a ]  pctl stay_low: Pmin=? [ G !b ]
            pctl stay_high: Pmax=? [ G !b ]  safety rule: never a  task job: F b"""),
        model,
    )
    for name, result in results.items():
        exact = max(every) if "high" in name else min(every)
        assert result.lower <= exact <= result.upper <= result.lower * (1 + 1e-6), name


@pytest.mark.parametrize("path", ["G !a", "G<=9 !a"])
def test_bounds_near_0_and_near_1_are_decided(path):
    rare = np.array([[0, 1e-13, 1 - 1e-13], [0, 1, 0], [0, 0, 1]])
    model = ms.Model([rare, rare], {"a": np.arange(3) == 1})
    bounds = [f"P>=1-2e-13 [ {path} ]", f"P>=1-5e-14 [ {path} ]", f"P>=9e-14 [ !{path} ]", f"P>=11e-14 [ !{path} ]"]
    spec = spec_of(" ".join(f"pctl p{i}: {bound}" for i, bound in enumerate(bounds)))
    assert [result.holds for result in ms.verify(spec, model).values()] == [True, False, True, False]


@pytest.mark.parametrize(
    ("path", "code", "hint"),
    [
        ("G (a => b <=> c)", "prism-grouping", "`G (a => (b <=> c))`, as PRISM reads it, or `G ((a => b) <=> c)`"),
        ("G (a <=> b => c)", "prism-grouping", "`G ((a <=> b) => c)`, as PRISM reads it, or `G (a <=> (b => c))`"),
        ("G (a => b => c)", "prism-grouping", "`G ((a => b) => c)`, as PRISM reads it, or `G (a => (b => c))`"),
        ("X P>0 [ G (a => b => c) ]", "prism-grouping", "(a => b) => c"),
        ("(F a) # one\n || (F b)", "double-bar", "for or, write `|`"),
        ("G ((a => b) => c)", None, None),
        ("F (a || b)", None, None),
        ("(F a) # ||\n | (F b)", None, None),
    ],
)
def test_text_that_prism_or_storm_reads_another_way_draws_a_warning(path, code, hint):
    warnings = ms.lint(spec_of(f"pctl p: P=? [ {path} ]"))
    assert [warning.code for warning in warnings] == ([code] if code else [])
    assert all(hint in warning.hint for warning in warnings)


def test_a_model_is_of_the_environment_that_was_given():
    lake = gym.make("FrozenLake-v1")
    with pytest.raises(ms.UsageError, match="leaves out what TransformAction does"):
        ms.Model.from_env(gym.wrappers.TransformAction(lake, lambda action: 3 - action, lake.action_space))
    with pytest.raises(ms.LabelError, match="a `label_fn`"):
        ms.verify(NEVER_A, ms.Model.from_env(lake))
    with pytest.raises(ms.LabelError, match="`A` differs from `a`"):
        ms.verify(NEVER_A, ms.Model([[[1]]], {"a": [False], "A": [True]}))
    faint = ms.Model([np.eye(2), [[1, 1e-200], [0, 1]]], {"a": [False, True]})
    assert ms.verify(NEVER_A, faint, np.array([[1, 1e-200]] * 2))["p"].probability == 1
