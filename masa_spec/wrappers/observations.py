"""Observations as vectors."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masa_spec.diagnostics import UsageError


class OneHotObsWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Makes a discrete observation, or each discrete leaf of a `Dict`, a float32 one-hot vector."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = _one_hot_space(env.observation_space)

    def observation(self, observation: Any) -> Any:
        return _one_hot(self.env.observation_space, observation)


class FlattenDictObsWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Joins the values of a `Dict` observation into one float32 vector, in the order of their sorted keys."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        if not isinstance(env.observation_space, spaces.Dict):
            raise UsageError(f"FlattenDictObsWrapper needs a Dict observation, not {env.observation_space}")
        self._sorted = spaces.Dict(sorted(env.observation_space.items()))
        self.observation_space = _flat_space(self._sorted)

    def observation(self, observation: Any) -> Any:
        return np.asarray(spaces.flatten(self._sorted, observation), np.float32)


def _flat_space(space: spaces.Space) -> spaces.Box:
    flat = spaces.flatten_space(space)
    if not isinstance(flat, spaces.Box):
        raise UsageError(f"{space} has no fixed size, so it cannot be one vector")
    return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))


def _one_hot_space(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _one_hot_space(leaf)) for key, leaf in space.items()])
    return _flat_space(space) if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else space


def _one_hot(space: spaces.Space, obs: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _one_hot(leaf, obs[key]) for key, leaf in space.items()}
    discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return np.asarray(spaces.flatten(space, obs), np.float32) if discrete else obs
