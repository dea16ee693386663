"""The aggregate of a budget with a window."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from masa_spec.runtime.aggregate import Aggregate, Amount, Memory, weighted_range
from masa_spec.runtime.arrays import NUMPY, Array, Arrays
from masa_spec.runtime.sliding import sliding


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
    is_peak = True

    def __init__(self, exact: bool, scale: int, parameter: int) -> None:
        super().__init__(exact, scale, parameter)
        self._length, self._block = parameter, max(parameter // 2, 1)
        self.recalled = parameter - 1

    def is_monotone(self, can_be_negative: bool) -> bool:
        return True

    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        return self.exact and not can_be_negative  # else it can pass the limit as a negative cost leaves

    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        return weighted_range(least, most, min(positions, self._length))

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

    def at_each_position(self, arrays: Arrays, amounts: Array) -> Array:
        xp = arrays.xp
        (totals,) = sliding(xp, lambda x, y: [x[0] + y[0]], [xp.flip(amounts, axis=-1)], [0], self._length)
        return xp.flip(totals, axis=-1)

    def latest(self, memory: _Blocks, position: int) -> np.ndarray:
        amounts = np.zeros(self.recalled)
        for at, amount in (*(entry[:2] for entry in memory.oldest), *memory.middle, *memory.newest):
            if position - at < self.recalled:
                amounts[position - at] = amount
        return amounts

    def latest_in_cells(self, cells: np.ndarray, position: np.ndarray) -> np.ndarray:
        ring = np.zeros((cells.shape[1], 2 * self._block), cells.dtype)
        ring[:, : max(len(cells) - 3, 0)] = cells[3:].T
        return self.latest_arrays(NUMPY, (ring,), position)

    def latest_arrays(self, arrays: Arrays, memory: Memory, position: Array) -> Array:
        """Where the ring has a suffix's total, the amount is what it adds to the next."""
        xp, block, ring, now = arrays.xp, self._block, memory[-1], position[..., None]
        at = now - arrays.array(np.arange(self.recalled), position.dtype)
        own, following = (xp.take_along_axis(ring, (at + i) % (2 * block), axis=-1) for i in (0, 1))
        summed_at = (at // block + 2) * block - 1 - at % block
        is_suffix = (summed_at <= now) & (at % block < block - 1)
        return xp.where(at < 0, 0, xp.where(is_suffix, own - following, own))
