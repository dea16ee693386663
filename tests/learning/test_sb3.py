"""These need torch, so they are skipped until it is installed: `.ci/run` installs it."""

import json
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from pages import NEEDS_TORCH, run_page

import masa_spec as ms

sb3 = pytest.importorskip("stable_baselines3")

import dqn  # noqa: E402
import lagrangian  # noqa: E402
from stable_baselines3.common.callbacks import EvalCallback  # noqa: E402
from stable_baselines3.common.env_checker import check_env  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.logger import configure  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize  # noqa: E402

from masa_spec.learning import Counterfactuals, Lagrangian, Shield  # noqa: E402
from masa_spec.learning.sb3 import CounterfactualBuffer, SpecCallback  # noqa: E402

SPEC = ms.compile("labels blue, ...  safety p: never blue  budget b: sum(1) <= 10")


def steady(obs_type="dict", **options):
    return ms.attach(
        gym.make("masa_spec/ColourGridWorld-v0", slip_prob=0, max_episode_steps=5), SPEC, obs_type=obs_type, **options
    )


@pytest.mark.parametrize("kind", [DummyVecEnv, SubprocVecEnv])
def test_the_terminal_observation_has_the_last_automaton_state(kind):
    spec = SPEC  # a lambda takes this along to a worker, which cannot import the tests
    grid, options = "masa_spec/ColourGridWorld-v0", {"obs_type": "dict", "terminate_on_violation": True}
    envs = Lagrangian(
        make_vec_env(lambda: ms.attach(gym.make(grid, slip_prob=0), spec, **options), 2, vec_env_cls=kind)
    )
    envs.reset()
    obs, _, dones, infos = [envs.step(np.array([2, 4])) for _ in range(4)][-1]
    last = infos[0]["terminal_observation"]
    assert dones.tolist() == [True, False] and (last["orig"], last["automaton"], last["budget"]) == (36, 1, 0.5)
    assert obs["automaton"].tolist() == [0, 0] and not infos[0]["TimeLimit.truncated"] and infos[0]["episode"]["l"] == 4
    penalty = envs.penalties["p"]
    assert penalty > 0 and [envs.step(np.array([2, 2])) for _ in range(4)][-1][1] == pytest.approx([-penalty] * 2)
    envs.close()


@pytest.mark.parametrize("obs_type", ["dict", "box"])
def test_it_passes_their_checker(obs_type):
    check_env(steady(obs_type))


@pytest.mark.parametrize("learner", ["PPO", "DQN"])
def test_the_callback_logs_each_property(learner, tmp_path):
    options = {"n_steps": 64} if learner == "PPO" else {}
    agent = getattr(sb3, learner)("MultiInputPolicy", Lagrangian(make_vec_env(steady, 2)), seed=0, **options)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    agent.learn(256, callback := SpecCallback())
    log = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True, deletechars="")[-1]
    assert (log["cost/b"], log["violation_rate/b"], log["penalty/b"]) == (6, 0, 0)
    assert log["cost/p"] == log["violation_rate/p"] and len(callback.episodes) == 50


def test_their_evaluation_callback_takes_a_frozen_lagrangian():
    def stack(**options):
        return VecNormalize(Lagrangian(make_vec_env(lambda: steady("box")), **options))

    callback = EvalCallback(stack(rate=0), eval_freq=32, n_eval_episodes=2, verbose=0)
    sb3.PPO("MlpPolicy", stack(), n_steps=64, seed=0).learn(64, callback)
    assert callback.last_mean_reward == 0


def test_the_callback_refuses_an_environment_with_no_spec():
    with pytest.raises(ms.UsageError, match="needs a spec in every member"):
        sb3.PPO("MlpPolicy", "CartPole-v1").learn(10, SpecCallback())


def test_maskable_ppo_takes_the_shields_masks():
    contrib = pytest.importorskip("sb3_contrib")

    def shielded():
        grid = gym.make("masa_spec/ColourBombGridWorld-v0", max_episode_steps=50)
        return Shield(
            ms.attach(grid, ms.compile("labels bomb, ... pctl p: P>=0.9 [ G !bomb ]"), obs_type="box"), replace=False
        )

    contrib.MaskablePPO("MlpPolicy", make_vec_env(shielded, 4, seed=0), n_steps=256, n_epochs=2, seed=0).learn(
        6000, callback := SpecCallback()
    )
    assert np.mean([not episode["episode_spec"]["p"]["satisfied"] for episode in callback.episodes]) < 0.15


def test_a_lagrangian_keeps_ppo_near_the_bounds_while_it_learns():
    free, kept = (
        np.array(lagrangian.train(constrained, 0, 70_000, 2)[0])[-30:].mean(axis=0) for constrained in (False, True)
    )
    assert kept[1] < 0.3 < free[1] and kept[2] < 20 and kept[2] < free[2] / 2 and kept[3] > 150


def test_the_page_runs():
    run_page(NEEDS_TORCH)


def test_long_names_keep_their_own_figures_and_an_expectation_has_no_violation_rate(tmp_path, capsys):
    stem = "the_cart_stays_well_clear_of_the_wall_on_the"
    spec = ms.compile(
        f"label moving = obs[1] != 0 safety {stem}_left_side: never moving safety {stem}_right_side: G moving "
        "budget mean_cost: E[sum(moving)] <= 1"
    )
    agent = sb3.PPO("MlpPolicy", ms.attach(gym.make("CartPole-v1"), spec), n_steps=128, n_epochs=1, seed=0)
    agent.set_logger(configure(str(tmp_path), ["stdout", "json"]))
    agent.learn(128, SpecCallback())
    logged = json.loads((tmp_path / "progress.json").read_text())
    rates = {key: value for key, value in logged.items() if key.startswith("violation_rate/")}
    assert rates == {f"violation_rate/{stem}_left_side": 1, f"violation_rate/{stem}_right_side": 0}
    assert "right_side#2" in capsys.readouterr().out


def test_an_agent_is_evaluated_in_workers_on_a_discrete_space():
    agent, spec = (
        sb3.PPO("MlpPolicy", "FrozenLake-v1", seed=0),
        ms.compile("label hole = obs == 5 safety p: never hole"),
    )
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        reports = [
            ms.evaluate(spec, "FrozenLake-v1", lambda obs: agent.predict(obs)[0], episodes=12, n_jobs=n) for n in (1, 2)
        ]
    assert reports[0]["p"].seeds == reports[1]["p"].seeds != ()


def test_a_vec_env_is_refused_with_a_way_forward_and_recomputes_no_rewards():
    spec = ms.compile("budget p: sum(1) <= 3")
    with pytest.raises(ms.UsageError, match="attach to each member"):
        ms.attach(make_vec_env("CartPole-v1"), spec)
    with pytest.raises(ms.UsageError, match="HER"):
        Lagrangian(make_vec_env(lambda: ms.attach(gym.make("CartPole-v1"), spec))).env_method("compute_reward")


ERRAND = ms.compile("label left = obs[0] < 0  label late = abs(obs[1]) > 0.5  task t: F (left & X F late)")


def replayed(name="CartPole-v1", obs_type="box"):
    return Counterfactuals(ms.attach(gym.make(name, max_episode_steps=7), ERRAND, obs_type=obs_type, task_reward=5))


def filled_buffer(learner, policy, env, steps=40, **options):
    agent = learner(policy, env, buffer_size=1000, replay_buffer_class=CounterfactualBuffer, seed=0, **options)
    return agent.learn(steps).replay_buffer


@pytest.mark.parametrize(
    ("learner", "name", "obs_type"),
    [(sb3.DQN, "CartPole-v1", "box"), (sb3.DQN, "CartPole-v1", "dict"), (sb3.SAC, "Pendulum-v1", "box")],
)
def test_the_buffer_stores_every_members_replayed_transitions(learner, name, obs_type):
    given = []

    class Noting(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            given.extend(result[4]["counterfactuals"][:])
            return result

    envs = VecNormalize(make_vec_env(lambda: Noting(replayed(name, obs_type)), 2), norm_obs=obs_type == "box")
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        policy = "MlpPolicy" if obs_type == "box" else "MultiInputPolicy"
        buffer = filled_buffer(learner, policy, envs, 120, learning_starts=112)
    assert buffer.size() == len(given) == 3 * 120
    if obs_type == "box":
        assert np.array_equal(buffer.next_observations[:360, 0], [t.next_obs for t in given])
    else:
        assert buffer.observations["automaton"][:360].ravel().tolist() == [t.obs["automaton"] for t in given]
    assert buffer.rewards[:360, 0] == pytest.approx([t.reward for t in given]) and buffer.rewards.max() > 2
    assert buffer.dones[:360, 0].tolist() == [t.terminated for t in given]
    scale = 2 if learner is sb3.SAC else 1  # it keeps its actions within [-1, 1]
    assert scale * buffer.actions[:360].ravel() == pytest.approx(np.ravel([t.action for t in given]), abs=1e-6)
    assert pickle.loads(pickle.dumps(buffer)).size() == 360


def test_behind_a_shield_the_buffer_has_the_action_that_was_taken():
    grid = gym.make("masa_spec/ColourBombGridWorld-v0", slip_prob=0, max_episode_steps=30)
    spec = ms.compile("labels bomb, ...  safety p: never bomb")
    shield = Shield(Counterfactuals(ms.attach(grid, spec, obs_type="discrete")))
    buffer = filled_buffer(sb3.DQN, "MlpPolicy", shield, 200, learning_starts=200)
    rows = np.c_[buffer.observations[:, 0], buffer.actions[:, 0], buffer.next_observations[:, 0]][: buffer.size()]
    imagined = rows[rows[:, 0] >= 81] % 81
    assert len(rows) > 400  # so some action was replaced
    assert all(max(grid.unwrapped.P[at][action])[1] == after for at, action, after in imagined)


def test_counterfactuals_that_would_be_lost_or_wrong_are_reported():
    with pytest.warns(RuntimeWarning, match="CounterfactualBuffer") as caught:
        sb3.DQN("MlpPolicy", replayed(), buffer_size=100).learn(80)
    assert len(caught) == 1
    for env, message in [
        (gym.make("CartPole-v1"), "needs Counterfactuals"),
        (gym.wrappers.ClipReward(replayed(), 0, 0.5), "changes the rewards"),
        (gym.wrappers.NormalizeObservation(replayed()), "changes the observations"),
    ]:
        with pytest.raises(ms.UsageError, match=message):
            filled_buffer(sb3.DQN, "MlpPolicy", env)
    with pytest.raises(ms.UsageError, match="optimize_memory_usage"):
        filled_buffer(sb3.DQN, "MlpPolicy", replayed(), optimize_memory_usage=True)


def test_the_dqn_example_runs():
    run, share = dqn.train(True, 0, 400)
    assert run and share < 0.5
