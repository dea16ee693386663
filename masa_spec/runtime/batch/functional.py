"""Pure steps, for numpy, JAX and torch: a state and labels in, a new state and costs out.

Every array's leading axes are the batch, and may be none at all, as under `vmap`. Nothing branches on their values.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.arrays import NUMPY, Array, Arrays
from masa_spec.runtime.batch import dense_tables, inputs
from masa_spec.runtime.batch.dense_tables import (
    DEAD,
    FLAG_BITS,
    OPEN,
    OWING,
    RESTART,
    UNSATISFIED,
    DenseTables,
    is_violated,
)
from masa_spec.runtime.batch.pure_budgets import BudgetState, budget_groups
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.compact import BudgetView, CompactFeatures, Snapshot
from masa_spec.runtime.gates.pure import PureGates
from masa_spec.runtime.predicates.array_reader import Position, in_row
from masa_spec.runtime.predicates.fetching import is_outside
from masa_spec.runtime.predicates.recalling import SideBySide
from masa_spec.runtime.status import BatchStatus, status_arrays
from masa_spec.util.threads import cached_property


class State(NamedTuple):
    """Treat it as opaque. It holds only arrays, so JAX takes it as a pytree."""

    read: Array  # how many positions
    ended: Array
    invalid: Array
    components: Array  # a table entry for each component
    intact: Array  # for each rule, 1 until its first violation
    clean: Array  # for each rule, the positions before its first violation
    repeats: Array  # for each rule, its violations after the first
    tag: Array  # empty, with a shape that tells one spec from another
    budgets: tuple[BudgetState, ...]  # one for each group
    gates: tuple[tuple[Array, ...], ...]  # each one's memory
    previous: tuple[Array, ...]  # what `prev` reads. An array's shape is known once a position has been observed


def map_state(function: Callable[..., Array], *states: Any) -> Any:
    """`function` on the corresponding arrays of `states`."""
    first = states[0]
    if not isinstance(first, tuple):
        return function(*states)
    items = [map_state(function, *group) for group in zip(*states, strict=True)]
    return tuple(items) if type(first) is tuple else type(first)(*items)


class FunctionalEngine:
    """The tables as arrays of one library, on one device."""

    def __init__(self, tables: DenseTables, arrays: Arrays) -> None:
        self.tables, self.program, self.arrays, xp = tables, tables.program, arrays, arrays.xp
        program, rules = self.program, len(tables.program.all_rules)
        # Components with equally many stages are stepped together.
        self.components = sorted(tables.components, key=lambda component: len(component.stages))
        self.groups = [(count, list(group)) for count, group in groupby(self.components, lambda own: len(own.stages))]
        stages = [component.stages[i] for count, group in self.groups for i in range(count) for component in group]
        weights = np.zeros((len(program.vocabulary.alphabet.labels) + len(program.network.column), len(stages)))
        for i, columns in enumerate(stages):
            weights[columns, i] = 1 << np.arange(len(columns))
        owners = np.array([component.rule for component in self.components], dtype=int)
        self._places: list[list[int]] = [[] for _ in range(rules + 1)]  # of each rule's components, in the rule's order
        for place in sorted(range(len(owners)), key=lambda place: self.components[place].start):
            self._places[owners[place]].append(place)
        self.one_component_a_rule = list(owners[:rules]) == list(range(rules)) and (owners[rules:] == rules).all()
        self.checks_feasibility = rules in owners
        self.recovers, self.negates = tables.recovering.any(), tables.negated.any()
        self.table = arrays.constant(tables.table, arrays.index)
        self.weights = arrays.constant(weights, xp.float32)
        self.membership = arrays.constant(owners[:, None] == np.arange(rules + 1), xp.float32)
        self.owners = arrays.constant(np.minimum(owners, rules - 1))
        self.restarts = arrays.constant(np.append(tables.recovering, False)[owners])
        self.recovering, self.negated = arrays.constant(tables.recovering), arrays.constant(tables.negated)
        self.tag = tuple(1 + half for half in divmod(program.fingerprint % (1 << 30), 1 << 15))
        predicates = program.vocabulary.predicates
        self._slots = predicates.for_arrays(arrays).slots if predicates.has_prev else []
        self._gates = PureGates(program.network, arrays)
        self._budget_groups = budget_groups(program.budgets, arrays)
        grouped = [*program.rules, *(budget for group in self._budget_groups for budget in group.budgets)]
        column = {prop.name: i for i, prop in enumerate(grouped)}
        order = [column[name] for name in program.names]
        self._cost_order = None if order == sorted(order) else arrays.constant(np.array(order), arrays.index)

    def initial(self, shape: tuple[int, ...]) -> State:
        arrays, xp, rules = self.arrays, self.arrays.xp, len(self.program.all_rules)

        def filled(value: Any, dtype: Any, *axes: int) -> Array:
            return arrays.array(np.broadcast_to(value, shape + axes).copy(), dtype)

        with arrays.wide():
            return State(
                filled(0, arrays.index),
                filled(False, xp.bool),
                filled(False, xp.bool),
                filled([component.start for component in self.components], arrays.index, len(self.components)),
                filled(1, arrays.index, rules),
                filled(0, arrays.index, rules),
                filled(0, arrays.index, rules),
                filled(False, xp.bool, 0, *self.tag),  # the 0 first, or JAX walks through every empty row
                tuple(group.initial(filled, math.prod(shape)) for group in self._budget_groups),
                self._gates.blank(functools.partial(filled, 0, arrays.index)),
                tuple(arrays.pack(filled(0, xp.float64, *[1, 1, 1] * (slot % 2))) for slot in self._slots),
            )

    def reset(self, state: State, mask: Any) -> State:
        return self.chosen(mask, self._blank if self.arrays is NUMPY else self.initial(()), state)

    def chosen(self, mask: Any, new: Any, old: Any) -> Any:
        """`new` in the marked rows, and `old` in the others."""
        rows = old.read.shape if isinstance(old, State) else old.shape[:-1]
        mask = inputs.truths("the mask", mask, rows, self.arrays)
        return map_state(lambda a, b: self.arrays.xp.where(mask[(..., *[None] * (b.ndim - mask.ndim))], a, b), new, old)

    def only(self, rows: Any, new: State, costs: Array, old: State) -> tuple[State, Array]:
        """The result of a step in the marked rows. The others have read nothing, and cost nothing."""
        return self.chosen(rows, new, old), self.chosen(rows, costs, self.arrays.xp.zeros_like(costs))

    def step(
        self, state: State, labels: Any, last: Any, signals: Any, terminated: Any, active: Any
    ) -> tuple[State, Array]:
        arrays, vocabulary, shape = self.arrays, self.program.vocabulary, state.read.shape
        if type(labels) is not np.ndarray and isinstance(labels, Mapping):
            labels = inputs.stacked_labels(vocabulary, labels, shape, arrays)
        labels = inputs.truths("labels", labels, (*shape, len(vocabulary.module.labels)), arrays)
        if (supplied := inputs.with_declared_signals(self.program, labels, signals, arrays)) is not None:
            return self.observe(state, Position(labels, terminated=terminated, truncated=last, labels=supplied), active)
        last, terminated = self._marks("last", last, shape), self._marks("terminated", terminated, shape)
        if vocabulary.declared_signals and signals is not None:
            with arrays.wide():
                given = inputs.signal_columns(self.program, signals, shape, arrays)
            for wrong in inputs.contradicted(vocabulary, labels, given, state.read, arrays).values():
                state = state._replace(invalid=state.invalid | wrong)
        return self._read(state, inputs.with_hidden(vocabulary, labels, arrays), signals, last, terminated)

    def observe(self, state: State, position: Position, active: Any) -> tuple[State, Array]:
        arrays, vocabulary, shape = self.arrays, self.program.vocabulary, state.read.shape
        if len(shape) != 1:
            raise UsageError("observe takes a batch, whose first axis is the episodes: call it outside `vmap`")
        terminated = self._marks("terminated", position.terminated, shape)
        truncated = self._marks("truncated", position.truncated, shape)
        active = None if active is None else inputs.truths("where", active, shape, arrays)
        supplied = inputs.supplied_columns(vocabulary, position.labels, shape, arrays)
        position = position._replace(
            labels=supplied,
            terminated=False if terminated is None else terminated,
            truncated=False if truncated is None else truncated,
        )
        with arrays.wide():
            before = (arrays.unpack(array, arrays.xp.float64) for array in state.previous)
            recall = SideBySide(arrays, dict(zip(self._slots, before, strict=True)))
            reader = vocabulary.predicates.for_arrays(arrays)
            columns, signals = reader.read(position, shape[0], state.read == 0, active, in_row, recall, True)
            state = state._replace(previous=tuple(arrays.pack(recall.latest[slot]) for slot in self._slots))
            columns |= supplied
            labels = inputs.stacked([columns[name] for name in vocabulary.alphabet.labels], shape, arrays)
        needed = {name: signals[name] for name in self.program.signals_read}
        return self._read(state, labels, needed or None, truncated, terminated)

    def _marks(self, what: str, marks: Any, shape: tuple[int, ...]) -> Array | None:
        if marks is None or marks is False:
            return None
        if isinstance(marks, bool | np.bool_):
            return self.arrays.xp.broadcast_to(self.arrays.array(marks), shape)
        return inputs.truths(what, marks, shape, self.arrays)

    def _read(self, state: State, labels: Array, signals: Any, last: Array, terminated: Array) -> tuple[State, Array]:
        arrays, program, shape = self.arrays, self.program, state.read.shape
        if terminated is not None:
            last = terminated if last is None else last | terminated
        gates = state.gates
        if gates:
            gates, labels = self._gates.step(gates, labels)
        components, broke, invalid = self._step_rules(state, labels, last, terminated)
        budgets, budget_costs = state.budgets, None
        if program.budgets or signals is not None:
            with arrays.wide():
                signals = inputs.signal_columns(program, signals, shape, arrays)
                budgets, budget_costs, invalid = self._step_budgets(state, labels, signals, broke, last, invalid)
        first, repeats = broke, state.repeats
        if may_be_invalid := arrays is not NUMPY or np.count_nonzero(invalid):  # numpy can look, and save a fifth
            broke = broke | arrays.cast(invalid[..., None], arrays.index)
        if may_be_invalid or self.recovers:
            first = broke & state.intact
            repeats = repeats + (broke - first)
        intact = state.intact - first
        counts = intact, state.clean + intact, repeats
        ended = state.ended if last is None else state.ended | last
        costs = arrays.cast(broke[..., : len(program.rules)], arrays.result)
        if budget_costs:
            costs = arrays.xp.concat([costs, *budget_costs], axis=-1)
            costs = costs if self._cost_order is None else costs[..., self._cost_order]
        memories = budgets, gates, state.previous
        return State(state.read + 1, ended, invalid, components, *counts, state.tag, *memories), costs

    def status(self, state: State) -> BatchStatus:
        arrays, program, flags, found = self.arrays, self.program, self._flags(state.components), {}

        def violated_at(clean: Array) -> Array:
            return arrays.xp.where(clean < state.read, clean, arrays.xp.where(state.invalid, state.read - 1, -1))

        for i, rule in enumerate(program.rules):
            negated, count = rule.definition.negated, 1 - state.intact[..., i] + state.repeats[..., i]
            cum_cost = arrays.cast(count, arrays.result)
            assured = state.ended | is_violated(flags[..., i], not negated)
            satisfied = ~dense_tables.is_unsatisfied(flags[..., i], negated)
            found[rule.name] = status_arrays(arrays, violated_at(state.clean[..., i]), assured, satisfied, cum_cost)
        for budget, held in self._held(state):
            with arrays.wide():
                accumulator, aggregate = budget.accumulator, self._aggregate(budget, held, state.read)
                satisfied = accumulator.within_arrays(arrays, aggregate, state.read)
                cum_cost = arrays.cast(arrays.divide(held.total, float(accumulator.scale)), arrays.result)
                value = arrays.cast(accumulator.value_arrays(arrays, aggregate, state.read), arrays.result)
            if budget.is_chance:
                cum_cost = arrays.cast(violated_at(held.clean) >= 0, arrays.result)
            found[budget.name] = status_arrays(arrays, violated_at(held.clean), state.ended, satisfied, cum_cost, value)
        return BatchStatus({name: found[name] for name in program.names}, state.invalid)

    def features(self, state: State) -> Array:
        arrays, xp, columns = self.arrays, self.arrays.xp, []
        with arrays.wide():
            for rule, numbers in enumerate(self._numbers):
                entries = [state.components[..., place] for place in self._places[rule]]
                number = numbers(self.table, entries) * (state.read > 0)
                columns.append(number[..., None] == arrays.array(np.arange(numbers.size)))
            for budget, held in self._held(state):
                columns.append(budget.share_left(self._value(budget, held, state.read))[..., None])
            return xp.concat([arrays.cast(column, xp.float32) for column in columns], axis=-1)

    def compact_features(self, state: State) -> Array:
        arrays, budgets = self.arrays, []
        with arrays.wide():
            indices = arrays.look_up(self.table, (state.components >> FLAG_BITS) + dense_tables.INDEX)
            states = [indices[..., place] for places in self._places[: len(self.program.rules)] for place in places]
            for budget, held in self._held(state):
                aggregate, memory = budget.aggregate, held.memory
                latest = aggregate.latest_arrays(arrays, memory, state.read - 1) if aggregate.recalled else None
                budgets.append(BudgetView(self._value(budget, held, state.read), held.clean < state.read, latest))
            return self._compact.of_batch(Snapshot(state.read, states, self._gates.unpacked(state.gates), budgets))

    def checked(self, state: Any) -> State:
        """`state`, on this engine's device."""
        if state.tag.shape[-2:] != self.tag:
            raise UsageError("this state belongs to another spec")
        at_home = type(state.read) is type(self.table) and getattr(state.read, "device", None) == self.table.device
        return state if at_home else map_state(self.arrays.array, state)

    @cached_property
    def _blank(self) -> State:
        return self.initial(())

    @cached_property
    def _compact(self) -> CompactFeatures:
        return CompactFeatures(self.program, self.arrays)

    @cached_property
    def _numbers(self) -> list[dense_tables.StateNumbers]:
        return [dense_tables.StateNumbers(rule, self.arrays) for rule in self.program.rules]

    def _step_rules(self, state: State, labels: Array, last: Array, terminated: Array) -> tuple[Array, Array, Array]:
        """The components' new entries, where each rule costs 1, and the rows that are invalid."""
        arrays, xp, rules = self.arrays, self.arrays.xp, len(self.program.all_rules)
        components = self._advance(state.components, labels)
        flags = self._flags(components)
        invalid = state.invalid | state.ended  # a step after the last one
        if self.checks_feasibility:
            invalid, flags = invalid | xp.any(flags[..., rules:] & DEAD != 0, axis=-1), flags[..., :rules]
        broke = arrays.cast(is_violated(flags, self.negated), arrays.index) if self.negates else flags & DEAD
        if self.recovers:
            anew = self.restarts & (broke[..., self.owners] != 0)
            components = xp.where(anew, arrays.look_up(self.table, (components >> FLAG_BITS) + RESTART), components)
        if last is not None:
            broke = broke | arrays.cast(
                dense_tables.is_unsatisfied(flags, self.negated) & last[..., None], arrays.index
            )
        if terminated is not None and self.program.has_deadlines:
            broke = broke | arrays.cast(dense_tables.is_owing(flags) & terminated[..., None], arrays.index)
        return components, broke & (state.intact | self.recovering if self.recovers else state.intact), invalid

    def _step_budgets(
        self, state: State, labels: Array, signals: Mapping[str, Array], broke: Array, last: Array, invalid: Array
    ) -> tuple[tuple[BudgetState, ...], list[Array], Array]:
        """Their new states, their costs, and the rows that are now invalid."""
        program = self.program
        broken = {name: broke[..., program.index[name]] != 0 for name in program.budgeted}
        charges = []
        for group, old in zip(self._budget_groups, state.budgets, strict=True):
            amounts = group.amounts(labels, broken, signals)
            charges.append((group, old, group.charged(old, amounts, state.read, last), amounts))
            invalid = group.with_nans(invalid, amounts)
        for name, values in signals.items():
            if name in program.module.ranges:
                invalid = invalid | is_outside(program.module, name, values, state.read)
        if self.tables.most_positions < 1 << 31:
            invalid = invalid | (state.read >= self.tables.most_positions)
        costs = [group.costs(old, new, amounts, state.read, invalid) for group, old, new, amounts in charges]
        return tuple([new for _, _, new, _ in charges]), costs, invalid

    def _advance(self, components: Array, labels: Array) -> Array:
        arrays, results, component, stage = self.arrays, [], 0, 0
        # In floats, since not every device multiplies integer matrices.
        codes = arrays.cast(arrays.cast(labels, arrays.xp.float32) @ self.weights, arrays.index)
        if codes.shape == components.shape:  # one stage each, as is usual
            return arrays.look_up(self.table, (components >> FLAG_BITS) + codes)
        for count, group in self.groups:
            entries = components[..., component : component + len(group)]
            for _ in range(count):
                entries = arrays.look_up(self.table, (entries >> FLAG_BITS) + codes[..., stage : stage + len(group)])
                stage += len(group)
            results.append(entries)
            component += len(group)
        return arrays.xp.concat(results, axis=-1) if results[1:] else results[0]

    def _flags(self, components: Array) -> Array:
        """A column for each rule, and then any about feasibility. Bits above the flags mean nothing."""
        if self.one_component_a_rule:
            return components
        arrays = self.arrays
        planes = (
            arrays.cast(arrays.cast(components & bit, arrays.xp.float32) @ self.membership > 0, arrays.index) * bit
            for bit in (DEAD, OPEN, UNSATISFIED, OWING)[: 3 + self.program.has_deadlines]
        )
        return functools.reduce(operator.or_, planes)[..., : len(self.program.all_rules) + self.checks_feasibility]

    def _held(self, state: State) -> list[tuple[BudgetProperty, BudgetState]]:
        """Each budget with its own state, unpacked."""
        found: dict[str, BudgetState] = {}
        with self.arrays.wide():
            for group, held in zip(self._budget_groups, state.budgets, strict=True):
                found |= zip([budget.name for budget in group.budgets], group.members(held), strict=True)
        return [(budget, found[budget.name]) for budget in self.program.budgets]

    def _value(self, budget: BudgetProperty, held: BudgetState, read: Array) -> Array:
        return budget.accumulator.value_arrays(self.arrays, self._aggregate(budget, held, read), read)

    def _aggregate(self, budget: BudgetProperty, held: BudgetState, read: Array) -> Array:
        return budget.aggregate.read_arrays(self.arrays, held.memory, held.total, read + (read == 0))
