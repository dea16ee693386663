"""The aggregates of a whole episode, and the list of them all."""

import math
from collections.abc import Callable, Hashable
from fractions import Fraction
from itertools import repeat
from typing import Any

import numpy as np

from masa_spec.runtime.aggregate import Aggregate, Amount, Memory, weighted_range
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.window import Window


class Sum(Aggregate):
    is_total, discount, changes_when_idle = True, 1.0, False

    def is_monotone(self, can_be_negative: bool) -> bool:
        return not can_be_negative

    def can_skip_zeros(self, can_be_negative: bool) -> bool:
        return True

    def value_range(self, least: Any, most: Any, positions: float) -> tuple[Any, Any]:
        return weighted_range(least, most, positions)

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

    def at_each_position(self, arrays: Arrays, amounts: Array) -> Array:
        return arrays.xp.cumulative_sum(amounts, axis=-1)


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

    def at_each_position(self, arrays: Arrays, amounts: Array) -> Array:
        counts = arrays.array(np.arange(amounts.shape[-1]) + 1, amounts.dtype)
        return arrays.xp.cumulative_sum(amounts, axis=-1) / counts

    def weights(self, positions: Any) -> list[Any]:
        return [1 / (positions + 1)]


class Max(Aggregate):
    """The greatest cost of any position."""

    is_peak = True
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

    def at_each_position(self, arrays: Arrays, amounts: Array) -> Array:
        return amounts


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
            return weighted_range(least, most, positions)
        return weighted_range(least, most, Fraction(1 - self.discount**positions) / (1 - self._as_written))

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

    def at_each_position(self, arrays: Arrays, amounts: Array) -> Array:
        weights = arrays.array(self.discount ** np.arange(amounts.shape[-1]), amounts.dtype)
        return arrays.xp.cumulative_sum(amounts * weights, axis=-1)

    def weights(self, positions: Any) -> list[Any]:
        return [self.discount**positions]


#: By the name of the function in a `budget` statement, and of its option.
AGGREGATES: dict[tuple[str, str | None], type[Aggregate]] = {
    ("sum", None): Sum,
    ("sum", "discount"): Discounted,
    ("sum", "window"): Window,
    ("mean", None): Mean,
    ("max", None): Max,
}
