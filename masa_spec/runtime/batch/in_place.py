"""Episodes that advance in place, through the compiled loops."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.arrays import NUMPY, Array
from masa_spec.runtime.batch import kernels
from masa_spec.runtime.batch.dense_tables import (
    FLAG_BITS,
    INDEX,
    DenseTables,
    StateNumbers,
    is_unsatisfied,
    is_violated,
)
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.compact import BudgetView, Snapshot
from masa_spec.runtime.gates.loops import InPlaceGates
from masa_spec.runtime.predicates.array_reader import Columns, Where
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.status import BatchStatus, StatusArrays, status_arrays
from masa_spec.util.threads import cached_property

_NO_MARKS = np.zeros((0, 0), bool)


class KernelArguments:
    """The tables in the form that the kernels take. `row[name]` is a property's row in a batch's arrays."""

    def __init__(self, tables: DenseTables) -> None:
        self.tables, self.program = tables, tables.program
        program, stages = self.program, [stage for part in tables.components for stage in part.stages]
        self.columns = np.zeros((len(stages), 1 + max(map(len, stages), default=0)), np.int64)
        for row, stage in zip(self.columns, stages, strict=True):
            row[: 1 + len(stage)] = len(stage), *stage
        ends = np.cumsum([len(part.stages) for part in tables.components], dtype=np.int64)
        components = [(end - len(c.stages), end, c.start) for c, end in zip(tables.components, ends, strict=True)]
        self.components = np.array(components, np.int64).reshape(-1, 3)
        self.counted = list(program.budgeted)
        marks = [self.counted.index(rule.name) if rule.name in self.counted else -1 for rule in program.all_rules]
        bounds = np.searchsorted([part.rule for part in tables.components], range(len(program.all_rules) + 2))
        owing = [rule.has_deadlines for rule in program.all_rules]
        columns = bounds[:-1], bounds[1:], [*tables.recovering, 0], [*tables.negated, 0], [*marks, -1], [*owing, 0]
        self.rules = np.array(columns, np.int64).T[: len(program.all_rules) + bool(bounds[-1] > bounds[-2])].copy()
        self.row = program.index | {budget.name: len(self.rules) + i for i, budget in enumerate(program.budgets)}
        self.gates = InPlaceGates(program.network)
        self.amounts = [_amounts(budget) for budget in program.budgets]
        self.readers = [kernels.budget_reader(budget.aggregate.kernel()) for budget in program.budgets]
        self.settings = [_settings(budget) for budget in program.budgets]

    @cached_property
    def numbering(self) -> tuple[np.ndarray, dict[int, StateNumbers]]:
        """The state's number at each place in the table, for all rules of one component; and the other rules' own."""
        by_entry, joined = np.zeros(len(self.tables.table), np.int32), {}
        for index, rule in enumerate(self.program.rules):
            if len(rule.components) > 1:
                joined[index] = StateNumbers(rule, NUMPY)
            else:
                by_entry[self.tables.components[self.rules[index, 0]].rows] = [*rule.minimal.of_product, 0]
        return by_entry, joined

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelArguments, (self.tables,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "KernelArguments":
        return self


def _amounts(budget: BudgetProperty) -> Callable[..., np.ndarray]:
    amounts = budget.amounts(NUMPY)
    return amounts if budget.exact else np.errstate(all="ignore")(amounts)


def _settings(budget: BudgetProperty) -> tuple[Any, ...]:
    accumulator, aggregate = budget.accumulator, budget.aggregate
    numbers = accumulator.bounded_limit, float(accumulator.scale), aggregate.parameter or 0
    return *numbers, aggregate.averaged, accumulator.strict, accumulator.monotone, accumulator.enforced


class InPlaceBatch:
    """`size` episodes. Arrays have a row for each property, as `args.row` says, and a column for each episode.

    If episodes are `consecutive`, each is read to its end before the next begins, and they share the room for windows.
    Label sets need not be `checked` for feasibility if there are no assumptions and the spec's own code defined them.
    """

    def __init__(self, args: KernelArguments, size: int, consecutive: bool = False, checked: bool = True) -> None:
        self.args, self.size, self.row, budgets = args, size, args.row, args.program.budgets
        rows = len(args.rules) + len(budgets)
        self._rules = args.rules if checked else args.rules[: len(args.program.all_rules)]
        self.read, self.ended = np.zeros(size, np.int64), np.zeros(size, bool)
        self.entries = np.repeat(args.components[:, 2:], size, axis=1).astype(np.int32)
        self._found = np.zeros((len(args.rules), len(kernels.FINDINGS), size), np.int32)
        self.violated_at, self.cum_costs = np.full((rows, size), -1), np.zeros((rows, size))
        self.totals = [np.zeros(size, np.int64 if budget.exact else np.float64) for budget in budgets]
        self.aggregates = [np.zeros(size, type(settings[0])) for settings in args.settings]
        self.peaks = [np.zeros_like(aggregate) for aggregate in self.aggregates]  # the greatest that each has been
        # The aggregates' memories. They grow with the longest episode, so a long window costs only what is used of it.
        self.cells = [np.zeros((0, 1 if consecutive else size), aggregate.dtype) for aggregate in self.aggregates]
        self.gates = args.gates.blank(1 if consecutive else size)
        self._room_for_steps = 0  # how many more single steps they surely have room for

    @property
    def flags(self) -> np.ndarray:
        return self._found[:, kernels.FLAGS]

    def advance(
        self,
        labels: Array,
        signals: Columns,
        spans: Array | None,
        fresh: Array,
        last: Array,
        terminated: Array,
        where: Where,
    ) -> np.ndarray:
        """Each episode reads its span of the rows of `labels`. Gives the costs of each one's latest position."""
        args, program = self.args, self.args.program
        broken, costs = self.advance_rules(labels, spans, fresh, last, terminated)
        if len(self._rules) > len(program.all_rules):
            self.check_feasible(labels, spans, where)
        if args.tables.most_positions < 1 << 40 and self.read.max(initial=0) > args.tables.most_positions:
            raise UsageError(f"past {args.tables.most_positions:,} positions, a budget's exact total would overflow")
        self._room_for_steps = self._room_for_steps - 1 if spans is None else -1
        if self._room_for_steps < 0 and program.budgets:
            self._make_room()
        marks = dict(zip(args.counted, broken, strict=True)) if args.counted else {}
        for i, budget in enumerate(program.budgets):
            amounts, r = args.amounts[i](labels, marks, signals), len(args.rules) + i
            was_violated = (self.violated_at[r] >= 0) & ~fresh if budget.is_chance else None
            row = args.readers[i](
                amounts if amounts.flags.carray else amounts.copy(),
                spans, fresh, last, self.read, *args.settings[i],
                self.totals[i], self.aggregates[i], self.peaks[i], self.cells[i],
                self.violated_at[r], self.cum_costs[r], costs[r],
            )  # fmt: skip
            if row >= 0:
                raise LabelError(f"the cost of budget `{budget.name}` meets a NaN{where(row)}")
            if was_violated is not None:
                self.cum_costs[r] = self.violated_at[r] >= 0
                costs[r] = self.cum_costs[r] * (~was_violated & (self.violated_at[r] == self.read - 1))
        return costs

    def check_feasible(self, labels: Array, spans: Array | None, where: Where) -> None:
        """After `advance_rules`."""
        program = self.args.program
        feasibility = len(program.all_rules)  # its row
        if len(self._rules) > feasibility and self.violated_at[feasibility].max(initial=-1) >= 0:
            episode = np.argmax(self.violated_at[feasibility] >= 0)
            end = episode + 1 if spans is None else spans[1, episode]
            row = end - (self.read[episode] - self.violated_at[feasibility, episode])
            letter = sum(1 << int(column) for column in np.flatnonzero(labels[row]))
            raise LabelError(program.vocabulary.infeasibility(letter) + where(row))

    def advance_rules(
        self, labels: Array, spans: Array | None, fresh: Array, last: Array, terminated: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gives the rows at which each rule that a budget counts is violated, and the rules' part of the costs."""
        args, costs = self.args, np.empty(self.cum_costs.shape)
        broken = np.zeros((len(args.counted), len(labels)), bool) if args.counted else _NO_MARKS
        wide = args.gates.advance(self.gates, labels, spans, self.read * ~fresh) if self.gates else labels
        kernels.read_rules(
            wide, spans, fresh, last, terminated, args.tables.table, self._rules, args.components, args.columns,
            self.read, self.entries, self._found, self.violated_at, self.cum_costs, costs, broken,
        )  # fmt: skip
        self.ended = last
        return broken, costs

    def saved(self) -> list[np.ndarray]:
        """What `restore` needs to take back the next `advance`."""
        return [array.copy() for array in (*self._state(), *self.cells, *self.gates)]

    def restore(self, saved: list[np.ndarray]) -> None:
        for array, old in zip((*self._state(), *self.cells, *self.gates), saved, strict=True):
            array[: len(old)] = old

    def _make_room(self) -> None:
        longest = int(self.read.max(initial=0))
        positions = max(64, 1 << longest.bit_length())
        for i, (budget, cells) in enumerate(zip(self.args.program.budgets, self.cells, strict=True)):
            if (count := budget.aggregate.count_cells(positions)) > len(cells):
                with budget.needing_memory(cells.shape[1]):
                    self.cells[i] = np.zeros((count, cells.shape[1]), cells.dtype)
                self.cells[i][: len(cells)] = cells
        self._room_for_steps = positions - longest

    def sliced(self, episodes: slice) -> "InPlaceBatch":
        """A copy of some `consecutive` episodes, for `continue_from` or for reading their fields."""
        part = InPlaceBatch(self.args, len(self.read[episodes]), consecutive=True)
        for mine, theirs in zip(part._state(), self._state(), strict=True):
            mine[...] = theirs[..., episodes]
        part.cells, part.gates, part.ended = self.cells, self.gates, self.ended[episodes]
        return part

    def continue_from(self, other: "InPlaceBatch") -> None:
        """Makes the first episode here the one episode of `other`."""
        for mine, theirs in zip(self._state(), other._state(), strict=True):
            mine[..., :1] = theirs
        self.cells, self.gates = other.cells, other.gates

    def _state(self) -> list[np.ndarray]:
        of_budgets = *self.totals, *self.aggregates, *self.peaks
        return [self.read, self.entries, self.flags, self.violated_at, self.cum_costs, *of_budgets]

    def __getitem__(self, name: str) -> StatusArrays:
        """A snapshot of a property's status."""
        prop, row, value = self.args.program[name], self.args.row[name], None
        if isinstance(prop, BudgetProperty):
            aggregate, assured = self.aggregates[self.args.program.index[name]], self.ended
            satisfied, value = prop.accumulator.within_arrays(NUMPY, aggregate, self.read), self.value(prop)
        else:
            satisfied = ~is_unsatisfied(self.flags[row], self.args.tables.negated[row])
            assured = self.ended | self.assured(name)
        violated_at, cum_cost = self.violated_at[row].copy(), self.cum_costs[row].copy()
        return status_arrays(NUMPY, violated_at, assured, satisfied, cum_cost, value)

    def failing_if_ended(self, rows: np.ndarray) -> list[str]:
        """The properties that ending any of the marked episodes here would violate."""
        running = rows & ~self.ended & (self.read > 1)
        fields = {name: self[name] for name in self.args.program.names} if running.any() else {}
        return [name for name, own in fields.items() if (running & ~own.satisfied & (own.violated_at < 0)).any()]

    def assured(self, rule: str) -> np.ndarray:
        """Where a rule is satisfied for good before the end."""
        row = self.args.row[rule]
        return is_violated(self.flags[row], not self.args.tables.negated[row]) & (self.read > 0)

    def has_won(self, task: str) -> np.ndarray:
        return self.assured(task) | (self.ended & (self.violated_at[self.row[task]] < 0))

    def violated_for_good(self, name: str) -> np.ndarray:
        """Where a property is violated other than by being settled at the end."""
        prop, row = self.args.program[name], self.args.row[name]
        if isinstance(prop, BudgetProperty):
            return (self.violated_at[row] >= 0) & prop.accumulator.monotone
        if isinstance(prop, RuleProperty) and prop.recovers:
            return self.violated_at[row] >= 0
        return is_violated(self.flags[row], self.args.tables.negated[row])

    def value(self, budget: BudgetProperty) -> np.ndarray:
        return budget.accumulator.value_arrays(NUMPY, self.aggregates[self.args.program.index[budget.name]], self.read)

    def margin(self, budget: BudgetProperty) -> np.ndarray:
        """A budget's robustness."""
        values = (self.peaks if budget.aggregate.is_peak else self.aggregates)[self.args.program.index[budget.name]]
        return budget.limit - budget.accumulator.value_arrays(NUMPY, values, self.read)

    def total_value(self, budget: BudgetProperty) -> Fraction | float:
        """The sum of a budget's values over the episodes, exactly where they are exact."""
        aggregates = self.aggregates[self.args.program.index[budget.name]]
        if not budget.aggregate.whole:
            return float(self.value(budget).sum())
        divisors = self.read if budget.aggregate.averaged else np.ones_like(self.read)
        sums = ((sum(aggregates[divisors == divisor].tolist()), divisor) for divisor in np.unique(divisors).tolist())
        return sum((Fraction(total, divisor * budget.aggregate.scale) for total, divisor in sums), Fraction(0))

    def status(self) -> BatchStatus:
        return BatchStatus({name: self[name] for name in self.args.program.names}, np.zeros(len(self.read), bool))

    def states(self) -> np.ndarray:
        """The state numbers, with a column for each rule that is shown."""
        args, (by_entry, joined) = self.args, self.args.numbering
        states = by_entry[self.entries[args.rules[: len(args.program.rules), 0]] >> FLAG_BITS]
        for rule, numbers in joined.items():
            states[rule] = numbers(args.tables.table, list(self.entries[slice(*args.rules[rule, :2])]))
        return states.T

    def snapshot(self) -> Snapshot:
        args, program, budgets = self.args, self.args.program, []
        shown = sum(len(rule.components) for rule in program.rules)
        states = args.tables.table[(self.entries[:shown] >> FLAG_BITS) + INDEX]
        for budget, cells in zip(program.budgets, self.cells, strict=True):
            latest = budget.aggregate.latest_in_cells(cells, self.read - 1) if budget.aggregate.recalled else None
            budgets.append(BudgetView(self.value(budget), self.violated_at[self.row[budget.name]] >= 0, latest))
        return Snapshot(self.read, list(states), args.gates.unpacked(self.gates, self.read), budgets)
