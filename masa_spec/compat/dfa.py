"""An automaton wired by hand."""

import sys
from collections.abc import Hashable, Iterable
from typing import Any

from masa_spec.automata.bdd import FALSE, Bdd
from masa_spec.automata.propositions import encoder
from masa_spec.compat.guards import Guard, formula_of
from masa_spec.diagnostics import UsageError
from masa_spec.ir.nodes import Node, Op
from masa_spec.runtime.spelling import Spelling
from masa_spec.runtime.vocabulary import Labels, label_set
from masa_spec.util.text import listed

_CACHED_MOVES = 50_000


class DFA:
    """Accepting states are the unsafe ones. With no matching edge, the automaton stays where it is."""

    def __init__(self, states: Iterable[Hashable], initial: Hashable, accepting: Iterable[Hashable]) -> None:
        if not isinstance(states, Iterable) or not isinstance(accepting, Iterable):
            raise UsageError(f"states={states!r} and accepting={accepting!r} must both be lists of states")
        self.states, self.initial, self.accepting = list(states), initial, list(accepting)
        self._edges: dict[Hashable, dict[Hashable, int]] = {state: {} for state in self.states}
        if len(self._edges) < len(self.states):
            raise UsageError(f"states={self.states!r} has a state twice")
        for state in (initial, *self.accepting):
            self._edges_from(state)
        self.state = initial
        self._bdd = Bdd(sys.maxsize)
        self._levels: dict[str, int] = {}
        self._moves: dict[Hashable, dict[frozenset[str], Hashable]] = {}
        self._cached, self._spelling = 0, Spelling(())

    @property
    def num_automaton_states(self) -> int:
        return len(self.states)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._levels)

    def add_edge(self, parent: Hashable, child: Hashable, guard: Guard) -> None:
        """A second guard between the same states is or-ed with the first. One that overlaps another's is an error."""
        edges, bdd = self._edges_from(parent), self._bdd
        self._edges_from(child)
        condition = encoder(bdd, self._variable)(formula_of(guard))
        for other, existing in edges.items():
            if other != child and (both := bdd.and_(condition, existing)) != FALSE:
                raise UsageError(
                    f"from state {parent!r}, the label set {self._example(both)} matches both the edge to "
                    f"{other!r} and the edge to {child!r}: make the guards exclusive, with And and Neg"
                )
        edges[child] = bdd.or_(edges.get(child, FALSE), condition)
        self._moves.clear()
        self._spelling = Spelling(self._levels)

    def has_edge(self, parent: Hashable, child: Hashable) -> bool:
        return child in self._edges.get(parent, ())

    def transition(self, state: Hashable, labels: Labels) -> Any:
        labels = labels if type(labels) is frozenset else label_set(labels)
        try:
            return self._moves[state][labels]
        except KeyError:
            target = self._follow(state, labels)
        if (cached := self._cached + 1) > _CACHED_MOVES:
            self._moves, cached = {}, 0
        self._moves.setdefault(state, {})[labels], self._cached = target, cached
        return target

    def check(self, trace: Iterable[Labels]) -> bool:
        """Whether `trace` ends in an accepting state."""
        state = self.initial
        for labels in trace:
            try:
                state = self._moves[state][frozenset(labels) if type(labels) is set else labels]  # type: ignore[index]
            except (KeyError, TypeError):
                state = self.transition(state, labels)
        return state in self.accepting

    def reset(self) -> Any:
        self.state = self.initial
        return self.state

    def step(self, labels: Labels) -> tuple[bool, Any]:
        """Whether the next state is accepting, and that state."""
        self.state = self.transition(self.state, labels)
        return self.state in self.accepting, self.state

    def _edges_from(self, state: Hashable) -> dict[Hashable, int]:
        if state not in self._edges:
            raise UsageError(f"{state!r} is not one of the states {listed(self.states)}")
        return self._edges[state]

    def _variable(self, node: Node) -> int | None:
        if node.op is not Op.LABEL:
            return None
        return self._bdd.variable(self._levels.setdefault(node.value, len(self._levels)))

    def _follow(self, state: Hashable, labels: frozenset[str]) -> Hashable:
        bdd, names = self._bdd, list(self._levels)
        self._spelling.check(labels)
        for child, condition in self._edges_from(state).items():
            if bdd.holds(condition, lambda level: names[level] in labels):
                return child
        return state

    def _example(self, condition: int) -> str:
        names = list(self._levels)
        return "{" + ", ".join(repr(names[level]) for level in self._bdd.example(condition)) + "}"
