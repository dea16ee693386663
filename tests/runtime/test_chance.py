"""Chance constraints: a probability bound on a budget."""

import math
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from helpers import spec_of

import masa_spec as ms
from masa_spec.learning import Lagrangian, Shield


class Coins(gym.Env):
    """Action 1 shows `a` with probability 0.5, and action 0 never does."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    P: ClassVar = {state: [[(1.0, 0, 0, False)], [(0.5, 0, 0, False), (0.5, 1, 0, False)]] for state in (0, 1)}
    initial_state_distrib = np.array([1.0, 0.0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return int(action * (self.np_random.random() < 0.5)), float(action), False, False, {}


def six_flips():
    return gym.wrappers.TimeLimit(Coins(), 6)


def chance(text):
    return ms.compile(f"label a = obs == 1  pctl p: {text}")


AT_MOST_TWO = sum(math.comb(6, heads) for heads in range(3)) / 64


def test_its_monitor_is_the_budgets_and_costs_one():
    monitor = spec_of("pctl p: P>=0.9 [ sum(3 * a) <= 4 ]  pctl m: P>=0.9 [ mean(a) < 0.5 ]").monitor()
    assert [monitor.step({"a"}, last=at == 3) for at in range(4)] == [0, 1, 0, 1]
    assert [(own.violated_at, own.cum_cost, own.value) for own in (monitor["p"], monitor["m"])] == [
        (1, 1, 12),
        (3, 1, 1),
    ]


@pytest.mark.parametrize(
    ("text", "probability", "holds"),
    [
        ("P>=0.2 [ sum(a) <= 2 ]", AT_MOST_TWO, True),
        ("P>=0.5 [ (sum(a) < 3) ]", AT_MOST_TWO, False),
        ("P<=0.8 [ sum(a) > 2 ]", 1 - AT_MOST_TWO, True),
        ("P<=0.2 [ sum(a) <= 2 ]", AT_MOST_TWO, False),
        ("P>=0.2 [ mean(a) <= 0.3 ]", AT_MOST_TWO, True),
        ("P>=0.2 [ sum(a, window=2) <= 1 ]", 21 / 64, True),
        ("P>=0.1 [ max(a) <= 0 ]", 1 / 64, False),
    ],
)
def test_evaluate_and_verify(text, probability, holds):
    estimate = ms.evaluate(chance(text), six_flips, lambda _: 1, episodes=600)["p"]
    assert estimate.interval[0] < probability < estimate.interval[1]
    assert (estimate.holds, estimate.undecided) == (holds, 0)
    result = ms.verify(chance(text), ms.Model.from_env(six_flips()), policy=[1, 1])["p"]
    assert (result.holds, result.probability) == (holds, pytest.approx(probability))


def test_verify_takes_the_extreme_policies():
    model = ms.Model.from_env(six_flips())
    found = [ms.verify(chance(f"{query}=? [ sum(a) <= 2 ]"), model)["p"].probability for query in ("Pmin", "Pmax")]
    assert found == pytest.approx([AT_MOST_TWO, 1])
    assert ms.verify(chance("Pmin=? [ sum(a) <= 2 ]"), model, horizon=math.inf)["p"].probability == 0
    assert "horizon" in ms.verify(chance("P>=0.5 [ mean(a) <= 0.2 ]"), model, horizon=math.inf)["p"].note


def test_a_shield_keeps_it_and_still_takes_the_risk_that_it_allows():
    report = ms.evaluate(None, lambda: Shield(ms.attach(six_flips(), chance("P>=0.45 [ sum(a) <= 2 ]"))), lambda _: 1)
    assert 0.42 < report["p"].satisfied_share < 1


def test_learners_refuse_a_bound_that_asks_for_violations(tmp_path):
    spec = chance("P<=0.2 [ sum(a) <= 2 ]")
    for wrapper in (Lagrangian, Shield):
        with pytest.raises(ms.UsageError, match="to be exceeded"):
            wrapper(ms.attach(six_flips(), spec))
    (log := tmp_path / "log.csv").write_text("obs\n0\n")
    assert ms.run_log(spec, log)["p"].holds is None
