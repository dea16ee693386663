"""DQN on a task with four stages, with and without counterfactual transitions. Needs Stable-Baselines3.

Writes dqn.png in the working directory.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import typer
from curves import plot
from stable_baselines3 import DQN

import masa_spec as ms
from masa_spec.envs import make
from masa_spec.learning import Counterfactuals
from masa_spec.learning.sb3 import CounterfactualBuffer, SpecCallback

SPEC = ms.load(Path(__file__).with_name("errand.masa"))
SETTINGS = {
    "learning_rate": 1e-3,
    "gamma": 0.95,
    "batch_size": 128,
    "target_update_interval": 200,
    "exploration_final_eps": 0.1,
}
EXPLORING = 20_000  # steps


def unpaid() -> gym.Env:
    return gym.wrappers.TransformReward(make("colour_grid_world", max_episode_steps=200), lambda reward: 0.0)


def train(replayed: bool, seed: int, steps: int) -> tuple[list[tuple[int, bool]], float]:
    """Each episode's last step and success, and the share of fresh episodes in which the agent does the errand."""
    torch.set_num_threads(1)
    env, callback = ms.attach(unpaid(), SPEC, obs_type="box", task_reward=1), SpecCallback()
    agent = DQN(
        "MlpPolicy",
        Counterfactuals(env) if replayed else env,
        replay_buffer_class=CounterfactualBuffer if replayed else None,
        exploration_fraction=EXPLORING / steps,
        seed=seed,
        **SETTINGS,
    ).learn(steps, callback)
    run = [(e["step"], e["episode_spec"]["errand"]["satisfied"]) for e in callback.episodes]
    report = ms.evaluate(SPEC, unpaid, agent, obs_type="box", num_envs=20, episodes=100, seed=1000)
    return run, report["errand"].satisfied_share


def main(steps: int = 100_000, seeds: int = 3) -> None:
    runs = {}
    print(f"{'':17}{'seed':>5}{'steps until 45 of 50 succeed':>30}{'evaluate: errands done':>24}")
    for agent in ("plain", "counterfactuals"):
        for seed in range(seeds):
            run, share = train(agent != "plain", seed, steps)
            runs.setdefault(agent, []).append(run)
            learnt = np.flatnonzero(np.convolve([done for _, done in run], np.ones(50)) >= 45)
            print(f"{agent:17}{seed:5}{f'{run[learnt[0]][0]:,}' if len(learnt) else 'never':>30}{share:24.2f}")
    plot("dqn.png", runs, {"episodes that do the errand": None}, window=50)


if __name__ == "__main__":
    typer.run(main)
