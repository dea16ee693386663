"""A position with readings of every shape, and what expressions over it come to."""

import math

import numpy as np

import masa_spec as ms

POSITION = {
    "obs": {"v": np.array([3, -4, 0], np.float32), "grid": [[1, 2], [3, 4]], "a b": 2, "cost": 7},
    "info": {"hit": True, "deep": {"x": 0.5}},
    "action": np.array([0.5]),
    "reward": -1,
    "terminated": True,
}


VALUES = {
    "obs.v[0] - obs.v[-2] * 2 / 4": 5,
    '-obs["a b"] + obs.cost + obs.grid[1][0]': 8,
    "norm(obs.v) + norm(obs.v[0], 4)": 10,
    "sum(obs.v[:2] * obs.v[0:2]) + sum(1, reward)": 25,
    "max(abs(obs.v)) + min(obs.grid) + max(reward, 0, -3)": 5,
    "sum(max(obs.v, 0)) + sum(obs.v - min(obs.v))": 14,
    "sum(sqrt(abs(obs.v[1:]) * 4) / (obs.v[1:] + 2))": -2,
    "sqrt(info.deep.x * 8) + info.hit + action": 3.5,
    'info.get("none", -2) + info.get("hit", 0) + info.deep.get("y", true)': 0,
    "2 * (obs.v[0] > 1) + terminated + truncated": 3,
    "1 / obs.v[2]": math.inf,
}


def defining(expression, keyword="signal"):
    return ms.compile(f"{keyword} x = {expression} budget p: sum(x) <= 1")
