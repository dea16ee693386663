"""The automata of many conjuncts as one explicit table, with a row for each state and a column for each label set."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.task_sets.letter_list import LetterList

#: A state that pads a task with few conjuncts, and one for a task that does not exist.
PADDING, VOID = 0, 1
#: What reading a label set does to a conjunct. These combine by `|`.
FALLS, RISES, FATAL = 1, 2, 4
_MOST_ENTRIES = 50_000_000


class TaskTable:
    """Each automaton is a block of rows that starts with its first state. `analyse` sets all but `letters`.

    `distances` are to acceptance, and `to_finish` to being satisfied for good.
    """

    def __init__(self, letters: LetterList) -> None:
        self.letters, self._size = letters, 2
        self._targets = [np.repeat(np.arange(2, dtype=np.int32), len(letters.rows)).reshape(2, -1)]
        self._accepting, self._ends = [np.array([True, False])], {PADDING: 1}
        self._judged: list[tuple[int, SymbolicDFA]] = []
        self._factors: list[
            tuple[int, np.ndarray]
        ] = []  # a product's first row, and a factor's row for each of its own

    def add_instances(self, dfa: SymbolicDFA, columns: np.ndarray) -> list[int]:
        """A copy of `dfa` for each row of `columns`, which says what label each of its levels reads."""
        count, states, letters = len(columns), len(dfa), len(self.letters.rows)
        if (self._size + count * states) * letters > _MOST_ENTRIES:
            raise UsageError(
                f"with {letters:,} label sets, these tasks are past the limit of {_MOST_ENTRIES:,} transitions: give "
                "fewer tasks or shorter bounds, or an `assume` that leaves fewer label sets"
            )
        values = self.letters.rows[:, columns].reshape(letters * count, -1)
        chosen = np.arange(letters)
        if count > 1:  # most copies see the same few values
            _, first, chosen = np.unique(values @ (1 << np.arange(values.shape[1])), True, True)
            values = values[first]
        starts = self._size + states * np.arange(count, dtype=np.int32)
        targets = _successors(dfa, values)[:, chosen.reshape(letters, count).T] + starts[:, None]
        self._targets.append(targets.swapaxes(0, 1).reshape(-1, letters))
        self._accepting.append(np.tile(dfa.satisfied, count))
        self._size += count * states
        self._ends.update(pairwise([*starts.tolist(), self._size]))
        return starts.tolist()

    def add_judged(self, dfa: SymbolicDFA, columns: Sequence[int]) -> int:
        """An automaton that was built for these very labels, so that its own verdicts hold."""
        (start,) = self.add_instances(dfa, np.array([columns], int))
        self._judged.append((start, dfa))
        for factor, states in dfa.factors or ():
            self._factors.append((start, self.add_judged(factor, columns) + states))
        return start

    def analyse(self) -> None:
        self.transitions, self.accepting = np.concat(self._targets), np.concat(self._accepting)
        steady = self.transitions[:, : self.letters.steady]
        search = _BackwardSearch(steady)
        self.distances = search.steps_to(self.accepting)
        can_fail = np.isfinite(search.steps_to(~self.accepting))
        verdicts = np.select(
            [np.isinf(self.distances), can_fail], [Verdict.VIOLATED, Verdict.PENDING], Verdict.SATISFIED
        )
        for start, dfa in self._judged:
            verdicts[start : start + len(dfa)] = dfa.verdicts
        self.verdicts = verdicts.astype(np.int8)
        self.to_finish = search.steps_to(verdicts == Verdict.SATISFIED)
        before, after = self.distances[:, None], self.distances[steady]
        self.progress = (after < before) * np.uint8(FALLS) + (after > before) * np.uint8(RISES)
        for start, rows in self._factors:  # a product shows its conjuncts' distances, and not its own
            self.progress[start : start + len(rows)] = 0
        for start, rows in self._factors:
            self.progress[start : start + len(rows)] |= self.progress[rows]
        self.progress[(verdicts == Verdict.VIOLATED)[steady]] = FATAL

    def can_stay_apart(self, starts: Sequence[int]) -> bool:
        """Whether each conjunct can always be finished by label sets that violate none. Then no product is needed."""
        rows = np.concat([np.arange(start, self._ends[start]) for start in starts])
        rows = rows[self.verdicts[rows] == Verdict.PENDING]
        is_harmless = (self.progress[rows] != FATAL).all(axis=0)
        is_nearer = self.to_finish[self.transitions[rows, : self.letters.steady]] < self.to_finish[rows, None]
        return bool((is_nearer & is_harmless).any(axis=1).all())


class _BackwardSearch:
    def __init__(self, transitions: np.ndarray) -> None:
        from scipy.sparse import csr_array  # which importing must not wait for

        sources, letters = np.nonzero(transitions != np.arange(len(transitions))[:, None])
        edges = transitions[sources, letters], sources.astype(np.int32)
        self._graph = csr_array((np.ones(len(sources), bool), edges), (len(transitions),) * 2)

    def steps_to(self, marked: np.ndarray) -> np.ndarray:
        from scipy.sparse.csgraph import dijkstra

        return dijkstra(self._graph, indices=np.flatnonzero(marked), unweighted=True, min_only=True).astype(np.float32)


def _successors(dfa: SymbolicDFA, values: np.ndarray) -> np.ndarray:
    """int32[states, len(values)]"""
    level, low, high = dfa.as_arrays()
    at = np.repeat(np.array(dfa.roots)[:, None], len(values), axis=1)
    for tested in sorted(set(dfa.level)):
        at = np.where(level[at] == tested, np.where(values[:, tested], high[at], low[at]), at)
    return (~at).astype(np.int32)
