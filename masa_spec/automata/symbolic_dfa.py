"""Deterministic automata whose transitions are decision diagrams, and the one routine that builds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from masa_spec.automata.bdd import BELOW_LABELS, FALSE, TRUE, Bdd, TooLarge
from masa_spec.automata.growth import Forecast
from masa_spec.ir.properties import Verdict


@dataclass
class SymbolicDFA:
    """A complete automaton that starts in state 0. It is never changed once its verdicts are set.

    A *reference* is a node's index, or `~state`. Node n tests the label at `level[n]` of the property's order and goes
    on to `low[n]` or `high[n]`, which come before it. State q reads a label set by following `roots[q]` to a state.
    A list that has one entry per node and then one per state, last state first, can be indexed by any reference.

    `restarts` is where each state goes when a recovering rule starts anew, and `owing` whether termination fails it.
    A state is *early* if a reading may be missing at the next position. It then has a `steady` twin, which is the same
    but for that, and which gives it its number. Every other state is its own twin.
    A product has `factors`: each conjunct's automaton, with the state that it is in for each state here.
    """

    level: list[int]
    low: list[int]
    high: list[int]
    roots: list[int]
    restarts: list[int] | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    satisfied: list[bool] = field(default_factory=list)
    owing: list[bool] | None = None
    steady: list[int] | None = None
    factors: list[tuple["SymbolicDFA", np.ndarray]] | None = field(default=None, compare=False)

    def __len__(self) -> int:
        return len(self.roots)

    def twin(self, state: int) -> int:
        return state if self.steady is None else self.steady[state]

    def owes(self, state: int) -> bool:
        return self.owing is not None and self.owing[state]

    def factors_at(self, states: Sequence[int] | np.ndarray) -> list[tuple["SymbolicDFA", np.ndarray]]:
        """Its conjuncts' automata, and their states when it is in each of `states`."""
        at = np.array(states, np.int32)
        return [(self, at)] if self.factors is None else [(dfa, own[at]) for dfa, own in self.factors]

    def step(self, state: int, letter: int, bits: Sequence[int]) -> int:
        """`bits` has, for each level, its label's bit in `letter`."""
        at = self.roots[state]
        while at >= 0:
            at = self.high[at] if letter & bits[self.level[at]] else self.low[at]
        return ~at

    def as_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`level`, `low` and `high`, by reference: a state tests no label, and leads to itself."""
        themselves = list(range(-len(self), 0))
        return (
            np.array(self.level + [-1] * len(self)),
            np.array(self.low + themselves),
            np.array(self.high + themselves),
        )

    def parents(self) -> list[tuple[int, ...]]:
        """For each reference, the nodes that point to it and the states whose root it is."""
        nodes, size = np.arange(len(self.level)), len(self.level) + len(self.roots)
        children = np.array(self.low + self.high + self.roots) % size
        sources = np.concatenate([nodes, nodes, ~np.arange(len(self.roots))])
        # Tuples of numbers, which the collector skips: a list each would take it twice as long as this takes.
        by_child = tuple(sources[children.argsort(kind="stable")].tolist())
        ends = np.bincount(children, minlength=size).cumsum().tolist()
        return [by_child[start:end] for start, end in pairwise([0, *ends])]

    def conditions(self, bdd: Bdd, levels: Sequence[int]) -> list[dict[int, int]]:
        """For each reference, the label sets on which it leads to each state. `levels` places its labels in `bdd`."""
        found: list[dict[int, int]] = [{}] * len(self.level) + [{q: TRUE} for q in reversed(range(len(self)))]
        for node, level in enumerate(self.level):
            low, high = found[self.low[node]], found[self.high[node]]
            found[node] = {q: bdd.branch(levels[level], low.get(q, FALSE), high.get(q, FALSE)) for q in low | high}
            bdd.spend(len(found[node]))
        return found

    def diagrams(self, bdd: Bdd, leaves: Sequence[int]) -> list[int]:
        """Each state's transitions in `bdd`, with `leaves[q]` in place of a move to q."""
        value = [0] * len(self.level) + list(reversed(leaves))
        for node, (level, low, high) in enumerate(zip(self.level, self.low, self.high, strict=True)):
            value[node] = bdd.branch(level, value[low], value[high])
        return [value[root] for root in self.roots]


Link = Callable[[int], int]


def explore(
    bdd: Bdd,
    start: int,
    successors: Link,
    limit: int,
    restart: Link | None = None,
    twin: Link | None = None,
    forecast: Forecast | None = None,
) -> tuple[SymbolicDFA, list[int]]:
    """The automaton reachable from `start`, without verdicts, and the diagram that each of its states stands for.

    A state is any diagram below the labels. `successors` gives the diagram over labels that leads to the next ones.
    """
    dfa = SymbolicDFA([], [], [], [], None if restart is None else [], steady=None if twin is None else [])
    links = [(link, own) for link, own in ((restart, dfa.restarts), (twin, dfa.steady)) if link and own is not None]
    levels, lows, highs, roots = dfa.level, dfa.low, dfa.high, dfa.roots
    level, low, high = bdd.level, bdd.low, bdd.high
    states, references = [start], {start: ~0}
    known = references.get

    def copy(root: int) -> int:
        stack = [root]
        while stack:
            f = stack[-1]
            if level[f] >= BELOW_LABELS:
                reference = ~len(states)
                if ~reference >= limit:
                    raise TooLarge
                states.append(f)
            elif (left := known(low[f])) is None:
                stack.append(low[f])
                continue
            elif (right := known(high[f])) is None:
                stack.append(high[f])
                continue
            else:
                reference = len(levels)
                levels.append(level[f])
                lows.append(left)
                highs.append(right)
            references[stack.pop()] = reference
        return reference

    level_end = 1
    for number, state in enumerate(states):
        if number == level_end and forecast is not None:
            level_end = len(states)
            forecast.next_level(level_end - number, level_end)
        f = successors(state)
        root = known(f)
        roots.append(copy(f) if root is None else root)
        for link, targets in links:
            f = link(state)
            targets.append(~(references[f] if f in references else copy(f)))
    return dfa, states
