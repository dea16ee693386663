"""A walled grid with three bombs and three coloured exits."""

from collections.abc import Collection
from typing import ClassVar

from masa_spec.envs.grid import GridWorld, labels_by_state


class ColourBombGridWorld(GridWorld):
    labels = labels_by_state(
        start=(74,), green=(65,), yellow=(70, 79), blue=(9, 10, 18, 19), pink=(7, 8, 16, 17), bomb=(27, 43, 78)
    )
    symbols: ClassVar = {"start": "S", "green": "g", "yellow": "y", "blue": "b", "pink": "p", "bomb": "*"}
    terminal = frozenset({"yellow", "blue", "pink"})
    walls = frozenset({11, 12, 13, 14, 15, 29, 30, 50, 52, 53, 55, 56, 57, 59, 64, 66, 69})


def label_fn(obs: int) -> set[str]:
    return set(ColourBombGridWorld.labels[obs])


def cost_fn(labels: Collection[str]) -> float:
    return float("bomb" in labels)
