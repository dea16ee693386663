"""Makes the environment that a tool is asked to play, from an id or a factory."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from masa_spec import envs
from masa_spec.diagnostics import UsageError
from masa_spec.util.text import shorten
from masa_spec.wrappers.stack import time_limits


def make_single(source: str | Callable[[], Any], **options: Any) -> gym.Env:
    """`options` are for `gymnasium.make`, and so only for an id."""
    if isinstance(source, str):
        return envs.make(source, **options)
    if isinstance(source, gym.Env) or not callable(source):
        raise UsageError(f"env={shorten(repr(source))} is not an id or a function that makes an environment")
    env = source()
    if not isinstance(env, gym.Env):
        raise UsageError(f"the factory gave {shorten(repr(env))}, not a single Gymnasium environment")
    return env


def check_max_steps(env: gym.Env, max_steps: int | None) -> None:
    limit = min(time_limits(env), default=None)
    if max_steps is not None and limit is not None and limit < max_steps:
        raise UsageError(
            f"max_steps={max_steps}, but the environment's own TimeLimit ends every episode at {limit} steps: "
            f"make it with max_episode_steps={max_steps}, or leave `max_steps` out"
        )
