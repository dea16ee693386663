"""What `Counterfactuals` hands to a learner."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple


class Transition(NamedTuple):
    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    cost: float


@dataclass
class Use:
    copies: float = 0
    is_read: bool = False


class Replays(list[Transition]):
    """One step's transitions. `real` is the step itself, by which a reader can tell if a wrapper has changed it since.

    Stable-Baselines3 copies every `info`, so a list that is copied and never read is one that its learner ignores.
    """

    real: Transition
    use: Use

    def __iter__(self) -> Iterator[Transition]:
        self.use.is_read = True
        return super().__iter__()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Replays":
        self.use.copies += 1
        twin = Replays(deepcopy(self[:], memo))
        twin.real, twin.use = deepcopy(self.real, memo), self.use
        return twin
