"""PPO under two deadlines of 50 steps, with a one-hot and with a compact observation. Needs Stable-Baselines3.

Writes long_deadline.png in the working directory.
"""

import gymnasium as gym
import numpy as np
import torch
import typer
from curves import plot
from joblib import Parallel, delayed
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import masa_spec as ms
from masa_spec.learning.sb3 import SpecCallback

SPEC = ms.compile("""
labels west_calls, east_calls
safety answered: always (west_calls -> F<=50 obs == 0) & always (east_calls -> F<=50 obs == 6)
""")


class Mine(gym.Env):
    """A corridor with ore in the middle, which pays 1 a step. Each end calls about once in 10 steps."""

    observation_space, action_space = gym.spaces.Discrete(7), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 3
        return self.cell, {"labels": set()}

    def step(self, action):
        self.cell = min(max(self.cell + int(action) - 1, 0), 6)
        calls = {label for label in ("west_calls", "east_calls") if self.np_random.random() < 0.1}
        return self.cell, float(self.cell == 3), False, False, {"labels": calls}


def train(obs_type: str, seed: int, steps: int):
    def monitored() -> gym.Env:
        return ms.attach(gym.wrappers.TimeLimit(Mine(), 1000), SPEC, obs_type=obs_type, terminate_on_violation=True)

    torch.set_num_threads(1)
    envs, callback = VecNormalize(make_vec_env(monitored, n_envs=16, seed=seed), norm_obs=False), SpecCallback()
    PPO("MlpPolicy", envs, 2e-3, n_steps=256, batch_size=512, n_epochs=5, ent_coef=0.01, seed=seed).learn(
        steps, callback
    )
    return [(e["step"], not e["episode_spec"]["answered"]["satisfied"], e["episode"]["r"]) for e in callback.episodes]


def main(steps: int = 250_000, seeds: int = 5, jobs: int = 2) -> None:
    trials, runs = [(obs_type, seed) for obs_type in ("box", "compact") for seed in range(seeds)], {}
    results = Parallel(jobs)(delayed(train)(obs_type, seed, steps) for obs_type, seed in trials)
    print(f"{'':10}{'seed':>5}{'steps to a mean return of 500':>32}{'last return':>14}")
    for (obs_type, seed), run in zip(trials, results, strict=True):
        runs.setdefault(obs_type, []).append(run)
        means = [np.mean([earned for *_, earned in run[max(0, at - 31) : at + 1]]) for at in range(len(run))]
        learnt = next(
            (f"{episode[0]:,}" for episode, mean in zip(run, means, strict=True) if mean >= 500), "not reached"
        )
        print(f"{obs_type:10}{seed:5}{learnt:>32}{means[-1]:14.0f}")
    plot("long_deadline.png", runs, {"episodes that miss a deadline": None, "return": None}, window=32)


if __name__ == "__main__":
    typer.run(main)
