"""Q-learning of a task with four stages: plain, with shaping, and with counterfactuals.

Writes counterfactuals.png in the working directory.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
import typer
from curves import plot
from q_learning import GAMMA, QLearner

import masa_spec as ms
from masa_spec.envs import make
from masa_spec.learning import Counterfactuals, Shaping

SPEC, LIMIT = ms.load(Path(__file__).with_name("errand.masa")), 200
AGENTS = {
    "plain": lambda env: env,
    "shaping": lambda env: Shaping(env, GAMMA),
    "counterfactuals": Counterfactuals,
}


def train(agent: str, seed: int, steps: int) -> tuple[list[tuple[int, bool]], float]:
    """Each episode's last step and success, and the exact chance that the policy does the errand."""
    unpaid = gym.wrappers.TransformReward(make("colour_grid_world", max_episode_steps=LIMIT), lambda reward: 0.0)
    learner = QLearner(AGENTS[agent](ms.attach(unpaid, SPEC, obs_type="discrete", task_reward=1)), seed)
    run, taken = [], 0
    for length, info in learner.episodes(steps):
        run.append((taken := taken + length, info["episode_spec"]["errand"]["satisfied"]))
        if taken >= steps:
            break
    exact = ms.verify(SPEC, ms.Model.from_env("colour_grid_world"), learner.policy, horizon=LIMIT)
    return run, 1 - exact["errand"].probability


def main(steps: int = 300_000, seeds: int = 3) -> None:
    runs = {}
    print(f"{'':17}{'seed':>5}{'steps until 45 of 50 succeed':>30}{'verify: P(errand)':>19}")
    for agent in AGENTS:
        for seed in range(seeds):
            run, chance = train(agent, seed, steps)
            runs.setdefault(agent, []).append(run)
            learnt = np.flatnonzero(np.convolve([done for _, done in run], np.ones(50)) >= 45)
            print(f"{agent:17}{seed:5}{f'{run[learnt[0]][0]:,}' if len(learnt) else 'never':>30}{chance:19.3f}")
    plot("counterfactuals.png", runs, {"episodes that do the errand": None}, window=50)


if __name__ == "__main__":
    typer.run(main)
