"""PPO under a Lagrangian with its defaults, on the Hopper and HalfCheetah velocity tasks.

Needs Stable-Baselines3 and MuJoCo. Writes velocity.png, and a report for each run, in the working directory.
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

LIMITS = {"Hopper-v5": 0.7402, "HalfCheetah-v5": 3.2096}
NETWORK = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
COMMON = {"learning_rate": lambda left: 5e-4 * left, "n_steps": 128, "batch_size": 256, "ent_coef": 0.005}
SETTINGS = {
    "Hopper-v5": {"policy_kwargs": NETWORK, "gamma": 0.99},
    # With more noise, the cheetah settles on a poor gait; with no limit on an update, it may unlearn a good one.
    "HalfCheetah-v5": {
        "policy_kwargs": NETWORK | {"log_std_init": -1},
        "gamma": 0.98,
        "gae_lambda": 0.92,
        "target_kl": 0.03,
    },
}


def train(robot: str, seed: int, steps: int, episodes: int):
    """The learning curve, and `evaluate`'s reports on sampled and on deterministic actions."""
    torch.set_num_threads(1)
    spec, callback = ms.load(Path(__file__).with_name("velocity.masa"), consts={"LIMIT": LIMITS[robot]}), SpecCallback()
    envs = make_vec_env(lambda: ms.attach(gym.make(robot), spec), n_envs=16, seed=seed)
    envs = VecNormalize(Lagrangian(envs), gamma=SETTINGS[robot]["gamma"])
    agent = PPO("MlpPolicy", envs, seed=seed, **COMMON, **SETTINGS[robot]).learn(steps, callback)
    run = [(e["step"], e["episode"]["r"], e["episode_spec"]["speeding"]["cum_cost"]) for e in callback.episodes]
    options = {"num_envs": 20, "episodes": episodes, "seed": 1000}
    return run, [ms.evaluate(spec, robot, agent, deterministic=greedy, **options) for greedy in (False, True)]


def main(steps: int = 1_000_000, seeds: int = 3, episodes: int = 100, jobs: int = 2) -> None:
    trials, runs = [(robot, seed) for robot in LIMITS for seed in range(seeds)], {}
    results = Parallel(jobs, return_as="generator")(delayed(train)(*trial, steps, episodes) for trial in trials)
    print(f"{'':21}{'sampled':>16}{'deterministic':>16}\n{'':16}{'seed':>5}" + f"{'return':>9}{'cost':>7}" * 2)
    for (robot, seed), (run, reports) in zip(trials, results, strict=True):
        runs.setdefault(robot, []).append(run)
        Path(f"{robot}-{seed}.html").write_text(reports[0].to_html(), encoding="utf-8")
        cells = (f"{report.mean_return:9.0f}{report['speeding'].mean_value:7.1f}" for report in reports)
        print(f"{robot:16}{seed:5}{''.join(cells)}", flush=True)
    plot("velocity.png", runs, {"return": None, "fast steps an episode": 25}, window=32)


if __name__ == "__main__":
    typer.run(main)
