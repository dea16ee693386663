"""Observations as vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masa_spec.diagnostics import UsageError
from masa_spec.envs.flattening import flat_space


class OneHotObsWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Makes a discrete observation, or each discrete leaf of a `Dict`, a float32 one-hot vector."""

    keeps_dynamics = True

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space, self._encode = _one_hot_space(env.observation_space), _encoder(env.observation_space)

    def observation(self, observation: Any) -> Any:
        return self._encode(observation)


class FlattenDictObsWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Joins the values of a `Dict` observation into one float32 vector, in the order of their sorted keys."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        if not isinstance(env.observation_space, spaces.Dict):
            raise UsageError(f"FlattenDictObsWrapper needs a Dict observation, not {env.observation_space}")
        leaves = sorted(env.observation_space.items())
        self.observation_space = _flat_space(spaces.Dict(leaves))
        # Gymnasium's `flatten` takes 1 us to find out that a vector is flat.
        self._leaves = [(key, None if isinstance(leaf, spaces.Box) else leaf) for key, leaf in leaves]

    def observation(self, observation: Any) -> Any:
        parts: Any = [
            spaces.flatten(leaf, observation[key]) if leaf is not None else observation[key]
            for key, leaf in self._leaves
        ]
        return np.concatenate(parts, axis=None, dtype=np.float32)


def _flat_space(space: spaces.Space) -> spaces.Box:
    flat = flat_space(space, "leave out what has none, with FilterObservation")
    return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))


def _one_hot_space(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _one_hot_space(leaf)) for key, leaf in space.items()])
    return _flat_space(space) if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else space


def _encoder(space: spaces.Space) -> Callable[[Any], Any]:
    if isinstance(space, spaces.Dict):
        return partial(_each, {key: _encoder(leaf) for key, leaf in space.items()})
    if isinstance(space, spaces.Discrete):
        return partial(_one_hot, int(space.start), int(space.n))
    return partial(_flat, space if isinstance(space, spaces.MultiDiscrete) else None)


def _each(encoders: dict[str, Callable[[Any], Any]], obs: Any) -> dict[str, Any]:
    return {key: encode(obs[key]) for key, encode in encoders.items()}


def _one_hot(first: int, count: int, obs: Any) -> np.ndarray:
    vector = np.zeros(count, np.float32)
    vector[int(obs) - first] = 1
    return vector


def _flat(space: spaces.Space | None, obs: Any) -> Any:
    return obs if space is None else np.asarray(spaces.flatten(space, obs), np.float32)
