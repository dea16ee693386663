"""An open grid with a goal in the far corner and one blue cell to keep off."""

from collections.abc import Collection
from typing import ClassVar

from masa_spec.envs.grid import GridWorld, labels_by_state


class ColourGridWorld(GridWorld):
    labels = labels_by_state(start=(0,), purple=(4,), blue=(36,), green=(40,), goal=(80,))
    symbols: ClassVar = {"start": "S", "purple": "p", "blue": "b", "green": "g", "goal": "G"}
    terminal = frozenset({"goal"})


def label_fn(obs: int) -> set[str]:
    return set(ColourGridWorld.labels[obs])


def cost_fn(labels: Collection[str]) -> float:
    return float("blue" in labels)
