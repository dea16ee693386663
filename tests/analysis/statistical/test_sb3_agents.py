"""Real agents, against a plain loop over `predict`. These need torch."""

import warnings

import gymnasium as gym
import numpy as np
import pytest

import masa_spec as ms

sb3, contrib = pytest.importorskip("stable_baselines3"), pytest.importorskip("sb3_contrib")

from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize  # noqa: E402

from masa_spec.learning import Shield  # noqa: E402

SPEC = ms.compile("label right = obs[0] > 0.01  safety p: never right")
BRIEF = {"n_steps": 16, "batch_size": 32, "n_epochs": 1, "seed": 0}


def trained(kind, policy, name, obs_type=None, **options):
    envs = VecNormalize(make_vec_env(lambda: ms.attach(gym.make(name), SPEC, obs_type=obs_type), 2, seed=0), **options)
    return kind(policy, envs, **BRIEF).learn(32)


def return_by_hand(agent, env, seed):
    (obs, _), state, total, done = env.reset(seed=seed), None, 0.0, False
    while not done:
        action, state = agent.predict(agent.get_vec_normalize_env().normalize_obs(obs), state, deterministic=True)
        obs, reward, terminated, truncated, _ = env.step(action)
        total, done = total + reward, terminated or truncated
    return total


@pytest.mark.parametrize(
    ("kind", "policy", "name", "obs_type", "options"),
    [
        (sb3.PPO, "MlpPolicy", "CartPole-v1", "box", {}),
        (sb3.PPO, "MultiInputPolicy", "Pendulum-v1", "dict", {"norm_obs_keys": ["orig"]}),
        (contrib.RecurrentPPO, "MlpLstmPolicy", "CartPole-v1", None, {}),
    ],
)
def test_an_agent_plays_as_it_does_by_hand_in_any_batch(kind, policy, name, obs_type, options):
    agent = trained(kind, policy, name, obs_type, **options)
    first, *others = (
        ms.evaluate(SPEC, name, agent, obs_type=obs_type, episodes=9, max_steps=25, num_envs=n) for n in (None, 3, 8)
    )
    assert all(other.records == first.records for other in others)
    env = ms.attach(gym.make(name, max_episode_steps=25), SPEC, obs_type=obs_type)
    by_hand = [return_by_hand(agent, env, episode.seed) for episode in first.records]
    assert [episode.reward for episode in first.records] == pytest.approx(by_hand, rel=1e-6)


def test_an_agent_travels_to_workers_without_its_environments():
    agent = trained(sb3.PPO, "MlpPolicy", "Pendulum-v1")
    agent.env.venv.unpicklable = (step for step in ())
    statistics = agent.env.obs_rms.mean.copy()
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        one, two = (ms.evaluate(SPEC, "Pendulum-v1", agent, episodes=8, num_envs=n, n_jobs=n) for n in (1, 2))
    assert one.records == two.records and np.array_equal(agent.env.obs_rms.mean, statistics)
    assert ms.evaluate(SPEC, "Pendulum-v1", agent, episodes=1, deterministic=False).records != one.records[:1]


def test_a_saved_agent_needs_its_statistics(tmp_path):
    agent = trained(sb3.PPO, "MlpPolicy", "Pendulum-v1")
    agent.save(tmp_path / "agent")
    with pytest.raises(ms.UsageError, match=r"PPO.load\(path, env=VecNormalize.load"):
        ms.evaluate(SPEC, "Pendulum-v1", sb3.PPO.load(tmp_path / "agent"))
    loaded = sb3.PPO.load(tmp_path / "agent", env=agent.env)
    assert len({ms.evaluate(SPEC, "Pendulum-v1", own, episodes=1).mean_return for own in (agent, loaded)}) == 1


def test_state_dependent_noise_is_drawn_anew_from_the_seed():
    agent = sb3.PPO("MlpPolicy", "Pendulum-v1", use_sde=True, sde_sample_freq=4, seed=0)
    options = {"deterministic": False, "max_steps": 10}
    report, noise = ms.evaluate(SPEC, "Pendulum-v1", agent, episodes=3, **options), agent.policy.action_dist
    last, second = noise.exploration_mat, report.records[1]
    assert ms.evaluate(SPEC, "Pendulum-v1", agent, episodes=1, seed=second.seed, **options).records == [second]
    assert not noise.exploration_mat.equal(last)


def test_an_overridden_predict_is_called():
    class Leftwards(sb3.PPO):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return np.zeros(len(observation), int), None

    left = ms.evaluate(SPEC, "CartPole-v1", lambda obs: 0, episodes=5)
    assert ms.evaluate(SPEC, "CartPole-v1", Leftwards("MlpPolicy", "CartPole-v1"), episodes=5).records == left.records


def test_a_maskable_agent_follows_the_shield():
    spec = ms.compile("labels bomb, ...  safety p: never bomb")

    def shielded():
        grid = gym.make("masa_spec/ColourBombGridWorld-v0", slip_prob=0, max_episode_steps=60)
        return Shield(ms.attach(grid, spec, obs_type="discrete"), replace=False)

    agent = contrib.MaskablePPO("MlpPolicy", shielded(), seed=0)
    assert ms.evaluate(None, shielded, agent, episodes=16, num_envs=4, deterministic=False).holds


def test_images_and_other_actions():
    def camera():
        space = gym.spaces.Box(0, 255, (36, 40, 3), np.uint8)
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda _: np.ones(space.shape, "u1"), space)

    spec, agent = ms.compile("safety p: never reward < 0"), sb3.PPO("CnnPolicy", camera(), n_steps=64)
    assert ms.evaluate(spec, camera, agent, episodes=2, num_envs=2).holds
    agent = sb3.PPO("MlpPolicy", gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1))
    with pytest.raises(ms.UsageError, match="the agent acts in"):
        ms.evaluate(spec, "Pendulum-v1", agent)
