"""The reachable states of a monitor: every way that an episode can go, as far as some properties can tell."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from masa_spec.analysis.letters import LetterClasses
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.runtime.vocabulary import Trace
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.util.text import listed

Goal = Callable[[frozenset[str]], bool]  # of the properties that an episode fails

StateKey = Callable[[Monitor], Hashable]
MOST_MOVES = 1_000_000


class GraphTooLarge(UsageError):
    pass


class Expansion(NamedTuple):
    """The state that each label set leads to from one state, and a monitor in each of those that is new."""

    targets: list[int]
    found: list[Monitor]


def expansions(
    start: Monitor,
    label_sets: Trace,
    most: int,
    depth: int | None = None,
    key: StateKey = Monitor.key,
    read: Callable[[Monitor, int], None] | None = None,
) -> Iterator[Expansion]:
    """Breadth-first from `start`, which is state 0, for up to `depth` positions. `TooLarge` past `most` transitions.

    `read(monitor, i)` takes the place of advancing by label set i.
    """
    waiting, numbers = deque([start]), dict[Hashable, int]()
    while waiting and (before := waiting.popleft()).position + 1 != depth:
        if (most := most - len(label_sets)) < 0:
            raise TooLarge
        targets, found = [], []
        for i, labels in enumerate(label_sets):
            monitor, unused = before.copy(), len(numbers) + 1
            if read is not None:
                read(monitor, i)
            else:
                monitor.advance(labels, None)
            targets.append(numbers.setdefault(key(monitor), unused))
            if targets[-1] == unused:
                found.append(monitor)
        waiting += found
        yield Expansion(targets, found)


def check_labels_decide(spec: Spec) -> None:
    """That one trace of label sets says whether each property is satisfied."""
    if spec.signals_read:
        raise UsageError(f"a trace has only labels, and a budget needs the signal `{spec.signals_read[0]}`")
    if spec.expectations:
        name = spec.expectations[0]
        raise UsageError(f"`{name}` bounds an expectation, which no one episode decides: use `evaluate`")


def failed_by_ending(monitor: Monitor) -> frozenset[str]:
    """The properties that are not satisfied if the episode ends here."""
    return frozenset(monitor.finished().violated_at)


class StateGraph:
    """State 0 has read nothing. `moves[state, letter class]` is the next state, or -1 if the state was not expanded.
    `failed[state]` names the properties that are not satisfied if the episode ends there.

    States are found breadth-first, up to `depth` positions, or until one meets `goal`.
    """

    def __init__(
        self,
        spec: Spec,
        names: Iterable[str],
        depth: int | None = None,
        goal: Goal | None = None,
        most: int = MOST_MOVES,
    ) -> None:
        self.spec = spec = Spec(spec.compiled, [spec[name].name for name in names])
        check_labels_decide(spec)
        spec.require_automata()
        try:
            self.letters = LetterClasses(spec, 3 * most + 10_000)
            self._explore(depth, goal, most)
        except TooLarge:
            raise GraphTooLarge(f"{listed(spec.names)} can go in too many ways to search: take fewer at once") from None

    def _explore(self, depth: int | None, goal: Goal | None, most: int) -> None:
        self.failed: list[frozenset[str]] = [frozenset()]
        self._parents, rows = [(0, 0)], []
        for state, (targets, found) in enumerate(expansions(self.spec.monitor(), self.letters.examples, most, depth)):
            rows.append(targets)
            letter_to = {target: letter for letter, target in reversed(list(enumerate(targets)))} if found else {}
            self._parents += [(state, letter_to[len(self.failed) + i]) for i in range(len(found))]
            new = list(map(failed_by_ending, found))
            self.failed += new
            if goal is not None and any(map(goal, new)):
                break
        self.moves = np.full((len(self.failed), len(self.letters.examples)), -1)
        self.moves[: len(rows)] = rows

    def meeting(self, goal: Goal) -> np.ndarray:
        """Whether an episode that ends in each state meets `goal`."""
        answers = {failed: goal(failed) for failed in set(self.failed)}
        return np.array([False, *(answers[failed] for failed in self.failed[1:])])

    def before(self, states: np.ndarray) -> np.ndarray:
        """The states with a transition into `states`."""
        return np.append(states, False)[self.moves].any(axis=1)

    def trace_to(self, state: int) -> Trace:
        """A shortest episode that ends in `state`."""
        trace = []
        while state:
            state, letter = self._parents[state]
            trace.append(self.letters.examples[letter])
        return trace[::-1]


def shortest(spec: Spec, names: Iterable[str], goal: Goal, most: int = MOST_MOVES) -> Trace | None:
    """A shortest episode whose failed properties meet `goal`."""
    graph = StateGraph(spec, names, goal=goal, most=most)
    return next((graph.trace_to(state) for state in np.flatnonzero(graph.meeting(goal)).tolist()), None)


@dataclass(frozen=True)
class Relation:
    """True if it holds. If not, `trace` is a shortest episode that shows it."""

    trace: Trace | None

    def __bool__(self) -> bool:
        return self.trace is None


def implies(spec: SpecLike, first: str, second: str) -> Relation:
    """Whether every episode that satisfies the property `first` satisfies `second`."""
    spec = as_spec(spec)
    return _compare(spec, first, second, lambda failed: second in failed and first not in failed)


def equivalent(spec: SpecLike, first: str, second: str) -> Relation:
    """Whether the same episodes satisfy both."""
    spec = as_spec(spec)
    return _compare(spec, first, second, lambda failed: (first in failed) != (second in failed))


def _compare(spec: Spec, first: str, second: str, differ: Goal) -> Relation:
    for name in (first, second):
        if spec[name].bound is not None and not spec[name].is_expectation:  # which the search refuses itself
            raise UsageError(f"`{name}` is about a probability, which no one episode decides: compare paths as rules")
    return Relation(shortest(spec, (first, second), differ))
