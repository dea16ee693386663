"""The public view of a property's minimal DFA."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from masa_spec.automata import export
from masa_spec.automata.minimal_dfa import MinimalDFA
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.vocabulary import Labels, Vocabulary


class TransitionTable(NamedTuple):
    """An item for each state and letter. `verdicts` are of the safety formula or the task, before any negation.

    Only in an `owing_automaton` does `owing` say where terminating violates the rule.
    """

    targets: np.ndarray
    verdicts: np.ndarray
    satisfied: np.ndarray
    owing: np.ndarray

    def verdicts_at(self, terminal: np.ndarray) -> np.ndarray:
        """With the deadlines that are owed on the letters that are `terminal`."""
        return np.where(self.owing & terminal, Verdict.VIOLATED, self.verdicts)


class Automaton:
    """The smallest DFA of the property `owner`. Its state numbers follow from the property's meaning alone."""

    def __init__(self, minimal: MinimalDFA, vocabulary: Vocabulary, owner: Any) -> None:
        self._minimal, self._vocabulary, self.owner = minimal, vocabulary, owner
        self.num_states = minimal.size

    def __repr__(self) -> str:
        return f"<automaton of {self.owner.name}: {self.num_states} states>"

    def step(self, state: int, labels: Labels) -> int:
        """The state after reading a label set. State 0 has read nothing."""
        letter = self._vocabulary.letter(self._vocabulary.label_set(labels), None if state else 0)
        return self._minimal.numbers[self._minimal.arrival(self._checked(state), letter)]

    def verdict(self, state: int) -> Verdict:
        """What a state decides. Always `PENDING` for a recovering rule, whose violations are transitions."""
        return self._minimal.verdict(self._checked(state))

    def accepts(self, state: int) -> bool:
        """Whether `to_hoa` marks a state as accepting."""
        return self._minimal.is_accepting(self._checked(state))

    def edges(self) -> list[list[export.Edge]]:
        """Each state's (guard, target, whether it costs)."""
        return export.edges(self._minimal)

    def table(self, letters: Sequence[int]) -> TransitionTable:
        """Its transitions on these letters, which are sums of the vocabulary's bits."""
        minimal = self._minimal
        arrived = np.array([[minimal.arrival(state, letter) for letter in letters] for state in range(minimal.size)])
        dfa = minimal.dfa
        owing = [dfa.owes(state) and verdict is Verdict.PENDING for state, verdict in enumerate(dfa.verdicts)]
        columns = minimal.numbers, dfa.verdicts, dfa.satisfied, owing
        return TransitionTable(*(np.array(column)[arrived] for column in columns))

    def to_dot(self) -> str:
        """For Graphviz. Violated states are pink, satisfied ones green, and accepting ones have a double circle."""
        return export.to_dot(self._minimal)

    def to_hoa(self) -> str:
        """For Spot and other tools. The `meaning` header says what acceptance means."""
        return export.to_hoa(self._minimal)

    def figure(self) -> Any:
        """Its state diagram, as a matplotlib figure."""
        from masa_spec.automata.state_diagram import draw_dfa  # which loads matplotlib

        return draw_dfa(self._minimal)

    def _repr_svg_(self) -> str | None:
        from masa_spec.automata.state_diagram import MOST_STATES
        from masa_spec.canvas import as_svg

        return as_svg(self.figure()) if self.num_states <= MOST_STATES else None

    def _checked(self, state: int) -> int:
        if not 0 <= state < self.num_states:
            raise UsageError(f"state={state!r} is not one of this automaton's {self.num_states} states")
        return state
