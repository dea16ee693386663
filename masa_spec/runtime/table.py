"""The fused transition table: one lookup advances every property. It is filled in on first use, and is bounded."""

from typing import Any

from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.accumulators import Amount
from masa_spec.runtime.program import Program
from masa_spec.runtime.rules import States

# Roughly 100 bytes each. When they are used up the table starts again, so memory stays flat.
_CAPACITY = 400_000

PlaceKey = tuple[States, Verdict, bool, bool]


class Place:
    """Where one rule is after a position. It is `news` if its verdict just changed, or a recovering rule just broke."""

    __slots__ = ("key", "news", "satisfied", "states", "successors", "verdict")

    def __init__(self, key: PlaceKey) -> None:
        self.key = key
        self.states, self.verdict, self.satisfied, self.news = key
        self.successors: dict[int, Place] = {}


class Move:
    """Everything about reading `labels` and arriving at `places` that does not depend on the budgets' totals.

    A `quiet` move needs no bookkeeping. `report` and `view` are for the wrappers: the start of an `info`, and the
    automaton states as an agent sees them.
    """

    __slots__ = (
        "broken", "charges", "cost", "costs", "ended", "labels", "letter",
        "places", "quiet", "report", "successors", "view",
    )  # fmt: skip
    successors: dict[frozenset[str], "Move"]
    places: tuple[Place, ...]
    labels: frozenset[str]
    letter: int
    broken: tuple[str, ...]
    charges: tuple[tuple[int, Amount], ...]
    costs: dict[str, float]
    cost: float
    report: dict[str, Any]
    quiet: bool
    ended: bool
    view: Any


class Table:
    """Shared by all the monitors of a spec. Two threads may fill the same entry; they fill it alike."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._masks = [sum(rule.workshop.bits) for rule in program.rules]
        self._exact = [(i, budget) for i, budget in enumerate(program.budgets) if budget.exact]
        self._no_costs = dict.fromkeys(program.names, 0.0)
        self._places: list[dict[PlaceKey, Place]] = [{} for _ in program.rules]
        self._rows: dict[tuple[Place, ...], dict[frozenset[str], Move]] = {}
        self._letters: dict[frozenset[str], int] = {}
        self._charges: dict[tuple[int, tuple[str, ...], bool], tuple[Any, ...]] = {}
        self._room = _CAPACITY
        starts = [Place(((0,) * len(r.parts), Verdict.PENDING, r.starts_satisfied, False)) for r in program.rules]
        self.start = self._move(tuple(starts), frozenset(), 0, first=False)
        self.start.successors, self.start.costs, self.start.cost = {}, self._no_costs, 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.program,)

    def fill(self, before: Move, labels: frozenset[str]) -> Move:
        if before.ended:
            raise UsageError("the episode has ended: call reset() before the next step")
        if self._room < 0:
            self._clear()
        letter = self._letters.get(labels)
        if letter is None:
            letter = self._letters[labels] = self.program.vocabulary.letter(labels)
        places = [
            place.successors.get(letter & mask) or self._advance(i, place, letter & mask)
            for i, (place, mask) in enumerate(zip(before.places, self._masks, strict=True))
        ]
        move = before.successors[labels] = self._move(tuple(places), labels, letter, first=before is self.start)
        self._room -= 10 + len(labels) + len(places) // 8
        return move

    def amended(self, move: Move, costs: dict[str, float], ended: bool = False) -> Move:
        """`move`, once it is made, with costs that are known only in the episode."""
        twin = Move()
        twin.places, twin.labels, twin.letter = move.places, move.labels, move.letter
        twin.successors, twin.ended, twin.view = {} if ended else move.successors, ended, move.view
        twin.costs, twin.quiet = move.costs | costs, False
        twin.cost = self._total(twin.costs)
        twin.report = _report(move.labels, twin.cost)
        return twin

    def describe(self, move: Move) -> tuple[Any, ...] | None:
        """Plain data from which `restore` makes the move again, in any table of the same program."""
        if move is self.start:
            return None
        return [place.key for place in move.places], move.labels, move.letter, move.costs, move.ended

    def restore(self, description: tuple[Any, ...] | None) -> Move:
        if description is None:
            return self.start
        keys, labels, letter, costs, ended = description
        places = tuple(self._place(i, key) for i, key in enumerate(keys))
        return self.amended(self._move(places, labels, letter, first=False), costs, ended)

    def resting_at(self, keys: list[PlaceKey]) -> Move:
        """A move to these places, from which to go on."""
        return self._move(tuple(map(self._place, range(len(keys)), keys)), frozenset(), 0, first=False)

    def _advance(self, index: int, before: Place, letter: int) -> Place:
        rule = self.program.rules[index]
        states, verdict, satisfied = rule.step(before.states, letter)
        news = verdict is not before.verdict or (verdict is Verdict.VIOLATED and rule.definition.recovering)
        place = before.successors[letter] = self._place(index, (states, verdict, satisfied, news))
        self._room -= 5 + len(states) // 8
        return place

    def _place(self, index: int, key: PlaceKey) -> Place:
        known = self._places[index]
        return known.get(key) or known.setdefault(key, Place(key))

    def _move(self, places: tuple[Place, ...], labels: frozenset[str], letter: int, first: bool) -> Move:
        move = Move()
        move.places, move.labels, move.letter, move.ended, move.view = places, labels, letter, False, None
        move.successors = self._rows.setdefault(places, {})
        news = [i for i, place in enumerate(places) if place.news]
        move.broken = tuple([self.program.rules[i].name for i in news if places[i].verdict is Verdict.VIOLATED])
        key = letter, move.broken, first
        move.charges, move.costs, move.cost = self._charges.get(key) or self._charges.setdefault(
            key, self._charge(*key)
        )
        move.report = _report(labels, move.cost)
        move.quiet = not (news or move.charges or self.program.signals)
        return move

    def _charge(self, letter: int, broken: tuple[str, ...], first: bool) -> tuple[Any, ...]:
        costs = self._no_costs | {name: 1.0 for name in broken if name in self._no_costs}
        charges = []
        for index, budget in self._exact:
            amount = budget.amount(letter, broken, None)
            costs[budget.name] = amount / budget.accumulator.scale
            # A limit below 0 is broken at once, and a window can go over when a refund leaves it.
            if amount or first or (budget.refunds and budget.accumulator.window):
                charges.append((index, amount))
        self._room -= 3 + len(costs) // 2
        return tuple(charges), costs, self._total(costs)

    def _total(self, costs: dict[str, float]) -> float:
        return sum([costs[name] for name in self.program.counted], 0.0)

    def _clear(self) -> None:
        """Empties what running monitors still point to as well, so that nothing old stays reachable."""
        self._room = _CAPACITY
        rows, places = self._rows, self._places
        self._rows, self._places, self._letters, self._charges = {}, [{} for _ in places], {}, {}
        for row in [self.start.successors, *list(rows.values())]:
            row.clear()
        for place in [*self.start.places, *(place for known in places for place in list(known.values()))]:
            place.successors.clear()


def _report(labels: frozenset[str], cost: float) -> dict[str, Any]:
    return {"labels": labels, "cost": cost, "costs": None, "violated": False}
