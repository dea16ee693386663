"""MASA's vector interface: a list of environments, stepped in turn, with results as lists."""

from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import UsageError

ResetOptions = dict[str, Any] | None


class VecWrapper:
    """It never resets by itself: pass the finished environments to `reset_done`. The spaces are those of one member."""

    def __init__(self, envs: Sequence[gym.Env]) -> None:
        self.envs = list(envs) if isinstance(envs, Iterable) else []
        if not self.envs or not all(isinstance(env, gym.Env) for env in self.envs):
            raise UsageError("VecWrapper takes a list of environments, and DummyVecWrapper one, but not factories")
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise UsageError("VecWrapper has the same environment twice: make a new one for each place")
        self.n_envs = len(self.envs)
        self.observation_space, self.action_space = self.envs[0].observation_space, self.envs[0].action_space
        if any(e.observation_space != self.observation_space or e.action_space != self.action_space for e in self.envs):
            raise UsageError("the environments of a VecWrapper must have the same spaces")

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, list[Any]]:
        """Environment i gets `seed + i`."""
        return self.reset_done([True] * self.n_envs, seed=seed, options=options)

    def reset_done(
        self, dones: Sequence[bool], seed: int | None = None, options: ResetOptions = None
    ) -> tuple[Any, list[Any]]:
        """Resets the marked environments. The others have None and {} in the lists."""
        results = [
            env.reset(seed=None if seed is None else seed + i, options=options) if done else (None, {})
            for i, (env, done) in enumerate(zip(self.envs, self._one_each("dones", dones), strict=True))
        ]
        return [obs for obs, _ in results], [info for _, info in results]

    def step(self, actions: Sequence[Any]) -> tuple[Any, ...]:
        results: tuple[list[Any], ...] = [], [], [], [], []
        observations, rewards, terminations, truncations, infos = results
        for i, action in enumerate(self._one_each("actions", actions)):  # twice as quick as transposing with `zip`
            obs, reward, terminated, truncated, info = self.envs[i].step(action)
            observations.append(obs)
            rewards.append(reward)
            terminations.append(terminated)
            truncations.append(truncated)
            infos.append(info)
        return results

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _one_each(self, what: str, items: Any) -> Any:
        if not hasattr(items, "__len__") or len(items) != self.n_envs:
            raise UsageError(f"{what} must have one item for each of the {self.n_envs} environments")
        return items


class DummyVecWrapper(VecWrapper):
    """One environment with the vector interface. `step` takes a list of one action, or the action itself."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__([env])

    def step(self, actions: Any) -> tuple[Any, ...]:
        shape = self.action_space.shape
        bare = isinstance(actions, dict) if shape is None else np.ndim(actions) == len(shape)
        return super().step([actions] if bare else actions)
