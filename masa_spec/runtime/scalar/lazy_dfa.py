"""A lazy DFA for a whole spec: one lookup advances every property.

Transitions are worked out on first use and cached, as in RE2 (Cox, "Regular Expression Matching in the Wild", 2010).
The cache is bounded, so memory stays flat however many label sets and combinations of states occur.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from operator import attrgetter, getitem
from typing import Any

from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime import info
from masa_spec.runtime.aggregate import Amount
from masa_spec.runtime.labelling import Labeller
from masa_spec.runtime.program import Program
from masa_spec.runtime.rules import RuleProperty, RuleState

# In units of roughly 100 bytes, for transitions and again for the states that they are made from.
_CAPACITY = 200_000
# Transitions that no longer fit are made and dropped, which is twice as quick as keeping them all in turn. Once that
# many caches' worth have been dropped, it starts again, in case the episodes have changed.
_CACHES_DROPPED = 50

_has_event, _number = attrgetter("has_event"), attrgetter("number")


class LazyState(dict[int, "LazyState"]):
    """One rule's state after a position. It `has_event` if the verdict just changed, or a recovering rule just broke.

    It maps each letter to the next state, so that `map` can advance all the rules with no Python in between.
    `number` is that of its state in the rule's automaton, once `state_numbers` has asked for it.
    """

    __slots__ = ("dfa", "has_event", "key", "number", "rule", "satisfied", "states", "verdict")
    number: int
    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __init__(self, dfa: "LazyDFA", rule: RuleProperty, key: RuleState, has_event: bool = False) -> None:
        self.dfa, self.rule, self.key, self.has_event = dfa, rule, key, has_event
        self.states, self.verdict, self.satisfied, _ = key

    def __missing__(self, letter: int) -> "LazyState":
        key = self.rule.step(self.states, letter)
        has_event = key.verdict is not self.verdict or (key.verdict is Verdict.VIOLATED and self.rule.recovers)
        target = self[letter] = self.dfa.state(self.rule, key, has_event)
        return target


def state_numbers(targets: tuple[LazyState, ...]) -> list[int]:
    try:
        return list(map(_number, targets))
    except AttributeError:
        for target in targets:
            if not hasattr(target, "number"):
                target.number = target.rule.minimal.number(target.states)
        return state_numbers(targets)


@dataclass(slots=True, init=False, eq=False, repr=False)
class LazyTransition:
    """Everything about reading `labels` and arriving at `targets` that does not depend on the budgets' totals.

    An `inert` transition changes no verdict and charges nothing. `report`, `view` and `embedded` are kept here for
    `attach`: the start of an `info`, and the automaton states as an agent sees them, numbered and compact. `early` is
    the next position, if a reading may be missing there.
    """

    successors: dict[Hashable, "LazyTransition"]
    targets: tuple[LazyState, ...]
    labels: frozenset[str]
    letter: int
    broken: tuple[str, ...]
    charges: tuple[tuple[int, Amount], ...]
    costs: dict[str, float]
    cost: float
    report: dict[str, Any]
    inert: bool
    ended: bool
    early: int | None
    view: Any
    embedded: Any


class LazyDFA:
    """Shared by all the monitors of a spec. Two threads may fill the same entry; they fill it alike."""

    def __init__(self, program: Program) -> None:
        self.program, self.labeller = program, Labeller(program.vocabulary, None)
        self._masks = [sum(rule.context.bits) for rule in program.all_rules]
        bit, width = program.vocabulary.alphabet.bit, len(program.vocabulary.alphabet.labels)
        # How to move each rule's derived labels from their columns to its own bits.
        counts = [len(rule.context.derived) for rule in program.all_rules]
        self._derived = [(end - n, (1 << n) - 1 << width) for end, n in zip(accumulate(counts), counts, strict=True)]
        self._exact = [
            (i, budget, sum(bit[name] for name in budget.atoms), budget.amount(0, (), None))
            for i, budget in enumerate(program.budgets)
            if budget.exact
        ]
        self._no_costs = dict.fromkeys(program.names, 0.0)
        self._states: dict[tuple[RuleProperty, RuleState, bool], LazyState] = {}
        self._rows: dict[tuple[LazyState, ...], dict[Hashable, LazyTransition]] = {}
        self.letters: dict[frozenset[str], tuple[int, list[int]]] = {}
        self._charges: dict[tuple[int, tuple[str, ...], bool], tuple[Any, ...]] = {}
        self._room = self._room_for_states = _CAPACITY
        self._warm_up = program.module.warm_up
        starts = tuple(LazyState(self, rule, rule.start()) for rule in program.all_rules)
        self.start = self._transition(starts, frozenset(), 0, first=False)
        self.start.early = 0 if self._warm_up else None
        self.start.successors, self.start.costs, self.start.cost = {}, self._no_costs, 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program,)

    def fill(self, before: LazyTransition, labels: frozenset[str], derived: int | None = None) -> LazyTransition:
        """Works out a transition that is not cached. With gates, their `derived` labels are part of its key."""
        if before.ended:
            raise UsageError("the episode has ended: call reset() before the next step")
        if self._room_for_states < 0 or self._room < -_CACHES_DROPPED * _CAPACITY:
            self._clear()
        letter, shares = self.letters.get(labels) or self.spell(labels, before.early)
        if derived:
            shares = [own | derived >> shift & mask for own, (shift, mask) in zip(shares, self._derived, strict=True)]
        targets = tuple(map(getitem, before.targets, shares))
        transition = self._transition(targets, labels, letter, before is self.start)
        if before.early is not None:
            transition.report[info.LABELS] = labels - self.program.vocabulary.hidden
            if before.early + 1 < self._warm_up:
                transition.early, transition.successors = before.early + 1, {}
        self._room -= 10 + len(labels) + len(targets) // 8
        if self._room > 0:
            before.successors[labels if derived is None else (labels, derived)] = transition
        return transition

    def state(self, rule: RuleProperty, key: RuleState, has_event: bool = False) -> LazyState:
        self._room_for_states -= 5 + len(key.states) // 8
        found = self._states.get((rule, key, has_event))
        if found is None:
            found = self._states.setdefault((rule, key, has_event), LazyState(self, rule, key, has_event))
        return found

    def amended(self, made: LazyTransition, costs: dict[str, float], ended: bool = False) -> LazyTransition:
        """A copy of a transition, with costs that are known only in the episode."""
        twin = LazyTransition()
        twin.targets, twin.labels, twin.letter = made.targets, made.labels, made.letter
        twin.successors, twin.ended, twin.view = {} if ended else made.successors, ended, made.view
        twin.costs, twin.inert, twin.charges = made.costs | costs, False, made.charges
        twin.cost, twin.early, twin.broken = self._total(twin.costs), made.early, made.broken
        twin.report, twin.embedded = _report(made.report[info.LABELS], twin.cost), made.embedded
        return twin

    def terminal(self, made: LazyTransition, first: bool) -> LazyTransition:
        """A transition as it is if the episode terminates on it, and so owes its deadlines."""
        owing = tuple([target.rule.name for target in made.targets if target.key.owing])
        if not owing:
            return made
        charges, costs, _ = self._charged(made.letter, made.broken + owing, first)
        twin = self.amended(made, costs)
        twin.charges, twin.broken = charges, made.broken + owing
        return twin

    def describe(self, made: LazyTransition) -> tuple[Any, ...] | None:
        """Plain data from which `restore` makes a transition again, in any lazy DFA of the same program."""
        if made is self.start:
            return None
        return [target.key for target in made.targets], made.labels, made.letter, made.costs, made.ended, made.early

    def restore(self, description: tuple[Any, ...] | None) -> LazyTransition:
        if description is None:
            return self.start
        keys, labels, letter, costs, ended, early = description
        return self.amended(self.resting_at(keys, labels, letter, early), costs, ended)

    def resting_at(
        self, keys: Sequence[RuleState], labels: frozenset[str] = frozenset(), letter: int = 0, early: int | None = None
    ) -> LazyTransition:
        """A transition to these states, from which to go on."""
        made = self._transition(tuple(map(self.state, self.program.all_rules, keys)), labels, letter, first=False)
        if early is not None:
            made.early, made.successors = early, {}
        return made

    def spell(self, labels: frozenset[str], early: int | None) -> tuple[int, list[int]]:
        """The letter, and each rule's share of it."""
        letter = self.program.vocabulary.letter(labels, early)
        spelt = letter, [letter & mask for mask in self._masks]
        if early is None:  # else it may not be feasible later
            self._room_for_states -= 3 + len(labels) + len(self._masks) // 4
            self.letters[labels] = spelt
        return spelt

    def _transition(
        self, targets: tuple[LazyState, ...], labels: frozenset[str], letter: int, first: bool
    ) -> LazyTransition:
        made = LazyTransition()
        made.targets, made.labels, made.letter, made.ended, made.view = targets, labels, letter, False, None
        made.successors = self._rows.setdefault(targets, {}) if self._room > 0 else self._rows.get(targets, {})
        events = list(compress(targets, map(_has_event, targets)))
        made.broken = tuple([event.rule.name for event in events if event.verdict is Verdict.VIOLATED])
        made.charges, made.costs, made.cost = self._charged(letter, made.broken, first)
        made.report, made.early, made.embedded = _report(labels, made.cost), None, None
        made.inert = not (events or made.charges or self.program.signals_read)
        return made

    def _charged(self, *key: Any) -> tuple[Any, ...]:
        if (charged := self._charges.get(key)) is None:
            charged = self._charge(*key)
            if self._room > 0:
                self._charges[key] = charged
        return charged

    def _charge(self, letter: int, broken: tuple[str, ...], first: bool) -> tuple[Any, ...]:
        costs = self._no_costs | {name: 1.0 for name in broken if name in self._no_costs}
        charges = []
        for index, budget, mask, idle in self._exact:
            amount = budget.amount(letter, broken, None) if letter & mask or broken else idle
            if not budget.is_chance:
                costs[budget.name] = amount / budget.accumulator.scale
            if amount or first or not budget.accumulator.skips_zeros:  # a limit below 0 is passed at once
                charges.append((index, amount))
        self._room -= 3 + len(costs) // 2
        return tuple(charges), costs, self._total(costs)

    def _total(self, costs: dict[str, float]) -> float:
        return sum(map(costs.__getitem__, self.program.counted), 0.0)

    def _clear(self) -> None:
        """Empties what running monitors still point to as well, so that nothing old stays reachable."""
        self._room = self._room_for_states = _CAPACITY
        rows, states = self._rows, self._states
        self._rows, self._states, self.letters, self._charges = {}, {}, {}, {}
        emptied: list[dict] = [self.start.successors, *self.start.targets, *list(rows.values()), *list(states.values())]
        for successors in emptied:
            successors.clear()


def _report(labels: frozenset[str], cost: float) -> dict[str, Any]:
    return {info.LABELS: labels, info.COST: cost, info.COSTS: None, info.VIOLATED: False}
