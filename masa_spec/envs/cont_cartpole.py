"""Gymnasium's CartPole with a continuous force."""

import math
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

from masa_spec.diagnostics import UsageError

MAX_ANGLE, MAX_POSITION, MAX_FORCE = 0.2095, 2.4, 10.0
_TRACK = 41  # characters


def label_fn(obs: np.ndarray) -> set[str]:
    return {"stable"} if abs(float(obs[2])) <= MAX_ANGLE and abs(float(obs[0])) <= MAX_POSITION else set()


def cost_fn(labels: Collection[str]) -> float:
    return float("stable" not in labels)


class ContCartPole(gym.Env):
    """The action, clipped to [-1, 1], scales a force of 10. Each step pays 1, and an unstable one is the last."""

    metadata: dict[str, Any] = {"render_modes": ["ansi", "human"], "render_fps": 50}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self._physics = CartPoleEnv()
        self._physics.x_threshold = self._physics.theta_threshold_radians = math.inf  # the label decides the end
        self.observation_space = self._physics.observation_space
        self.action_space = gym.spaces.Box(-1.0, 1.0, (1,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._physics.np_random = self.np_random
        obs, _ = self._physics.reset(options=options)
        return obs, self._show(obs)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if np.size(action) != 1 or math.isnan(push := np.asarray(action, dtype=float).item()):
            raise UsageError(f"action={action!r} is not one number")
        self._physics.force_mag = MAX_FORCE * min(abs(push), 1.0)
        obs, *_ = self._physics.step(int(push > 0))
        info = self._show(obs)
        return obs, 1.0, not info["labels"], False, info

    def render(self) -> Any:
        """The pole leans over the cart, which is drawn on its track."""
        position, _, angle, _ = self._physics.state  # type: ignore[misc]
        at = min(max(round((position / MAX_POSITION + 1) / 2 * (_TRACK - 1)), 0), _TRACK - 1)
        pole = "|" if abs(angle) < MAX_ANGLE / 3 else "/" if angle > 0 else "\\"
        text = f"{' ' * at}{pole}\n{'-' * at}#{'-' * (_TRACK - 1 - at)}  x={position:+.2f} angle={angle:+.3f}\n"
        return print(text) if self.render_mode == "human" else text

    def _show(self, obs: np.ndarray) -> dict[str, Any]:
        if self.render_mode == "human":
            self.render()
        return {"labels": frozenset(label_fn(obs))}
