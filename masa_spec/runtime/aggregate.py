"""How a budget turns the costs of an episode into one number.

Each has three forms, which must do the same floating-point operations in the same order:

- scalar (`start`, `add`, `read`, `key`), for one episode, where positions that cost nothing may be skipped;
- kernel (`update`), one position of one episode, which numba compiles into the loops over batches;
- array (`start_arrays`, `add_arrays`, `read_arrays`), one position of a whole batch, with no branch on a value.

The total of the costs is kept for them. Whatever else they need is their *memory*.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from masa_spec.runtime.arrays import Array, Arrays

Amount = int | float
Memory = tuple[Array, ...]


class Aggregate(ABC):
    """Amounts count in units of 1/`scale`: whole numbers if the cost is `exact`, and floats if it is not.

    `parameter` is the value of the aggregate's option. The facts have no defaults, so that none can be forgotten.
    """

    #: Whether it is always the total, and so the same as `cum_cost`.
    is_total: bool
    #: The discount under which it is a sum of the costs, so that dynamic programming gives its expectation; or None.
    discount: float | None
    #: Whether, for some cost, a position that charges nothing can change the value that an agent is shown.
    changes_when_idle: bool

    def __init__(self, exact: bool, scale: int, parameter: Any = None) -> None:
        self.exact, self.scale, self.parameter = exact, scale, parameter
        self.whole = exact  # whether `read` gives whole units; if not, it gives the value itself
        self.averaged = False  # whether what `read` gives must still be divided by the number of positions

    @abstractmethod
    def is_monotone(self, can_be_negative: bool) -> bool:
        """Whether passing the limit is a violation at once, and not only at the end of the episode."""

    @abstractmethod
    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        """Whether `add` may be left out where the amount is 0, position 0 aside."""

    @abstractmethod
    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        """Bounds on the value, from those on one cost (floats or fractions), over up to `positions`, or infinity."""

    @abstractmethod
    def count_states(self, charges: int) -> float:
        """About how many values `key` can have, or infinity, if the limit allows the least cost `charges` times."""

    # The scalar form. These defaults, like those of the array form, are for an aggregate with no memory.

    def start(self) -> Any:
        """The memory of an episode that has read nothing. `copy.copy` must give an independent one."""
        return None

    def add(self, memory: Any, amount: Amount, position: int) -> Any:
        """The new memory."""
        return memory

    @abstractmethod
    def read(self, memory: Any, total: Amount, position: int) -> Amount:
        """The aggregate. Before position 0, when `position` is -1, every form must give 0."""

    @abstractmethod
    def key(self, memory: Any, total: Amount, position: int) -> Hashable:
        """Equal for episodes whose verdicts no continuation tells apart."""

    # The kernel form.

    def count_cells(self, positions: int) -> int:
        """How many cells `update` uses for an episode of this length."""
        return 0

    @staticmethod
    @abstractmethod
    def update(cells: Any, e: int, previous: Any, total: Any, amount: Any, position: int, scale: float, p: Any) -> Any:
        """What `read` gives, from its `previous` result. `cells[:, e]` is the memory, and `p` the parameter.

        `total` includes `amount`. At position 0, `previous` is 0 and the cells hold whatever the last episode left.
        """

    def kernel(self) -> Callable[..., Any]:
        return self.update

    # The array form.

    def start_arrays(self, filled: Callable[..., Array]) -> Memory:
        """`filled(value, *axes)` makes an array with a row for each episode."""
        return ()

    def add_arrays(self, arrays: Arrays, memory: Memory, amount: Array, position: Array) -> Memory:
        return memory

    @abstractmethod
    def read_arrays(self, arrays: Arrays, memory: Memory, total: Array, positions: Array) -> Array:
        """`positions` is how many have been read, and at least 1; `add_arrays` gets a position from 0."""

    # The form for whole episodes, which gives robustness and its gradient. It may round in another order.

    #: Whether the limit is on the value at every position, and not just at the latest.
    is_peak = False

    @abstractmethod
    def at_each_position(self, arrays: Arrays, amounts: Array) -> Array:
        """The value times `scale`, from floats by position. If `is_peak`, only the greatest need be right."""

    # What an agent must see besides the value. These defaults are for an aggregate whose value says it all.

    #: How many of the latest costs its future depends on.
    recalled = 0

    def weights(self, positions: Any) -> list[Any]:
        """What the next cost counts for, if that depends on how many `positions` (floats) have been read."""
        return []

    def latest(self, memory: Any, position: int) -> np.ndarray:
        """The `recalled` amounts, the latest first, from the scalar form."""
        raise NotImplementedError

    def latest_in_cells(self, cells: np.ndarray, position: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def latest_arrays(self, arrays: Arrays, memory: Memory, position: Array) -> Array:
        raise NotImplementedError


def weighted_range(least: Any, most: Any, weight: Any) -> tuple[Any, Any]:
    """For a sum whose weights are 1 for the first cost, and `weight` at most in all."""
    return least * weight if least < 0 else least, most * weight if most > 0 else most
