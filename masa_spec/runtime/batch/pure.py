"""Pure steps, for numpy, JAX and torch: a state and labels in, a new state and costs out.

Every array's leading axes are the batch, and may be none at all, as under `vmap`. Nothing branches on their values.
"""

import functools
import operator
import zlib
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.batch import inputs, status
from masa_spec.runtime.batch.amounts import amounts_of
from masa_spec.runtime.batch.arrays import NUMPY, Array, Arrays
from masa_spec.runtime.batch.features import StateNumbers
from masa_spec.runtime.batch.status import BatchStatus, Fields
from masa_spec.runtime.batch.tables import DEAD, FLAG_BITS, OPEN, RESTART, UNSATISFIED, Tables
from masa_spec.runtime.budgets import BudgetProperty


class BudgetState(NamedTuple):
    total: Array
    partial: Array  # the discounted total, or the window's amounts by position modulo its length; else ()
    clean: Array  # the positions before the first violation


class State(NamedTuple):
    """Treat it as opaque. It holds only arrays, so JAX takes it as a pytree."""

    read: Array  # how many positions
    ended: Array
    invalid: Array
    parts: Array  # a table entry for each part
    intact: Array  # for each rule, 1 until it is violated
    clean: Array  # for each rule, the positions before its first violation
    violations: Array  # for each rule; () unless one recovers
    tag: Array  # empty, with a shape that tells one spec from another
    budgets: tuple[BudgetState, ...]


def map_state(function: Callable[..., Array], *states: Any) -> Any:
    """`function` on the corresponding arrays of `states`."""
    first = states[0]
    if not isinstance(first, tuple):
        return function(*states)
    items = [map_state(function, *group) for group in zip(*states, strict=True)]
    return tuple(items) if type(first) is tuple else type(first)(*items)


class Stepper:
    """The tables as arrays of one library, on one device."""

    def __init__(self, tables: Tables, arrays: Arrays) -> None:
        self.tables, self.program, self.arrays, xp = tables, tables.program, arrays, arrays.xp
        program, rules = self.program, len(tables.program.rules)
        # Parts with equally many stages are stepped together.
        self.parts = sorted(tables.parts, key=lambda part: len(part.stages))
        self.groups = [(stages, list(group)) for stages, group in groupby(self.parts, lambda part: len(part.stages))]
        stages = [part.stages[i] for count, group in self.groups for i in range(count) for part in group]
        weights = np.zeros((len(program.module.labels), len(stages)))
        for i, columns in enumerate(stages):
            weights[columns, i] = 1 << np.arange(len(columns))
        owners = np.array([part.rule for part in self.parts], dtype=int)
        self._places: list[list[int]] = [[] for _ in range(rules + 1)]  # of each rule's parts, in the rule's order
        for place in sorted(range(len(owners)), key=lambda place: self.parts[place].start):
            self._places[owners[place]].append(place)
        self.one_part_a_rule = list(owners[:rules]) == list(range(rules)) and (owners[rules:] == rules).all()
        self.checks_feasibility = rules in owners
        self.recovers, self.negates = tables.recovering.any(), tables.negated.any()
        self.table = arrays.constant(tables.table, arrays.index)
        self.weights = arrays.constant(weights, xp.float32)
        self.membership = arrays.constant(owners[:, None] == np.arange(rules + 1), xp.float32)
        self.owners = arrays.constant(np.minimum(owners, rules - 1))
        self.restarts = arrays.constant(np.append(tables.recovering, False)[owners])
        self.recovering, self.negated = (
            arrays.constant(tables.recovering, arrays.index),
            arrays.constant(tables.negated),
        )
        self.tag = (
            1
            + zlib.crc32(
                repr((program.names, stages, [b.accumulator for b in program.budgets])).encode()
                + tables.table.tobytes()
            )
            % 65_521
        )
        self.amounts = [amounts_of(budget, program, arrays) for budget in program.budgets]

    def initial(self, shape: tuple[int, ...]) -> State:
        arrays, xp, rules = self.arrays, self.arrays.xp, len(self.program.rules)

        def filled(value: Any, dtype: Any, *axes: int) -> Array:
            return arrays.array(np.broadcast_to(value, shape + axes).copy(), dtype)

        def budget_state(budget: BudgetProperty) -> BudgetState:
            window, partial = budget.accumulator.window, ()
            if window or budget.accumulator.discount:
                partial = arrays.pack(filled(0, self._partial_type(budget), *[window] if window else []))
            return BudgetState(arrays.pack(filled(0, self._amount_type(budget))), partial, filled(0, arrays.index))

        with arrays.wide():
            return State(
                filled(0, arrays.index),
                filled(False, xp.bool),
                filled(False, xp.bool),
                filled([part.start for part in self.parts], arrays.index, len(self.parts)),
                filled(1, arrays.index, rules),
                filled(0, arrays.index, rules),
                filled(0, arrays.index, rules) if self.recovers else (),
                filled(False, xp.bool, 0, self.tag),  # the 0 first, or JAX walks through every empty row
                tuple(map(budget_state, self.program.budgets)),
            )

    def reset(self, state: State, mask: Any) -> State:
        return self.chosen(mask, self._blank if self.arrays is NUMPY else self.initial(()), state)

    def chosen(self, mask: Any, new: Any, old: Any) -> Any:
        """`new` in the marked rows, and `old` in the others."""
        rows = old.read.shape if isinstance(old, State) else old.shape[:-1]
        mask = inputs.truths("the mask", mask, rows, self.arrays)
        return map_state(lambda a, b: self.arrays.xp.where(mask[(..., *[None] * (b.ndim - mask.ndim))], a, b), new, old)

    def step(self, state: State, labels: Any, last: Any, signals: Any) -> tuple[State, Array]:
        arrays, program, shape = self.arrays, self.program, state.read.shape
        names = program.module.labels
        if isinstance(labels, Mapping):
            labels = inputs.stacked(
                [*inputs.label_columns(program.vocabulary, labels, names, shape, arrays).values()], shape, arrays
            )
        labels = inputs.truths("labels", labels, (*shape, len(names)), arrays)
        if last is not None:
            last = arrays.xp.broadcast_to(arrays.array(last), shape) if isinstance(last, bool | np.bool_) else last
            last = inputs.truths("last", last, shape, arrays)
        state, broke = self._step_rules(state, labels, last)
        costs = arrays.cast(broke[..., : len(program.shown_rules)], arrays.result)
        if not program.budgets and signals is None:
            return state, costs
        with arrays.wide():
            signals = inputs.signal_columns(program, signals, shape, arrays)
            broken = {name: broke[..., program.index[name]] != 0 for budget in program.budgets for name in budget.rules}
            columns = {rule.name: costs[..., i] for i, rule in enumerate(program.shown_rules)}
            budgets, invalid = [], state.invalid
            for budget, amounts, old in zip(program.budgets, self.amounts, state.budgets, strict=True):
                amount = amounts(labels, broken, signals)
                cost = arrays.divide(amount, float(budget.accumulator.scale))
                budgets.append(self._charge(budget, old, amount, cost, state.read, last))
                columns[budget.name] = arrays.cast(cost, arrays.result)
                invalid = invalid if budget.exact else invalid | (amount != amount)
            if self.tables.most_positions < 1 << 31:
                invalid = invalid | (state.read > self.tables.most_positions)
        costs = arrays.xp.stack([columns[name] for name in program.names], axis=-1)
        return state._replace(budgets=tuple(budgets), invalid=invalid), costs

    def status(self, state: State) -> BatchStatus:
        arrays, program, xp = self.arrays, self.program, self.arrays.xp
        flags, properties = self._flags(state.parts), {}
        for name, prop in program.properties.items():
            i, value = program.index[name], None
            if isinstance(prop, BudgetProperty):
                clean, assured = state.budgets[i].clean, state.ended
                with arrays.wide():
                    aggregate = self._aggregate(prop, state.budgets[i])
                    satisfied = status.is_within(prop, aggregate, state.read, arrays)
                    total = arrays.unpack(state.budgets[i].total, self._amount_type(prop))
                    cum_cost = arrays.cast(arrays.divide(total, float(prop.accumulator.scale)), arrays.result)
                    value = arrays.cast(status.value_of(prop, aggregate, state.read, arrays), arrays.result)
            else:
                negated, clean = prop.definition.negated, state.clean[..., i]
                satisfied = ~status.is_unsatisfied(flags[..., i], negated)
                assured = state.ended | status.is_violated(flags[..., i], not negated)
                count = state.violations[..., i] if self.recovers else 1 - state.intact[..., i]
                cum_cost = arrays.cast(count, arrays.result)
            violated = clean < state.read
            verdict = status.verdicts(violated | state.invalid, assured, arrays)
            satisfied = satisfied & ~(violated | state.invalid)
            properties[name] = Fields(verdict, satisfied, cum_cost, xp.where(violated, clean, -1), value)
        return BatchStatus(properties, state.invalid)

    def features(self, state: State) -> Array:
        arrays, xp, columns = self.arrays, self.arrays.xp, []
        with arrays.wide():
            for rule, numbers in enumerate(self._numbers):
                entries = [state.parts[..., place] for place in self._places[rule]]
                number = numbers(self.table, entries) * (state.read > 0)
                columns.append(number[..., None] == arrays.array(np.arange(numbers.size)))
            for budget, held in zip(self.program.budgets, state.budgets, strict=True):
                value = status.value_of(budget, self._aggregate(budget, held), state.read, arrays)
                columns.append(budget.share_left(value)[..., None])
            return xp.concat([arrays.cast(column, xp.float32) for column in columns], axis=-1)

    def checked(self, state: Any) -> State:
        """`state`, on this stepper's device."""
        if state.tag.shape[-1] != self.tag:
            raise UsageError("this state belongs to another spec")
        at_home = type(state.read) is type(self.table) and getattr(state.read, "device", None) == self.table.device
        return state if at_home else map_state(self.arrays.array, state)

    @functools.cached_property
    def _blank(self) -> State:
        return self.initial(())

    @functools.cached_property
    def _numbers(self) -> list[StateNumbers]:
        return [StateNumbers(rule, self.arrays) for rule in self.program.shown_rules]

    def _step_rules(self, state: State, labels: Array, last: Array) -> tuple[State, Array]:
        arrays, xp, rules = self.arrays, self.arrays.xp, len(self.program.rules)
        parts = self._advance(state.parts, labels)
        flags = self._flags(parts)
        invalid = state.invalid | state.ended  # a step after the last one
        if self.checks_feasibility:
            invalid, flags = invalid | xp.any(flags[..., rules:] & DEAD != 0, axis=-1), flags[..., :rules]
        broke = arrays.cast(status.is_violated(flags, self.negated), arrays.index) if self.negates else flags & DEAD
        if self.recovers:
            anew = self.restarts & (broke[..., self.owners] != 0)
            parts = xp.where(anew, arrays.look_up(self.table, (parts >> FLAG_BITS) + RESTART), parts)
        if last is not None:
            broke = broke | arrays.cast(status.is_unsatisfied(flags, self.negated) & last[..., None], arrays.index)
        broke = broke & (state.intact | self.recovering if self.recovers else state.intact)
        intact = state.intact & ~broke if self.recovers else state.intact - broke
        violations = state.violations + broke if self.recovers else ()
        ended = state.ended if last is None else state.ended | last
        return State(
            state.read + 1, ended, invalid, parts, intact, state.clean + intact, violations, state.tag, state.budgets
        ), broke

    def _advance(self, parts: Array, labels: Array) -> Array:
        arrays, results, part, stage = self.arrays, [], 0, 0
        # In floats, since not every device multiplies integer matrices.
        codes = arrays.cast(arrays.cast(labels, arrays.xp.float32) @ self.weights, arrays.index)
        for count, group in self.groups:
            entries = parts[..., part : part + len(group)]
            for _ in range(count):
                entries = arrays.look_up(self.table, (entries >> FLAG_BITS) + codes[..., stage : stage + len(group)])
                stage += len(group)
            results.append(entries)
            part += len(group)
        return arrays.xp.concat(results, axis=-1) if results[1:] else results[0] if results else parts

    def _flags(self, parts: Array) -> Array:
        """A column for each rule, and then any about feasibility. Bits above the flags mean nothing."""
        if self.one_part_a_rule:
            return parts
        arrays = self.arrays
        planes = (
            arrays.cast(arrays.cast(parts & bit, arrays.xp.float32) @ self.membership > 0, arrays.index) * bit
            for bit in (DEAD, OPEN, UNSATISFIED)
        )
        return functools.reduce(operator.or_, planes)[..., : len(self.program.rules) + self.checks_feasibility]

    def _charge(
        self, budget: BudgetProperty, old: BudgetState, amount: Array, cost: Array, read: Array, last: Array
    ) -> BudgetState:
        arrays, xp, accumulator = self.arrays, self.arrays.xp, budget.accumulator
        partial: Array = (
            () if isinstance(old.partial, tuple) else arrays.unpack(old.partial, self._partial_type(budget))
        )
        if accumulator.window:
            slot = ((read - 1) % accumulator.window)[..., None] == arrays.array(np.arange(accumulator.window))
            partial = arrays.pack(xp.where(slot, amount[..., None], partial))
        elif accumulator.discount:
            partial = arrays.pack(partial + cost * accumulator.discount ** arrays.cast(read - 1, xp.float64))
        new = BudgetState(arrays.pack(arrays.unpack(old.total, self._amount_type(budget)) + amount), partial, old.clean)
        intact = old.clean == read - 1
        if accumulator.final or last is not None:
            within = status.is_within(budget, self._aggregate(budget, new), read, arrays)
            intact = intact & (within if accumulator.final else within | ~last)
        return new._replace(clean=old.clean + arrays.cast(intact, arrays.index))

    def _aggregate(self, budget: BudgetProperty, held: BudgetState) -> Array:
        if isinstance(held.partial, tuple):
            return self.arrays.unpack(held.total, self._amount_type(budget))
        partial = self.arrays.unpack(held.partial, self._partial_type(budget))
        return self.arrays.xp.sum(partial, axis=-1) if budget.accumulator.window else partial

    def _amount_type(self, budget: BudgetProperty) -> Any:
        return self.arrays.xp.int64 if budget.exact else self.arrays.xp.float64

    def _partial_type(self, budget: BudgetProperty) -> Any:
        return self._amount_type(budget) if budget.accumulator.window else self.arrays.xp.float64
