"""Tabular Q-learning, which the other examples and the tutorial train with. It knows nothing of specs.

It chooses among `info["action_mask"]` if a shield gives one, and learns from `info["counterfactuals"]` if it is there.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

GAMMA = 0.95


class QLearner:
    def __init__(self, env: gym.Env, seed: int = 0, exploring: float = 0.1, rate: float = 0.1) -> None:
        self.env, self.seed, self.exploring, self.rate = env, seed, exploring, rate
        self.values = np.zeros((env.observation_space.n, env.action_space.n))
        self._rng, self._anything = np.random.default_rng(seed), np.ones(env.action_space.n, bool)

    @property
    def policy(self) -> np.ndarray:
        """The best action for each observation."""
        return self.values.argmax(axis=1)

    def episodes(self, count: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """Trains, and gives each episode's length and last `info`."""
        for episode in range(count):
            (obs, info), steps, done = self.env.reset(seed=None if episode else self.seed), 0, False
            while not done:
                action = self._choose(obs, info.get("action_mask", self._anything))
                after, reward, terminated, truncated, info = self.env.step(action)
                for transition in info.get("counterfactuals", [(obs, action, reward, after, terminated)]):
                    self._learn(*transition[:5], info.get("action_mask", self._anything))
                obs, steps, done = after, steps + 1, terminated or truncated
            yield steps, info

    def _choose(self, obs: int, allowed: np.ndarray) -> int:
        if self._rng.random() >= self.exploring:
            allowed = allowed & (self.values[obs] == self.values[obs][allowed].max())
        choices = np.flatnonzero(allowed)
        return int(choices[int(self._rng.random() * len(choices))])

    def _learn(self, obs: int, action: int, reward: float, after: int, terminated: bool, allowed: np.ndarray) -> None:
        later = 0.0 if terminated else GAMMA * max(self.values[after][allowed])
        self.values[obs, action] += self.rate * (reward + later - self.values[obs, action])
