"""Monitoring results that come from somewhere other than a wrapped environment."""

from typing import Any

import gymnasium as gym

from masa_spec.wrappers.single import MonitoredEnv


class StubEnv(gym.Env):
    """Hands a result to its `MonitoredEnv`, as if it were a whole environment."""

    def __init__(self, observation_space: Any) -> None:
        self.observation_space, self.result = observation_space, ()

    def reset(self, **_: Any) -> Any:
        return self.result

    def step(self, action: Any) -> Any:
        return self.result


def fed(monitored: MonitoredEnv, *result: Any) -> MonitoredEnv:
    """`monitored`, whose next `reset` or `step` reads `result`."""
    monitored.env.result = result  # type: ignore[attr-defined]
    return monitored
