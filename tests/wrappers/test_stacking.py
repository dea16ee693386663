"""What lies inside or around `attach` cannot make it report the wrong thing."""

import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import NEVER_A, Clock, Script, spec_of

import masa_spec as ms
from masa_spec.learning import Lagrangian, Shaping

PRESSED = ms.compile("label pressed = action == 1 safety p: never pressed")
TASK = ms.compile("label end = obs[0] >= 8 task t: F end")


@pytest.mark.parametrize("name", ["RecordEpisodeStatistics", "NormalizeReward", "NormalizeObservation"])
def test_an_option_does_not_reset_members_behind_a_wrapper_that_keeps_state(name):
    inner = getattr(gym.wrappers.vector, name)(SyncVectorEnv([Clock] * 2))
    with pytest.raises(ms.UsageError, match=f"put {name} outside"):
        ms.attach(inner, PRESSED, terminate_on_violation=True)


def test_a_wrapper_that_keeps_no_state_may_lie_inside():
    inner = gym.wrappers.vector.ClipReward(SyncVectorEnv([Clock] * 2), 0, 0.5)
    envs = ms.attach(inner, PRESSED, terminate_on_violation=True)
    envs.reset()
    assert envs.step([1, 0])[2].tolist() == [True, False]


class SixValues(gym.vector.VectorWrapper):
    def step(self, actions):
        obs, rewards, *rest = self.env.step(actions)
        return obs, rewards, np.array([0.25, 0.5]), *rest


def test_the_costs_of_a_six_value_step_go_with_their_episodes():
    members = [partial(Clock, 1), partial(Clock, 5)]
    envs = ms.attach(SixValues(SyncVectorEnv(members, autoreset_mode=AutoresetMode.SAME_STEP)), PRESSED)
    envs.reset()
    infos = envs.step([0, 0])[4]
    assert (infos["env_cost"].tolist(), infos["_env_cost"].tolist()) == ([0, 0.5], [False, True])
    assert infos["final_info"]["env_cost"].tolist() == [0.25, 0]


def test_an_unknown_autoreset_mode_is_refused():
    envs = gym.make_vec("CartPole-v1", 2)
    envs.metadata = {}
    with pytest.raises(ms.UsageError, match="autoreset_mode"):
        ms.attach(envs, PRESSED)


def limited(limit):
    return lambda: ms.attach(Clock(), ms.compile(f"budget b: E[sum(1)] <= {limit}"))


def test_members_share_a_lagrangian_only_with_the_same_limits():
    assert dict(Lagrangian(SyncVectorEnv([limited(1), limited(1)])).penalties) == {"b": 0}
    with pytest.raises(ms.UsageError, match="member 2's"):
        Lagrangian(SyncVectorEnv([limited(1), limited(1), limited(9)]))


def test_no_spec_reads_a_reward_that_any_member_or_lagrangian_has_changed():
    paid = ms.compile("label paid = reward > 0 safety p: never paid")
    one_clipped = SyncVectorEnv([Clock, lambda: gym.wrappers.ClipReward(Clock(), 0, 1)])
    for envs in (Lagrangian(SyncVectorEnv([limited(1)] * 2)), one_clipped):
        with pytest.raises(ms.UsageError, match="would read `reward`"):
            ms.attach(envs, paid)


class Goal(Clock):
    def compute_reward(self, achieved, desired, info):
        return 1.0


@pytest.mark.parametrize(
    "wrap",
    [
        partial(ms.attach, spec=TASK, penalty=1),
        partial(ms.attach, spec=TASK, task_reward=1),
        lambda env: Lagrangian(ms.attach(env, TASK)),
        lambda env: Shaping(ms.attach(env, TASK), 0.9),
    ],
)
def test_rewards_are_not_recomputed_without_the_wrappers_part(wrap):
    assert ms.attach(Goal(), TASK).get_wrapper_attr("compute_reward")(0, 0, {}) == 1
    assert not wrap(Clock()).has_wrapper_attr("compute_reward")
    with pytest.raises(ms.UsageError, match="HER"):
        wrap(Goal()).get_wrapper_attr("compute_reward")(0, 0, {})


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(("spec", "steps", "count"), [(TASK, 3, 1), (TASK, 0, 0), (TASK, 9, 0), (PRESSED, 3, 0)])
def test_a_reset_that_drops_a_failing_episode_warns_once(spec, steps, count, vector):
    env = ms.attach(SyncVectorEnv([Clock] * 2) if vector else Clock(), spec)
    with warnings.catch_warnings(record=True, action="always") as seen:
        for _ in range(4):
            env.reset()
            for _ in range(steps):
                env.step([0, 0] if vector else 0)
    assert ["`t`" in str(w.message) and "TimeLimit inside" in str(w.message) for w in seen] == [True] * count


def test_other_kinds_of_environment_are_shown_the_way():
    pettingzoo = pytest.importorskip("pettingzoo")
    for env, way in ((pettingzoo.AECEnv(), "aec_to_parallel"), (ms.wrappers.VecWrapper([Clock()]), "each member")):
        with pytest.raises(ms.UsageError, match=way):
            ms.attach(env, PRESSED)


class Failing(Script):
    def step(self, action):
        result = super().step(action)
        if self.t == 1:
            raise OSError
        return result


@pytest.mark.parametrize("kind", ["single", "vector", "make_env"])
def test_a_position_that_the_environment_lost_is_not_stepped_over(kind):
    if kind == "make_env":
        gym.register("Failing-v0", lambda: Failing([], ["a"], []))
        env = ms.make_env("Failing-v0", "cmdp", 9, label_fn=lambda info: info["labels"], cost_fn=len, budget=0)
    else:
        failing = Failing([], ["a"], [])
        env = ms.attach(failing if kind == "single" else SyncVectorEnv([lambda: failing]), NEVER_A)
    env.reset()
    for error in (OSError, gym.error.ResetNeeded):
        with pytest.raises(error):
            env.step([0] if kind == "vector" else 0)


class Reporting(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(-9, 9, (2,))

    def __init__(self, **info):
        self.info = info

    def reset(self, *, seed=None, options=None):
        return 0, dict(self.info)

    def step(self, action):
        return 0, 0.0, False, False, dict(self.info)


def together(text, *infos):
    members = [lambda info=info: Reporting(**info) for info in infos]
    return ms.attach(SyncVectorEnv(members), ms.compile(f"{text} safety p: never bomb"))


def test_batching_changes_no_label_and_no_reading():
    for first in ([], ["ok"]):
        env = together("labels bomb, ...", {"labels": np.array(first, str)}, {"labels": np.array(["bomb"])})
        assert env.reset()[1]["violated"].tolist() == [False, True]
    for infos in ([{"x": False}, {"x": None}], [{"x": np.zeros(3)}, {"x": np.ones(1)}]):
        with pytest.raises(ms.LabelError):
            together("label bomb = sum(info.x) > 2", *infos).reset()
    env = together("label bomb = action[0] > 1", {}, {})
    env.reset()
    assert env.step((np.array([0, 0]), np.array([5, 0])))[4]["violated"].tolist() == [False, True]


def test_an_inner_spec_is_not_lost():
    def inner():
        return ms.attach(Script(["a"], []), NEVER_A)

    outer = spec_of("safety q: never b")
    assert ms.attach(SyncVectorEnv([inner]), outer).reset()[1]["violated"].all()
    with pytest.raises(ms.UsageError, match="two monitors"):
        ms.evaluate(None, lambda: ms.attach(inner(), outer))
