"""`evaluate` claims no more than its episodes show."""

import math
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import Clock

import masa_spec as ms
from masa_spec import testing


class Rare(Clock):
    """One step, whose `info["cost"]` is `cost` with probability `chance`."""

    def __init__(self, chance, cost):
        super().__init__(length=1)
        self.chance, self.cost = chance, cost

    def step(self, action):
        return *super().step(action)[:4], {"cost": self.cost if self.np_random.random() < self.chance else 0.0}


def report_on(text, chance, cost, **options):
    return ms.evaluate(ms.compile(text), partial(Rare, chance, cost), **{"max_steps": 1, "episodes": 400} | options)


@pytest.mark.parametrize(
    ("signal", "limit", "holds"),
    [
        ("info.cost", 5, None),
        ("info.cost", 0.01, None),
        ("abs(info.cost)", 5, None),
        ("abs(info.cost)", 0.01, False),
        ("info.cost in [0, 1]", 0.6, True),
        ("info.cost in [0, 1]", 0.01, False),
        ("info.cost in [0, 1e6]", 5, None),
        ("min(abs(info.cost), 1)", 0.6, True),
    ],
)
def test_an_expectation_is_decided_only_on_the_side_where_its_cost_is_bounded(signal, limit, holds):
    report = report_on(f"signal c = {signal} budget b: E[sum(c)] <= {limit}", 0.3, 1.0)
    low, high = report["b"].interval
    assert report["b"].holds is holds and low < 0.3 < high
    assert ("no known range" in str(report)) == (holds is None and math.isinf(high))


def test_a_rare_long_episode_is_allowed_for():
    class Endless(Clock):
        def reset(self, **options):
            result = super().reset(**options)
            self.length = 1000 if self.np_random.random() < 0.002 else 1
            return result

    report = ms.evaluate(ms.compile("budget b: E[sum(1)] <= 3"), Endless, episodes=100)
    assert (report["b"].mean_value, report["b"].holds) == (2, None)  # the true mean is 4
    assert "a lower `max_steps`" in str(report)


def test_an_expectation_is_reported_by_its_own_mean_and_interval():
    report = report_on("label hit = info.cost > 0 budget b: E[mean(hit)] <= 0.1", 1, 1.0)
    found = report["b"]
    assert (found.satisfied_share, found.mean_value, found.mean_cost, found.holds) == (None, 0.5, 1, False)
    assert found.interval == found.value_interval and found.interval[0] < 0.5 < found.interval[1] < 0.6
    assert "b: false, mean 0.5, interval [0.4" in str(report)


def test_a_rule_that_never_failed_says_in_how_many_episodes():
    report = report_on("label hit = info.cost > 0 safety p: never hit", 0, 1.0, episodes=9)
    assert report["p"].holds and "p: no failure in 9 episodes," in str(report)


@pytest.mark.parametrize(
    ("other", "chance", "stops"),
    [
        ("", 0, True),
        ("safety p: never hit", 0, False),
        ("safety p: never hit", 0.1, True),
        ("budget p: sum(hit) <= 0", 0, False),
        ("pctl p: P=? [ F hit ]", 0, False),
    ],
)
def test_stop_early_waits_for_every_property(other, chance, stops):
    report = report_on(f"label hit = info.cost > 0 pctl q: P>=0.4 [ G !hit ] {other}", chance, 1.0, stop_early=True)
    assert (report.episodes < 400) == stops


LATE = ms.compile("label late = obs[0] > 20 safety p: never late")
BOX = gym.spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (BOX, np.array([0, np.nan])),
        (BOX, [0, math.nan]),
        (gym.spaces.Discrete(2), math.nan),
        (gym.spaces.Dict(arm=gym.spaces.Tuple([BOX])), {"arm": (np.array([np.nan, 0]),)}),
    ],
)
def test_a_nan_action_is_an_error(space, action):
    with pytest.raises(ms.LabelError, match=r"position 1 of the episode with seed 0.*NaN"):
        ms.evaluate(LATE, partial(Clock, actions=space), lambda obs: action)


def test_a_nan_return_is_an_error():
    with pytest.raises(ms.LabelError, match="seed 3 add up to NaN"):
        ms.evaluate(LATE, partial(Clock, pay=math.nan), seed=3)


def test_max_steps_is_honoured_or_refused(monkeypatch):
    def limited():
        return gym.wrappers.TimeLimit(Clock(100), 10)

    assert ms.evaluate(LATE, limited, episodes=1, max_steps=4).mean_return == 4
    for tool in (partial(ms.evaluate, LATE, limited), partial(testing.falsify, limited, LATE)):
        with pytest.raises(ms.UsageError, match=r"max_steps=30.*at 10 steps"):
            tool(max_steps=30)
    monkeypatch.setitem(gym.registry, "Brief-v0", EnvSpec("Brief-v0", partial(Clock, 100), max_episode_steps=10))
    assert ms.evaluate(LATE, "Brief-v0", episodes=1, max_steps=30).mean_return == 30
    assert len(testing.falsify("Brief-v0", LATE, max_steps=30).actions) == 21


@pytest.mark.parametrize("action", [np.array(2), np.array([2]), np.int64(2)])
def test_a_discrete_action_may_be_an_array(action):
    spec = ms.compile("label moved = obs == 1 task p: F<=1 moved")
    lake = partial(gym.make, "FrozenLake-v1", is_slippery=False)
    assert ms.evaluate(spec, lake, lambda obs: action, episodes=1).holds
