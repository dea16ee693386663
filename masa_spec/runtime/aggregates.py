"""How a budget turns the costs of an episode into one number: a class for each aggregate.

Each has three forms, which must do the same floating-point operations in the same order:

- scalar (`start`, `add`, `read`, `key`), for one episode, where positions that cost nothing may be skipped;
- kernel (`update`), one position of one episode, which numba compiles into the loops over batches;
- array (`start_arrays`, `add_arrays`, `read_arrays`), one position of a whole batch, with no branch on a value.

The total of the costs is kept for them. Whatever else they need is their *memory*.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from fractions import Fraction
from itertools import repeat
from typing import Any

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


def _weighted_range(least: Any, most: Any, weight: Any) -> tuple[Any, Any]:
    """For a sum whose weights are 1 for the first cost, and `weight` at most in all."""
    return least * weight if least < 0 else least, most * weight if most > 0 else most


class Sum(Aggregate):
    is_total, discount, changes_when_idle = True, 1.0, False

    def is_monotone(self, can_be_negative: bool) -> bool:
        return not can_be_negative

    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        return True

    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        return _weighted_range(least, most, positions)

    def count_states(self, charges: int) -> float:
        return charges + 1

    def read(self, memory: None, total: Amount, position: int) -> Amount:
        return total

    def key(self, memory: None, total: Amount, position: int) -> Hashable:
        return total

    @staticmethod
    def update(cells: Any, e: int, previous: Any, total: Any, amount: Any, position: int, scale: float, p: Any) -> Any:
        return total

    def read_arrays(self, arrays: Arrays, memory: Memory, total: Array, positions: Array) -> Array:
        return total


class Mean(Aggregate):
    """An exact total is never divided: it is compared with the limit times the number of positions."""

    is_total, discount, changes_when_idle = False, None, True

    def __init__(self, exact: bool, scale: int, parameter: None = None) -> None:
        super().__init__(exact, scale)
        self.averaged = exact

    def is_monotone(self, can_be_negative: bool) -> bool:
        return False

    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        return True

    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        return least, most

    def count_states(self, charges: int) -> float:
        return math.inf

    def read(self, memory: None, total: Amount, position: int) -> Amount:
        return total if self.exact else total / max(position + 1, 1)

    def key(self, memory: None, total: Amount, position: int) -> Hashable:
        return total, position

    @staticmethod
    def update(cells: Any, e: int, previous: Any, total: Any, amount: Any, position: int, scale: float, p: Any) -> Any:
        return total / (position + 1)

    def kernel(self) -> Callable[..., Any]:
        return Sum.update if self.exact else self.update

    def read_arrays(self, arrays: Arrays, memory: Memory, total: Array, positions: Array) -> Array:
        return total if self.exact else arrays.divide(total, positions)


class Max(Aggregate):
    """The greatest cost of any position."""

    is_total, discount, changes_when_idle = False, None, True

    def is_monotone(self, can_be_negative: bool) -> bool:
        return True

    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        return not can_be_negative

    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        return least, most

    def count_states(self, charges: int) -> float:
        return 1

    def add(self, memory: Amount, amount: Amount, position: int) -> Amount:
        return max(memory, amount) if position else amount  # not from 0, since every cost may be below that

    def read(self, memory: Amount | None, total: Amount, position: int) -> Amount:
        return 0 if memory is None else memory

    def key(self, memory: Amount, total: Amount, position: int) -> Hashable:
        return None  # while it is within the limit, only the costs to come can pass it

    @staticmethod
    def update(cells: Any, e: int, previous: Any, total: Any, amount: Any, position: int, scale: float, p: Any) -> Any:
        return max(previous, amount) if position else amount

    def start_arrays(self, filled: Callable[..., Array]) -> Memory:
        return (filled(0),)

    def add_arrays(self, arrays: Arrays, memory: Memory, amount: Array, position: Array) -> Memory:
        return (arrays.xp.where(position > 0, arrays.xp.maximum(memory[0], amount), amount),)

    def read_arrays(self, arrays: Arrays, memory: Memory, total: Array, positions: Array) -> Array:
        return memory[0]


class Discounted(Aggregate):
    """The weight is multiplied by the discount at each position, since no two libraries round a power alike."""

    is_total, changes_when_idle = False, False
    discount: float

    def __init__(self, exact: bool, scale: int, parameter: Fraction) -> None:
        super().__init__(exact, scale, float(parameter))
        self.discount, self._as_written, self.whole = float(parameter), parameter, False

    def is_monotone(self, can_be_negative: bool) -> bool:
        return not can_be_negative

    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        return True

    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        if self.discount == 1:
            return _weighted_range(least, most, positions)
        return _weighted_range(least, most, Fraction(1 - self.discount**positions) / (1 - self._as_written))

    def count_states(self, charges: int) -> float:
        return math.inf

    def start(self) -> tuple[float, float, int]:
        return 0.0, 1.0, 0  # the value, and the weight at a position

    def add(self, memory: tuple[float, float, int], amount: Amount, position: int) -> tuple[float, float, int]:
        value, weight, weighed_at = memory
        weight = math.prod(repeat(self.discount, position - weighed_at), start=weight)
        return value + amount / self.scale * weight, weight, position

    def read(self, memory: tuple[float, float, int], total: Amount, position: int) -> Amount:
        return memory[0]

    def key(self, memory: tuple[float, float, int], total: Amount, position: int) -> Hashable:
        return memory[0], position

    def count_cells(self, positions: int) -> int:
        return 1

    @staticmethod
    def update(cells: Any, e: int, previous: Any, total: Any, amount: Any, position: int, scale: float, p: Any) -> Any:
        weight = cells[0, e] = cells[0, e] * p if position else 1.0
        return previous + amount / scale * weight

    def start_arrays(self, filled: Callable[..., Array]) -> Memory:
        return filled(0), filled(1)

    def add_arrays(self, arrays: Arrays, memory: Memory, amount: Array, position: Array) -> Memory:
        value, weight = memory
        return value + arrays.multiply(arrays.divide(amount, float(self.scale)), weight), weight * self.discount

    def read_arrays(self, arrays: Arrays, memory: Memory, total: Array, positions: Array) -> Array:
        return memory[0]


class _Blocks:
    """A window's scalar memory. The lists have only the positions that were charged."""

    __slots__ = ("index", "middle", "middle_total", "newest", "newest_total", "oldest")

    def __init__(self) -> None:
        self.index = 0  # of the newest block
        self.newest: list[tuple[int, Amount]] = []  # (position, amount)
        self.middle: list[tuple[int, Amount]] = []
        self.oldest: list[tuple[int, Amount, Amount]] = []  # (position, amount, the total from there on), oldest last
        self.newest_total: Amount = 0
        self.middle_total: Amount = 0

    def __copy__(self) -> "_Blocks":
        twin = _Blocks()
        twin.index, twin.newest_total, twin.middle_total = self.index, self.newest_total, self.middle_total
        twin.newest, twin.middle, twin.oldest = self.newest.copy(), self.middle, self.oldest.copy()
        return twin


class Window(Aggregate):
    """The sum of the last `parameter` costs. Nothing is ever subtracted, so floats cannot drift.

    Positions fall into blocks of half a window. The value is a suffix of the oldest block, added from the right, plus
    the whole middle block, plus the newest so far. Kernels and arrays work out one suffix of the middle block at each
    position, ready for when it is the oldest, so no position needs a loop.
    """

    is_total, discount, changes_when_idle = False, None, True

    def __init__(self, exact: bool, scale: int, parameter: int) -> None:
        super().__init__(exact, scale, parameter)
        self._length, self._block = parameter, max(parameter // 2, 1)

    def is_monotone(self, can_be_negative: bool) -> bool:
        return True

    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        return self.exact and not can_be_negative  # else it can pass the limit as a negative cost leaves

    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        return _weighted_range(least, most, min(positions, self._length))

    def count_states(self, charges: int) -> float:
        return math.comb(self._length, min(charges, self._length // 2, 20)) + 1

    def start(self) -> _Blocks:
        return _Blocks()

    def add(self, memory: _Blocks, amount: Amount, position: int) -> _Blocks:
        if position // self._block != memory.index:
            self._move_on(memory, position)
        memory.newest.append((position, amount))
        memory.newest_total += amount
        return memory

    def read(self, memory: _Blocks, total: Amount, position: int) -> Amount:
        if position // self._block > memory.index:
            self._move_on(memory, position)
        oldest, expired = memory.oldest, position - self._length
        while oldest and oldest[-1][0] <= expired:
            oldest.pop()
        return (oldest[-1][2] if oldest else 0) + memory.middle_total + memory.newest_total

    def key(self, memory: _Blocks, total: Amount, position: int) -> Hashable:
        self.read(memory, total, position)
        charged = [*memory.oldest, *memory.middle, *memory.newest]
        return frozenset((position - entry[0], entry[1]) for entry in charged if entry[1])

    def _move_on(self, memory: _Blocks, position: int) -> None:
        for _ in range(min(position // self._block - memory.index, 3)):
            suffix: Amount = 0
            memory.oldest = []
            for at, amount in reversed(memory.middle):
                suffix += amount
                memory.oldest.append((at, amount, suffix))
            if self._length > 1:
                memory.middle, memory.middle_total = memory.newest, memory.newest_total
            memory.newest, memory.newest_total = [], 0
        memory.index = position // self._block

    def count_cells(self, positions: int) -> int:
        return 3 + (positions if positions <= self._block else 2 * self._block)

    @staticmethod
    def update(cells: Any, e: int, previous: Any, total: Any, amount: Any, position: int, scale: float, p: Any) -> Any:
        # The cells are three totals and then two blocks. The newest block overwrites the oldest one's suffixes.
        block = max(p // 2, 1)
        index, offset = position // block, position % block
        own, other = 3 + (index & 1) * block, 3 + (~index & 1) * block
        newest, middle, suffix = cells[0, e], cells[1, e], cells[2, e]
        if offset == 0:
            newest, middle, suffix = 0, newest if index > 0 and p > 1 else 0, 0
        if index > 0:
            suffix += cells[other + block - 1 - offset, e]
            cells[other + block - 1 - offset, e] = suffix
        first = offset + 1 - (p - 2 * block)
        oldest = cells[own + first, e] if index > 1 and first < block else 0
        newest += amount
        cells[0, e], cells[1, e], cells[2, e], cells[own + offset, e] = newest, middle, suffix, amount
        return oldest + middle + newest

    def start_arrays(self, filled: Callable[..., Array]) -> Memory:
        return filled(0), filled(0), filled(0), filled(0), filled(0, 2 * self._block)

    def add_arrays(self, arrays: Arrays, memory: Memory, amount: Array, position: Array) -> Memory:
        xp, block, (_, newest, middle, suffix, ring) = arrays.xp, self._block, memory
        own, offset = position % (2 * block), position % block
        other, first = 2 * block - 1 - own, offset + 1 - (self._length - 2 * block)
        anew = offset == 0
        if self._length > 1:
            middle = xp.where(anew, newest, middle)
        newest = xp.where(anew, 0, newest) + amount
        suffix = xp.where(anew, 0, suffix) + arrays.pick(ring, other)
        oldest = xp.where(first < block, arrays.pick(ring, own - offset + first % block), 0)
        return oldest, newest, middle, suffix, arrays.replaced(ring, (other, suffix), (own, amount))

    def read_arrays(self, arrays: Arrays, memory: Memory, total: Array, positions: Array) -> Array:
        oldest, newest, middle, *_ = memory
        return oldest + middle + newest


#: By the name of the function in a `budget` statement, and of its option.
AGGREGATES: dict[tuple[str, str | None], type[Aggregate]] = {
    ("sum", None): Sum,
    ("sum", "discount"): Discounted,
    ("sum", "window"): Window,
    ("mean", None): Mean,
    ("max", None): Max,
}
