"""Searches continuous actions for a low margin, by simulated annealing with local descent."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

_FAR = 1e6  # in place of an infinite margin


def can_optimise(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Box) and space.is_bounded() and space.dtype.kind == "f"


def minimise_margin(margin_of: Callable[[list[Any]], float], space: Any, steps: int, pieces: int, seed: int) -> None:
    """Tries actions that are constant over each of so many `pieces` of an episode, until it has a local minimum.

    `margin_of` plays them, and may raise to end the search.
    """
    from scipy.optimize import dual_annealing  # which takes a while to load

    low, high = space.low.astype(float), space.high.astype(float)

    def objective(shares: np.ndarray) -> float:
        levels = (low + shares.reshape(pieces, *space.shape) * (high - low)).astype(space.dtype)
        actions = np.clip(levels, space.low, space.high)[np.arange(steps) * pieces // steps]
        return float(np.clip(margin_of([np.array(action) for action in actions]), -_FAR, _FAR))

    bounds = [(0, 1)] * (pieces * low.size)
    # The default step of 1e-8 would be lost in float32.
    descent = {"method": "L-BFGS-B", "bounds": bounds, "options": {"eps": 0.01, "maxiter": 10, "maxls": 5}}
    dual_annealing(objective, bounds, maxiter=2, minimizer_kwargs=descent, seed=seed)
