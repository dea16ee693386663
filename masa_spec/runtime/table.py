"""The fused transition table: one lookup advances every property. It is filled in on first use, and is bounded."""

from itertools import compress
from operator import attrgetter, getitem
from typing import Any

from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.aggregates import Amount
from masa_spec.runtime.program import Program
from masa_spec.runtime.rules import RuleProperty, States

# In units of roughly 100 bytes, for moves and again for what they are made from, so that memory stays flat.
_CAPACITY = 200_000
# Moves that no longer fit are made and dropped, which is twice as quick as keeping them all in turn. Once that many
# tables' worth have been dropped, it starts again, in case the episodes have changed.
_TABLES_DROPPED = 50

PlaceKey = tuple[States, Verdict, bool, bool]

_is_news, _number = attrgetter("news"), attrgetter("number")


class Place(dict[int, "Place"]):
    """Where one rule is after a position. It is `news` if its verdict just changed, or a recovering rule just broke.

    It maps each letter to the next place, so that `map` can advance all the rules with no Python in between.
    `number` is the number of its state in the rule's automaton, once `state_numbers` has asked for it.
    """

    __slots__ = ("key", "news", "number", "rule", "satisfied", "states", "table", "verdict")
    number: int
    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __init__(self, table: "Table", rule: RuleProperty, key: PlaceKey) -> None:
        self.table, self.rule, self.key = table, rule, key
        self.states, self.verdict, self.satisfied, self.news = key

    def __missing__(self, letter: int) -> "Place":
        states, verdict, satisfied = self.rule.step(self.states, letter)
        news = verdict is not self.verdict or (verdict is Verdict.VIOLATED and self.rule.definition.recovering)
        place = self[letter] = self.table.place(self.rule, (states, verdict, satisfied, news))
        return place


def state_numbers(places: tuple[Place, ...]) -> list[int]:
    try:
        return list(map(_number, places))
    except AttributeError:
        for place in places:
            if not hasattr(place, "number"):
                place.number = place.rule.canonical.number(place.states)
        return state_numbers(places)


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
        bit = program.vocabulary.alphabet.bit
        self._exact = [
            (i, budget, sum(bit[name] for name in budget.labels), budget.amount(0, (), None))
            for i, budget in enumerate(program.budgets)
            if budget.exact
        ]
        self._no_costs = dict.fromkeys(program.names, 0.0)
        self._places: dict[tuple[RuleProperty, PlaceKey], Place] = {}
        self._rows: dict[tuple[Place, ...], dict[frozenset[str], Move]] = {}
        self._letters: dict[frozenset[str], tuple[int, list[int]]] = {}  # the letter, and each rule's share of it
        self._charges: dict[tuple[int, tuple[str, ...], bool], tuple[Any, ...]] = {}
        self._room = self._room_for_parts = _CAPACITY
        starts = [
            Place(self, rule, ((0,) * len(rule.parts), Verdict.PENDING, rule.starts_satisfied, False))
            for rule in program.rules
        ]
        self.start = self._move(tuple(starts), frozenset(), 0, first=False)
        self.start.successors, self.start.costs, self.start.cost = {}, self._no_costs, 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.program,)

    def fill(self, before: Move, labels: frozenset[str]) -> Move:
        if before.ended:
            raise UsageError("the episode has ended: call reset() before the next step")
        if self._room_for_parts < 0 or self._room < -_TABLES_DROPPED * _CAPACITY:
            self._clear()
        letter, shares = self._letters.get(labels) or self._spell(labels)
        places = tuple(map(getitem, before.places, shares))
        move = self._move(places, labels, letter, before is self.start)
        self._room -= 10 + len(labels) + len(places) // 8
        if self._room > 0:
            before.successors[labels] = move
        return move

    def place(self, rule: RuleProperty, key: PlaceKey) -> Place:
        self._room_for_parts -= 5 + len(key[0]) // 8
        found = self._places.get((rule, key))
        return self._places.setdefault((rule, key), Place(self, rule, key)) if found is None else found

    def amended(self, move: Move, costs: dict[str, float], ended: bool = False) -> Move:
        """`move`, once it is made, with costs that are known only in the episode."""
        twin = Move()
        twin.places, twin.labels, twin.letter = move.places, move.labels, move.letter
        twin.successors, twin.ended, twin.view = {} if ended else move.successors, ended, move.view
        twin.costs, twin.quiet, twin.charges = move.costs | costs, False, move.charges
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
        return self.amended(self.resting_at(keys, labels, letter), costs, ended)

    def resting_at(self, keys: list[PlaceKey], labels: frozenset[str] = frozenset(), letter: int = 0) -> Move:
        """A move to these places, from which to go on."""
        return self._move(tuple(map(self.place, self.program.rules, keys)), labels, letter, first=False)

    def _spell(self, labels: frozenset[str]) -> tuple[int, list[int]]:
        letter = self.program.vocabulary.letter(labels)
        self._room_for_parts -= 3 + len(labels) + len(self._masks) // 4
        spelt = self._letters[labels] = letter, [letter & mask for mask in self._masks]
        return spelt

    def _move(self, places: tuple[Place, ...], labels: frozenset[str], letter: int, first: bool) -> Move:
        move = Move()
        move.places, move.labels, move.letter, move.ended, move.view = places, labels, letter, False, None
        move.successors = self._rows.setdefault(places, {}) if self._room > 0 else self._rows.get(places, {})
        news = list(compress(places, map(_is_news, places)))
        move.broken = tuple([place.rule.name for place in news if place.verdict is Verdict.VIOLATED]) if news else ()
        key = letter, move.broken, first
        if (charged := self._charges.get(key)) is None:
            charged = self._charge(*key)
            if self._room > 0:
                self._charges[key] = charged
        move.charges, move.costs, move.cost = charged
        move.report = _report(labels, move.cost)
        move.quiet = not (news or move.charges or self.program.signals)
        return move

    def _charge(self, letter: int, broken: tuple[str, ...], first: bool) -> tuple[Any, ...]:
        costs = self._no_costs | {name: 1.0 for name in broken if name in self._no_costs}
        charges = []
        for index, budget, mask, idle in self._exact:
            amount = budget.amount(letter, broken, None) if letter & mask or broken else idle
            costs[budget.name] = amount / budget.accumulator.scale
            if amount or first or not budget.accumulator.skips_zeros:  # a limit below 0 is passed at once
                charges.append((index, amount))
        self._room -= 3 + len(costs) // 2
        return tuple(charges), costs, self._total(costs)

    def _total(self, costs: dict[str, float]) -> float:
        return sum(map(costs.__getitem__, self.program.counted), 0.0)

    def _clear(self) -> None:
        """Empties what running monitors still point to as well, so that nothing old stays reachable."""
        self._room = self._room_for_parts = _CAPACITY
        rows, places = self._rows, self._places
        self._rows, self._places, self._letters, self._charges = {}, {}, {}, {}
        emptied: list[dict] = [self.start.successors, *self.start.places, *list(rows.values()), *list(places.values())]
        for successors in emptied:
            successors.clear()


def _report(labels: frozenset[str], cost: float) -> dict[str, Any]:
    return {"labels": labels, "cost": cost, "costs": None, "violated": False}
