"""All that this package uses of Gymnasium's private parts."""

import re
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from masa_spec.runtime.info import Info


def max_episode_steps(limit: gym.wrappers.TimeLimit) -> int:
    return limit._max_episode_steps


def member_class_names(env: gym.vector.AsyncVectorEnv) -> list[str]:
    """The names of all the wrappers in the other processes, which can only be asked to describe themselves."""
    return re.findall(r"<(\w+)", " ".join(env.call("__str__")))


def before_batching_info(env: gym.vector.VectorEnv, prepare: Callable[[Info, Info], None]) -> None:
    """Has `env` call `prepare(batched, info)` just before it adds a member's `info` to the batch."""
    env._add_info = _InfoBatcher(env, type(env)._add_info, prepare)  # type: ignore[method-assign, assignment]


class _InfoBatcher:
    def __init__(self, env: gym.vector.VectorEnv, add: Callable[..., Info], prepare: Callable[..., None]) -> None:
        self._env, self._add, self._prepare = env, add, prepare

    def __call__(self, batched: Info, info: Info, row: Any) -> Info:
        self._prepare(batched, info)
        return self._add(self._env, batched, info, row)
