"""PPO on CartPole-v1, with and without a Lagrangian. Needs Stable-Baselines3.

Writes lagrangian.png in the working directory.
"""

from pathlib import Path

import gymnasium as gym
import torch
import typer
from curves import plot
from joblib import Parallel, delayed
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import masa_spec as ms
from masa_spec.learning import Lagrangian
from masa_spec.learning.sb3 import SpecCallback

SPEC = ms.load(Path(__file__).with_name("cartpole.masa"))


def monitored() -> gym.Env:
    return ms.attach(gym.make("CartPole-v1"), SPEC, obs_type="box")


def train(constrained: bool, seed: int, steps: int, episodes: int):
    """The learning curve, and `evaluate`'s report on the trained policy."""
    torch.set_num_threads(1)
    envs, callback = make_vec_env(monitored, n_envs=16, seed=seed), SpecCallback()
    envs = VecNormalize(Lagrangian(envs) if constrained else envs)
    agent = PPO("MlpPolicy", envs, lambda left: 2e-3 * left, n_steps=128, batch_size=256, gae_lambda=0.9, seed=seed)
    agent.learn(steps, callback)
    run = [
        (
            e["step"],
            not e["episode_spec"]["centred"]["satisfied"],
            e["episode_spec"]["calm"]["cum_cost"],
            e["episode"]["r"],
        )
        for e in callback.episodes
    ]
    return run, ms.evaluate(None, monitored, agent, num_envs=20, deterministic=False, episodes=episodes, seed=1000)


def main(steps: int = 300_000, seeds: int = 3, episodes: int = 100, jobs: int = 2) -> None:
    trials, runs = [(agent, seed) for agent in ("PPO", "Lagrangian") for seed in range(seeds)], {}
    results = Parallel(jobs)(delayed(train)(agent != "PPO", seed, steps, episodes) for agent, seed in trials)
    print(f"{'':12}{'seed':>5}{'return':>8}{'off centre':>12}{'fast steps':>12}")
    for (agent, seed), (run, report) in zip(trials, results, strict=True):
        runs.setdefault(agent, []).append(run)
        strays, fast = 1 - report["centred"].satisfied_share, report["calm"].mean_cost
        print(f"{agent:12}{seed:5}{report.mean_return:8.0f}{strays:12.2f}{fast:12.1f}")
    panels = {"episodes that go off centre": 0.1, "fast steps an episode": SPEC["calm"].limit, "return": None}
    plot("lagrangian.png", runs, panels, window=40)


if __name__ == "__main__":
    typer.run(main)
