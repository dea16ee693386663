"""Several environments against one call of the policy."""

import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import masa_spec as ms

SPEC = ms.compile("label late = obs[0] >= 20  safety quick: never late  budget steps: E[sum(action == 1)] <= 3")


class Lottery(gym.Env):
    """Most episodes take two steps, and a fifth take thirty. It observes the position and the length."""

    observation_space, action_space = gym.spaces.Box(0, 30, (2,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.array([0, 30 if self.np_random.random() < 0.2 else 2], np.float32)
        return self.obs, {}

    def step(self, action):
        assert self.obs[0] < self.obs[1]
        self.obs[0] += 1  # in place, as some simulators do
        return self.obs, float(action), bool(self.obs[0] == self.obs[1]), False, {}


class Masked(Lottery):
    def action_masks(self):
        return np.arange(3) == self.obs[0] % 3


class Counting:
    """A recurrent agent, whose state counts the steps. It acts 1 where that agrees with the position."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        state = np.where(episode_start, 0, -5 if state is None else state + 1)
        return np.where(deterministic, state == observation[:, 0], 2).astype(int), state


class Obedient:
    def predict(self, observation, state=None, episode_start=None, deterministic=False, action_masks=None):
        return np.zeros(len(observation), int) if action_masks is None else action_masks.argmax(axis=1), None


def parity(obs):
    return obs[..., 0].astype(int) % 2


@pytest.mark.parametrize("options", [{"num_envs": 1}, {"num_envs": 7}, {"num_envs": 100}, {"num_envs": 4, "n_jobs": 2}])
@pytest.mark.parametrize("policy", [parity, None])
def test_the_episodes_are_those_of_one_environment(policy, options):
    alone = ms.evaluate(SPEC, Lottery, policy, episodes=60)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        report = ms.evaluate(SPEC, Lottery, policy, episodes=60, **options)
    assert (report, report.records, report.failures) == (alone, alone.records, alone.failures)
    assert 5 < len(report["quick"].seeds) < 20


def test_stopping_early_waits_for_the_long_episodes():
    spec = ms.compile("label late = obs[0] >= 20  pctl p: P>=0.9 [ G !late ]")
    alone, batched = (ms.evaluate(spec, Lottery, parity, stop_early=True, num_envs=n) for n in (None, 50))
    assert batched.records == alone.records and batched.episodes < 1000 and batched["p"].holds is False


def test_one_call_serves_every_environment():
    shapes, finished = [], []

    def policy(obs):
        shapes.append(obs.shape)
        return parity(obs)

    report = ms.evaluate(SPEC, Lottery, policy, episodes=200, num_envs=8, progress=finished.append)
    assert set(shapes) == {(8, 2)} and len(shapes) <= sum(e.steps for e in report.records) / 8 + 30
    assert sum(finished) == 200


@pytest.mark.parametrize("num_envs", [None, 5])
def test_a_recurrent_state_is_carried_and_starts_anew(num_envs):
    report = ms.evaluate(SPEC, Lottery, Counting(), episodes=40, num_envs=num_envs)
    assert all(episode.reward == episode.steps for episode in report.records)
    sampled = ms.evaluate(SPEC, Lottery, Counting(), episodes=40, num_envs=num_envs, deterministic=False)
    assert sampled.mean_return == 2 * report.mean_return


def test_each_row_gets_its_own_mask_and_a_lack_of_masks_is_noted():
    report = ms.evaluate(SPEC, Masked, Obedient(), episodes=40, num_envs=6)
    assert {(episode.steps, episode.reward) for episode in report.records} == {(2, 1), (30, 30)}
    assert "masks" not in str(report) and "masks" in str(ms.evaluate(SPEC, Lottery, Obedient(), episodes=2))
    taxi = ms.compile("label illegal = reward == -10  safety p: never illegal")

    class Hasty(Obedient):
        def predict(self, observation, action_masks):
            return np.where(action_masks[:, 4], 4, action_masks.argmax(axis=1)), None

    assert ms.evaluate(taxi, "Taxi-v4", Hasty(), episodes=6, num_envs=3, max_steps=10).mean_return == -10


def test_the_policy_sees_the_automaton_in_a_batch():
    def policy(obs):
        assert obs["orig"].shape == (4, 2) and obs["budget"].shape == (4, 1)
        return (obs["automaton"] > 0).astype(int)

    report = ms.evaluate(SPEC, Lottery, policy, obs_type="dict", num_envs=4, episodes=30)
    assert {(episode.steps, episode.reward) for episode in report.records} == {(2, 0), (30, 10)}


def test_actions_with_parts_are_split():
    class Paired(Lottery):
        action_space = gym.spaces.Dict(move=gym.spaces.Discrete(3), push=gym.spaces.Box(0, 1, (2,)))

        def step(self, action):
            return super().step(action["move"] + action["push"].sum())

    def policy(obs):
        return {"move": parity(obs), "push": np.full((len(obs), 2), 0.5)}

    report = ms.evaluate(ms.compile("safety p: never obs[0] > 20"), Paired, policy, num_envs=3, episodes=20)
    assert all(episode.reward == 1.5 * episode.steps for episode in report.records)


@pytest.mark.parametrize("obs_type", [None, "box", "dict", "discrete"])
def test_another_observation_space_names_the_obs_type(obs_type):
    spec, agent = ms.compile("labels blue, ...  safety p: never blue"), Obedient()
    agent.observation_space = ms.attach(ms.envs.make("colour_grid_world"), spec, obs_type=obs_type).observation_space
    with pytest.raises(ms.UsageError, match=f"obs_type={obs_type!r} would match"):
        ms.evaluate(spec, "colour_grid_world", agent, obs_type=None if obs_type else "discrete")
    with pytest.raises(ms.UsageError, match="give the `obs_type`"):
        ms.evaluate(SPEC, Lottery, agent)


def test_an_environment_that_keeps_a_generator_is_not_copied():
    class Stubborn(Lottery):
        def __init__(self):
            self.own = np.random.default_rng(0)

        def step(self, action):
            return super().step(self.own.random())

    with pytest.warns(RuntimeWarning, match="num_envs"):
        report = ms.evaluate(SPEC, Stubborn, parity, episodes=20, num_envs=10)
    assert report.records == ms.evaluate(SPEC, Stubborn, parity, episodes=20).records


def test_a_random_policy_in_a_batch_follows_the_seed():
    def policy(obs, rng):
        return rng.integers(2, size=len(obs)) + np.random.randint(2, size=len(obs))

    one, two = (ms.evaluate(SPEC, Lottery, policy, episodes=40, num_envs=8) for _ in range(2))
    assert one.records == two.records and len({e.reward for e in one.records}) > 5
    assert "if the policy is deterministic" in str(one)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((SPEC, Lottery, lambda obs: 1), {"num_envs": 4}, "gets 4 observations at once"),
        ((SPEC, Lottery, lambda obs: [0, 0, np.nan]), {"num_envs": 3}, "position 1 of the episode with seed .* NaN"),
        ((SPEC, partial(lambda env: env, Lottery()), parity), {"num_envs": 2}, "same environment twice"),
        ((SPEC, Lottery, parity), {"num_envs": 0}, "num_envs"),
        ((SPEC, Lottery, parity), {"obs_type": "bx"}, "did you mean `box`"),
        ((None, Lottery, parity), {"obs_type": "box"}, "give obs_type to attach"),
        ((SPEC, Lottery, Counting().predict), {}, "pass the agent itself"),
        ((SPEC, Lottery, "agent.zip"), {}, "an agent with `predict`"),
    ],
)
def test_mistakes(arguments, options, message):
    with pytest.raises(ms.MasaError, match=message):
        ms.evaluate(*arguments, **options)
