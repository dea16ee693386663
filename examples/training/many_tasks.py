"""One PPO policy for many tasks, tested on tasks and maps that it never saw. Needs Stable-Baselines3.

Writes many_tasks.png in the working directory. With --no-paint, the features are only appended to the map.
"""

import gymnasium as gym
import numpy as np
import torch
import typer
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import masa_spec as ms
from masa_spec.envs.letter_world import DECLARATIONS, LETTERS, SIZE
from masa_spec.learning import avoidance_tasks, partial_order_tasks


class Painted(gym.ObservationWrapper):
    """Marks each cell whose letter is nearer, and each whose letter is further or fatal. The letters then drop out."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 1, (2 * SIZE * SIZE,))
        self._colours = np.float32([[1, 0], [0, 1], [0, 1]])

    def observation(self, obs):
        # The first label set is the empty one, and then come the letters, in order.
        return (obs["orig"].reshape(-1, len(LETTERS)) @ (obs["goal"][1:] @ self._colours)).ravel()


def task_sets(seed: int) -> tuple[ms.Tasks, dict[str, ms.Tasks]]:
    """For training, and for each test. No test's task is among those for training."""
    tests = {
        "avoidance": avoidance_tasks(LETTERS, 300, seed=seed + 100),
        "partial order": partial_order_tasks(LETTERS, 300, seed=seed + 100),
        "avoidance, twice as deep": avoidance_tasks(LETTERS, 300, depth=6, seed=seed + 100),
    }
    held_out = set().union(*tests.values())
    drawn = avoidance_tasks(LETTERS, 4000, seed=seed) + partial_order_tasks(LETTERS, 1000, seed=seed)
    training = ms.Tasks(DECLARATIONS, [formula for formula in drawn if formula not in held_out])
    return training, {name: ms.Tasks(DECLARATIONS, formulas) for name, formulas in tests.items()}


def train(seed: int, steps: int, episodes: int, paint: bool) -> dict[str, list[tuple[int, float]]]:
    """Each test's success rate as training goes on."""
    torch.set_num_threads(1)
    (training, tests), wrap = task_sets(seed), Painted if paint else gym.wrappers.FlattenObservation

    def factory(tasks: ms.Tasks):
        return lambda: wrap(ms.attach(ms.envs.make("letter_world", disable_env_checker=True), tasks, obs_type="goal"))

    envs = VecMonitor(DummyVecEnv([factory(training)] * 64))
    agent = PPO("MlpPolicy", envs, 2e-3, n_steps=64, batch_size=1024, n_epochs=4, gamma=0.9, ent_coef=0.01, seed=seed)
    curves = {name: [] for name in tests}
    for share in (1 / 64, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2):
        agent.learn(int(share * steps), reset_num_timesteps=False)
        count = episodes if agent.num_timesteps >= steps else episodes // 5
        for name, tasks in tests.items():
            report = ms.evaluate(
                None, factory(tasks), agent, deterministic=False, episodes=count, num_envs=64, seed=10**6
            )
            curves[name].append((agent.num_timesteps, report.success_rate))
    return curves


def main(steps: int = 262_144, seeds: int = 3, episodes: int = 1000, paint: bool = True, jobs: int = 2) -> None:
    results = Parallel(jobs)(delayed(train)(seed, steps, episodes, paint) for seed in range(seeds))
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for colour, name in enumerate(results[0]):
        print(f"{name:26}", *(f"{curves[name][-1][1]:8.1%}" for curves in results))
        for seed, curves in enumerate(results):
            axes.plot(*zip(*curves[name], strict=True), f"C{colour}.-", linewidth=1, label=None if seed else name)
    axes.set(title="success on unseen tasks and maps", xlabel="steps", ylim=(0, 1.02))
    axes.legend(loc="lower right", frameon=False)
    figure.savefig("many_tasks.png", dpi=90)


if __name__ == "__main__":
    typer.run(main)
