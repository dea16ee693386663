"""Observations and rewards scaled by running statistics. Attach inside these, so that labels see raw values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from masa_spec.compat.vec_wrappers import ResetOptions, VecWrapper
from masa_spec.diagnostics import UsageError


@dataclass(eq=False, repr=False)
class _Normaliser:
    """The statistics are updated only while `training`. Rewards are divided by the spread of the discounted return."""

    norm_obs: bool = True
    norm_rew: bool = True
    training: bool = True
    clip_obs: float = 10.0
    clip_rew: float = 10.0
    gamma: float = 0.99
    eps: float = 1e-8

    def _begin(self, space: Any, count: int) -> Any:
        """Gives the new observation space."""
        if self.norm_obs and not isinstance(space, gym.spaces.Box):
            raise UsageError(f"only a Box observation can be normalised, not {space}: use OneHotObsWrapper first")
        self.rescales = {source for source, scaled in (("obs", self.norm_obs), ("reward", self.norm_rew)) if scaled}
        self.obs_rms, self.rew_rms = RunningMeanStd(shape=space.shape or ()), RunningMeanStd()
        self.returns = np.zeros(count)
        return gym.spaces.Box(-self.clip_obs, self.clip_obs, space.shape) if self.norm_obs else space

    def _observations(self, observations: Sequence[Any]) -> Any:
        if not self.norm_obs:
            return observations
        batch = np.asarray(observations, np.float64)
        if self.training:
            _update(self.obs_rms, batch)
        scaled = (batch - self.obs_rms.mean) / np.sqrt(self.obs_rms.var + self.eps)
        return np.minimum(np.maximum(scaled, -self.clip_obs), self.clip_obs, dtype=np.float32)

    def _rewards(self, rewards: list[Any]) -> list[Any]:
        if not self.norm_rew:
            return rewards
        self.returns = self.returns * self.gamma + rewards
        if self.training:
            _update(self.rew_rms, self.returns)
        spread = math.sqrt(self.rew_rms.var + self.eps)
        return [min(max(float(reward) / spread, -self.clip_rew), self.clip_rew) for reward in rewards]


def _update(statistics: RunningMeanStd, batch: np.ndarray) -> None:
    """Its own `update` spends most of a step in `np.mean` and `np.var`."""
    if len(batch) == 1:
        return statistics.update_from_moments(batch[0], 0.0, 1)
    mean = np.add.reduce(batch) / len(batch)
    statistics.update_from_moments(mean, np.add.reduce(np.square(batch - mean)) / len(batch), len(batch))


class NormWrapper(gym.Wrapper, _Normaliser, gym.utils.RecordConstructorArgs):
    """For one environment. Options: `norm_obs`, `norm_rew`, `training`, `clip_obs`, `clip_rew`, `gamma` and `eps`."""

    def __init__(self, env: gym.Env, *args: Any, **options: Any) -> None:
        gym.Wrapper.__init__(self, env)
        _Normaliser.__init__(self, *args, **options)
        gym.utils.RecordConstructorArgs.__init__(self, **{name: getattr(self, name) for name in self.__match_args__})
        self.observation_space = self._begin(env.observation_space, 1)

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.returns[:] = 0
        return self._observations([obs])[0], info

    def step(self, action: Any) -> Any:
        obs, reward, *rest = self.env.step(action)
        return self._observations([obs])[0], self._rewards([reward])[0], *rest


class VecNormWrapper(_Normaliser, VecWrapper):
    """For a `VecWrapper`, with `NormWrapper`'s options. Normalised observations come as one array."""

    def __init__(self, env: VecWrapper, *args: Any, **options: Any) -> None:
        if not isinstance(env, VecWrapper):
            raise UsageError(f"VecNormWrapper wraps a VecWrapper or DummyVecWrapper, not a {type(env).__name__}")
        _Normaliser.__init__(self, *args, **options)
        VecWrapper.__init__(self, env.envs)
        self.env, self.observation_space = env, self._begin(env.observation_space, env.n_envs)

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, list[Any]]:
        observations, infos = super().reset(seed=seed, options=options)
        return np.stack(observations) if self.norm_obs else observations, infos

    def reset_done(
        self, dones: Sequence[bool], seed: int | None = None, options: ResetOptions = None
    ) -> tuple[Any, list[Any]]:
        observations, infos = self.env.reset_done(dones, seed=seed, options=options)
        if rows := np.flatnonzero(dones).tolist():
            self.returns[rows] = 0
            for row, obs in zip(rows, self._observations([observations[row] for row in rows]), strict=True):
                observations[row] = obs
        return observations, infos

    def step(self, actions: Sequence[Any]) -> tuple[Any, ...]:
        observations, rewards, *rest = self.env.step(actions)
        return self._observations(observations), self._rewards(rewards), *rest
