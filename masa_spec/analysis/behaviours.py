"""Every way that an episode can go, as far as some properties can tell: a graph to search for traces in."""

from collections.abc import Callable, Iterable

import numpy as np

from masa_spec.analysis.exploring import explore, failed_by_ending
from masa_spec.analysis.letters import LetterClasses
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.program import Program
from masa_spec.spec import Spec
from masa_spec.wording import listed

Trace = list[frozenset[str]]
Goal = Callable[[frozenset[str]], bool]

MOST_MOVES = 1_000_000


class TooManyBehaviours(UsageError):
    pass


class Behaviours:
    """State 0 has read nothing. `moves[state, letter class]` is the next state, and `failed[state]` names the
    properties that are not satisfied if the episode ends there.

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
        program = spec.program
        self.spec = spec = Spec(Program(program.vocabulary, program.compiled, [program[name].name for name in names]))
        if spec.program.signals:
            raise UsageError(f"a trace has only labels, and a budget needs the signal `{spec.program.signals[0]}`")
        for name in spec.program.expectations:
            raise UsageError(f"`{name}` bounds an expectation, which no one episode decides: use `evaluate`")
        try:
            self.letters = LetterClasses(spec.program, 3 * most + 10_000)
            self._explore(depth, goal, most)
        except TooLarge:
            raise TooManyBehaviours(
                f"{listed(spec.names)} can go in too many ways to search: take fewer at once"
            ) from None

    def _explore(self, depth: int | None, goal: Goal | None, most: int) -> None:
        self.failed: list[frozenset[str]] = [frozenset()]
        self._parents, rows = [(0, 0)], []
        for state, (targets, found) in enumerate(explore(self.spec.monitor(), self.letters.examples, most, depth)):
            rows.append(targets)
            letter_to = {target: letter for letter, target in reversed(list(enumerate(targets)))} if found else {}
            self._parents += [(state, letter_to[len(self.failed) + i]) for i in range(len(found))]
            self.failed += (new := list(map(failed_by_ending, found)))
            if goal is not None and any(map(goal, new)):
                break
        # A state that was not expanded has -1.
        self.moves = np.full((len(self.failed), len(self.letters.examples)), -1)
        self.moves[: len(rows)] = rows

    def meeting(self, goal: Goal) -> np.ndarray:
        """Whether an episode that ends in each state meets `goal`."""
        answers = {failed: goal(failed) for failed in set(self.failed)}
        return np.array([False, *(answers[failed] for failed in self.failed[1:])])

    def before(self, states: np.ndarray) -> np.ndarray:
        """The states with a move into `states`."""
        return np.append(states, False)[self.moves].any(axis=1)

    def trace_to(self, state: int) -> Trace:
        """A shortest one."""
        trace = []
        while state:
            state, letter = self._parents[state]
            trace.append(self.letters.examples[letter])
        return trace[::-1]


def shortest(spec: Spec, names: Iterable[str], goal: Goal, most: int = MOST_MOVES) -> Trace | None:
    """A shortest episode whose failed properties meet `goal`."""
    graph = Behaviours(spec, names, goal=goal, most=most)
    return next((graph.trace_to(state) for state in np.flatnonzero(graph.meeting(goal)).tolist()), None)
