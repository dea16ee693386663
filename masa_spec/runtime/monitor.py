"""Runs a spec over one episode at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.accumulators import Tally
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Program
from masa_spec.runtime.readings import is_outside, out_of_range
from masa_spec.runtime.status import BudgetStatus, RuleStatus
from masa_spec.runtime.table import Move, PlaceKey, Table
from masa_spec.runtime.vocabulary import Labels
from masa_spec.wording import printable, shorten

Signals = Mapping[str, float]


class Monitor:
    """Made by `Spec.monitor()`. `monitor[name]` is a property's status after the latest position.

    `position` is the latest position, -1 before the first, and `violated` is whether any property is `VIOLATED`.
    """

    __slots__ = ("_table", "_violations", "move", "position", "tallies", "violated", "violated_at")

    def __init__(self, table: Table) -> None:
        self._table = table
        self.reset()

    @property
    def program(self) -> Program:
        return self._table.program

    def reset(self) -> None:
        """Starts a new episode."""
        self.move, self.position, self.violated = self._table.start, -1, False
        self.tallies = [Tally(budget.accumulator) for budget in self._table.program.budgets]
        self.violated_at: dict[str, int] = {}
        self._violations: dict[str, int] = {}

    def step(self, labels: Labels, last: bool = False, signals: Signals | None = None) -> float:
        """Reads one position and returns its cost. A `LabelError` leaves the monitor as it was."""
        if type(labels) is set or type(labels) is frozenset:
            labels = frozenset(labels)
        else:
            labels = self._table.program.vocabulary.label_set(labels)
        if signals is not None or self._table.program.signals:
            signals = self._checked(signals)
        move = self.advance(labels, signals)
        return self.finish().cost if last else move.cost

    def advance(self, labels: frozenset[str], signals: Signals | None) -> Move:
        """`step` for callers that hold a frozenset and sound signals."""
        move = self.look_up(labels)
        if not move.quiet:
            return self.take(move, signals)
        self.position += 1
        self.move = move
        return move

    def look_up(self, labels: frozenset[str]) -> Move:
        """The move that `labels` would make."""
        return self.move.successors.get(labels) or self._table.fill(self.move, labels)

    def take(self, move: Move, signals: Signals | None) -> Move:
        """Makes a move that has costs or verdicts to record."""
        if signals is not None and self._table.program.signals:
            move = self._with_signals(move, signals)
        self.position += 1
        self.move = move
        for index, amount in move.charges:
            if self.tallies[index].charge(amount, self.position):
                self._violate(self._table.program.budgets[index].name)
        if move.broken:
            for name in move.costs.keys() & move.broken:
                self._violations[name] = self._violations.get(name, 0) + 1
                self._violate(name)
        return move

    def finish(self) -> Move:
        """Makes the latest position the last, which settles whatever is still pending."""
        program, violated_at, failed = self._table.program, self.violated_at, {}
        for rule, place in zip(program.shown_rules, self.move.places, strict=False):
            if not place.satisfied and rule.name not in violated_at:
                failed[rule.name] = self._violations[rule.name] = 1
                self._violate(rule.name)
        for budget, tally in zip(program.budgets, self.tallies, strict=True):
            if not tally.within(self.position):
                self._violate(budget.name)
        self.move = self._table.amended(self.move, dict.fromkeys(failed, 1.0), ended=True)
        return self.move

    def failing_if_ended(self) -> list[str]:
        """The properties that ending a running episode here would violate. None before its first step."""
        if self.position < 1 or self.move.ended:
            return []
        ending = self.copy()
        ending.finish()
        return [name for name in ending.violated_at if name not in self.violated_at]

    def cum_cost(self, name: str) -> float:
        if name in self._violations or not isinstance(self._table.program[name], BudgetProperty):
            return float(self._violations.get(name, 0))
        tally = self.tallies[self._table.program.index[name]]
        return tally.total / tally.accumulator.scale

    def __getitem__(self, name: str) -> Any:
        prop, move = self._table.program[name], self.move
        index, violated_at = self._table.program.index[name], self.violated_at.get(name)
        if isinstance(prop, BudgetProperty):
            verdict, satisfied = Verdict.PENDING, self.position < 0 or self.tallies[index].within(self.position)
        else:
            verdict, satisfied = move.places[index].verdict, move.places[index].satisfied
        if violated_at is not None or move.ended:
            satisfied = violated_at is None
            verdict = Verdict.SATISFIED if satisfied else Verdict.VIOLATED
        fields = verdict, satisfied, move.costs[name], self.cum_cost(name), violated_at
        if isinstance(prop, BudgetProperty):
            return BudgetStatus(*fields, self.tallies[index].value(self.position))
        return RuleStatus(*fields, prop, move.places[index].states if self.position >= 0 else None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.program.names)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{name}={self[name].verdict.name}" for name in self)
        return printable(f"<Monitor at position {self.position}: {verdicts}>")

    def copy(self) -> "Monitor":
        """An independent monitor at the same point of the episode."""
        twin = Monitor.__new__(Monitor)
        twin._table, twin.move, twin.position, twin.violated = self._table, self.move, self.position, self.violated
        twin.tallies = [tally.copy() for tally in self.tallies]
        twin.violated_at, twin._violations = self.violated_at.copy(), self._violations.copy()
        return twin

    __copy__ = copy

    def with_rules_at(self, keys: Sequence[PlaceKey]) -> "Monitor":
        """A copy whose shown rules are at other places."""
        twin, program = self.copy(), self._table.program
        twin.move = self._table.resting_at([*keys, *(place.key for place in self.move.places[len(keys) :])])
        twin.violated_at = {b.name: self.violated_at[b.name] for b in program.budgets if b.name in self.violated_at}
        for place in twin.move.places[: len(keys)]:
            if place.verdict is Verdict.VIOLATED and not place.rule.definition.recovering:
                twin.violated_at[place.rule.name] = self.position
        twin.violated = bool(twin.violated_at)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Monitor":
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"move": self._table.describe(self.move)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self.move = self._table.restore(state["move"])

    def _violate(self, name: str) -> None:
        self.violated_at.setdefault(name, self.position)
        self.violated = True

    def _with_signals(self, move: Move, signals: Signals) -> Move:
        charges, costs = list(move.charges), {}
        for index, budget in enumerate(self._table.program.budgets):
            if not budget.exact:
                amount = costs[budget.name] = budget.amount(move.letter, move.broken, signals)
                if amount != amount:
                    raise LabelError(
                        f"the cost of budget `{budget.name}` meets a NaN, with the signals {dict(signals)}"
                    )
                charges.append((index, amount))
        amended = self._table.amended(move, costs)
        amended.charges, amended.broken = tuple(charges), move.broken
        return amended

    def _checked(self, signals: Any) -> Signals:
        program = self._table.program
        if signals is not None and not isinstance(signals, Mapping):
            raise UsageError(f"signals={shorten(repr(signals))} is not a mapping from names to numbers")
        program.check_signal_names(signals or {})
        numbers = {}
        for name, value in (signals or {}).items():
            try:
                numbers[name] = float(value)
            except (TypeError, ValueError):
                raise LabelError(f"signal `{name}` is {shorten(repr(value))}, not a number") from None
            if numbers[name] != numbers[name]:
                raise LabelError(f"signal `{name}` is NaN")
            if name in program.module.ranges and is_outside(program.module, name, numbers[name], self.position < 0):
                raise out_of_range(name, numbers[name], program.module.ranges[name])
        return numbers
