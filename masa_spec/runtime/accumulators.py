"""A budget's limit on its aggregate, and its running value in one episode."""

import copy
import math
from collections.abc import Hashable
from fractions import Fraction
from typing import Any

from masa_spec.runtime.aggregate import Aggregate, Amount
from masa_spec.runtime.arrays import Array, Arrays

LARGEST = 1 << 62  # that a whole total may reach in a batch


def is_under(aggregate: Any, limit: Any, strict: bool) -> Any:
    """Whether a number, or each in an array, is within a limit. False for the NaN of `inf - inf`."""
    return aggregate < limit if strict else aggregate <= limit


class Accumulator:
    """An aggregate and its `limit`, which is in the units that the aggregate reads in.

    `monotone` is whether passing the limit is a violation at once. One that is not `enforced` is never over.
    """

    def __init__(
        self, aggregate: Aggregate, limit: Fraction | float, strict: bool = False, can_be_negative: bool = True,
        enforced: bool = True,
    ) -> None:  # fmt: skip
        self.aggregate, self.scale, self.enforced = aggregate, aggregate.scale, enforced
        self.monotone = enforced and aggregate.is_monotone(can_be_negative)
        self.skips_zeros = aggregate.can_skip_zeros(can_be_negative)
        self.unit = aggregate.scale if aggregate.whole else 1
        self.limit: Amount = float(limit)
        self.strict = strict
        if aggregate.whole and isinstance(limit, Fraction):
            self.limit = math.floor(limit * self.scale)
            self.strict = strict and self.limit == limit * self.scale

    @property
    def bounded_limit(self) -> Amount:
        """The limit, clipped to 64 bits. No total can reach that far, so no comparison changes."""
        return max(-LARGEST - 1, min(self.limit, LARGEST + 1)) if self.aggregate.whole else self.limit

    def within_arrays(self, arrays: Arrays, aggregate: Array, positions: Array, limits: Array = None) -> Array:
        """As `AccumulatorState.within`, for episodes that have read this many positions. `limits` replace its own."""
        limit = self.bounded_limit if limits is None else limits
        if self.aggregate.averaged:
            limit = limit * arrays.cast(positions, arrays.xp.int64)
        return is_under(aggregate, limit, self.strict) | (positions == 0) | (not self.enforced)

    def value_arrays(self, arrays: Arrays, aggregate: Array, positions: Array) -> Array:
        """As `AccumulatorState.value`."""
        if not self.aggregate.averaged:
            return arrays.divide(aggregate, float(self.unit))
        count = arrays.array(positions + (positions == 0), arrays.xp.float64)
        return arrays.divide(aggregate, float(self.unit) * count)


class AccumulatorState:
    """An accumulator's state in one episode."""

    __slots__ = ("_is_total", "accumulator", "memory", "total")

    def __init__(self, accumulator: Accumulator) -> None:
        self.accumulator, self.memory = accumulator, accumulator.aggregate.start()
        self._is_total = accumulator.aggregate.is_total
        self.total: Amount = 0

    def charge(self, amount: Amount, position: int) -> bool:
        """Returns whether the budget is now violated for good."""
        self.total = total = self.total + amount
        accumulator = self.accumulator
        if self._is_total and total < accumulator.limit:  # the usual case, in a third of the time
            return False
        self.memory = accumulator.aggregate.add(self.memory, amount, position)
        return accumulator.monotone and not self.within(position)

    def within(self, position: int) -> bool:
        accumulator, aggregate = self.accumulator, self.accumulator.aggregate
        limit = accumulator.limit * (position + 1) if aggregate.averaged else accumulator.limit
        found = self.total if self._is_total else aggregate.read(self.memory, self.total, position)
        return found < limit or is_under(found, limit, accumulator.strict) or not accumulator.enforced

    def value(self, position: int) -> float:
        unit, aggregate = self.accumulator.unit, self.accumulator.aggregate
        if self._is_total:
            return self.total / unit
        divisor = unit * max(position + 1, 1) if aggregate.averaged else unit
        return aggregate.read(self.memory, self.total, position) / divisor

    def key(self, position: int) -> Hashable:
        """Equal for states that no continuation tells apart."""
        return self.accumulator.aggregate.key(self.memory, self.total, position) if self.accumulator.enforced else None

    def copy(self) -> "AccumulatorState":
        twin = AccumulatorState.__new__(AccumulatorState)
        twin.accumulator, twin._is_total, twin.total = self.accumulator, self._is_total, self.total
        twin.memory = None if self.memory is None else copy.copy(self.memory)
        return twin
