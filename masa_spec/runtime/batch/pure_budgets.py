"""The budgets of a pure step. Those that differ only in cost and limit are stepped together, along one more axis."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from masa_spec.runtime.aggregate import Memory
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.budgets import BudgetProperty


class BudgetState(NamedTuple):
    total: Array
    memory: Memory  # the aggregate's
    clean: Array  # the positions before the first violation


class BudgetGroup:
    """A group of one has no axis of its own, which would only slow it."""

    def __init__(self, budgets: Sequence[BudgetProperty], arrays: Arrays) -> None:
        self.budgets, self._first, self._arrays, xp = budgets, budgets[0], arrays, arrays.xp
        self._axes = (len(budgets),) if budgets[1:] else ()
        self._amounts = [budget.amounts(arrays) for budget in budgets]
        self._amount_type = xp.int64 if self._first.exact else xp.float64
        self._memory_type = xp.int64 if self._first.aggregate.whole else xp.float64
        limits = np.array([budget.accumulator.bounded_limit for budget in budgets])
        with arrays.wide():
            self._limits = arrays.constant(limits) if self._axes else None

    def initial(self, filled: Callable[..., Array], episodes: int) -> BudgetState:
        """`filled` makes an array for the batch from a value, a type and further axes."""
        arrays = self._arrays

        def cells(value: Any, *axes: int) -> Array:
            return arrays.pack(filled(value, self._memory_type, *self._axes, *axes))

        with self._first.needing_memory(episodes * len(self.budgets)):
            memory = self._first.aggregate.start_arrays(cells)
        total = arrays.pack(filled(0, self._amount_type, *self._axes))
        return BudgetState(total, memory, filled(0, arrays.index, *self._axes))

    def amounts(self, labels: Array, broken: Mapping[str, Array], signals: Mapping[str, Array]) -> Array:
        each = [amounts(labels, broken, signals) for amounts in self._amounts]
        return self._arrays.xp.stack(each, axis=-1) if self._axes else each[0]

    def with_nans(self, invalid: Array, amounts: Array) -> Array:
        if self._first.exact:
            return invalid
        return invalid | (self._arrays.xp.any(amounts != amounts, axis=-1) if self._axes else amounts != amounts)

    def charged(self, old: BudgetState, amounts: Array, at: Array, last: Array) -> BudgetState:
        arrays, aggregate, accumulator = self._arrays, self._first.aggregate, self._first.accumulator
        (total, memory), at = self.unpacked(old), self._for_each(at)
        total, read, intact = total + amounts, at + 1, old.clean == at
        if memory:
            with self._first.needing_memory(math.prod(at.shape)):
                memory = aggregate.add_arrays(arrays, memory, amounts, at)
        if accumulator.monotone or last is not None:
            value = aggregate.read_arrays(arrays, memory, total, read)
            within = accumulator.within_arrays(arrays, value, read, self._limits)
            intact = intact & (within if accumulator.monotone else within | ~self._for_each(last))
        clean = old.clean + arrays.cast(intact, arrays.index)
        return BudgetState(arrays.pack(total), tuple(map(arrays.pack, memory)), clean)

    def costs(self, old: BudgetState, new: BudgetState, amounts: Array, at: Array, invalid: Array) -> Array:
        """With a column for each budget."""
        if self._first.is_chance:
            at = self._for_each(at)
            costs = (old.clean == at) & (new.clean == at) | self._for_each(invalid)
        else:
            costs = self._arrays.divide(amounts, float(self._first.accumulator.scale))
        return self._arrays.cast(costs if self._axes else costs[..., None], self._arrays.result)

    def unpacked(self, held: BudgetState) -> tuple[Array, Memory]:
        unpack = self._arrays.unpack
        return unpack(held.total, self._amount_type), tuple([unpack(array, self._memory_type) for array in held.memory])

    def members(self, held: BudgetState) -> list[BudgetState]:
        """Each budget's own state, unpacked."""
        (total, memory), batch = self.unpacked(held), (slice(None),) * (held.clean.ndim - 1)
        if not self._axes:
            return [BudgetState(total, memory, held.clean)]
        places = [(*batch, i) for i in range(len(self.budgets))]
        return [BudgetState(total[at], tuple(array[at] for array in memory), held.clean[at]) for at in places]

    def _for_each(self, array: Array) -> Array:
        return self._arrays.xp.broadcast_to(array[..., None], (*array.shape, *self._axes)) if self._axes else array


def budget_groups(budgets: Sequence[BudgetProperty], arrays: Arrays) -> list[BudgetGroup]:
    alike: dict[Hashable, list[BudgetProperty]] = {}
    for budget in budgets:
        aggregate, accumulator = budget.aggregate, budget.accumulator
        summing = type(aggregate), aggregate.parameter, aggregate.scale, budget.exact
        judging = accumulator.strict, accumulator.monotone, accumulator.enforced, budget.is_chance
        alike.setdefault((summing, judging), []).append(budget)
    return [BudgetGroup(group, arrays) for group in alike.values()]
