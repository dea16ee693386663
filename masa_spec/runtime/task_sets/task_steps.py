"""Pure steps for a set of tasks, in numpy, JAX and torch. Every array's leading axes are the batch."""

import operator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.task_sets.letter_list import STAGE
from masa_spec.runtime.task_sets.task_table import FALLS, FATAL, PADDING, RISES, VOID
from masa_spec.runtime.task_sets.templates import Compiled

#: The lowest bits of an entry, above which is its state. A task's rank is the greatest of its conjuncts'.
WON, OPEN, LOST, UNKNOWN = range(4)
RANK_BITS = 2
#: Nearer, further and fatal, by the progress of all conjuncts together.
FEATURES = np.array([[own == FALLS, RISES <= own < FATAL, own >= FATAL] for own in range(2 * FATAL)], np.float32)


class TaskState(NamedTuple):
    """`ids` is each row's task, and `done` whether it is over. It holds only arrays, so JAX takes it as a pytree."""

    ids: Array
    entries: Array  # for each conjunct
    done: Array

    @property
    def states(self) -> Array:
        """Each conjunct's row in the tables."""
        return self.entries >> RANK_BITS


class TaskEngine:
    """`moves` has a last column for infeasible label sets, and `starts` a last row for ids that are out of range."""

    def __init__(self, compiled: Compiled, repeat: bool, arrays: Arrays) -> None:
        self._vocabulary, table, starts = compiled
        self.arrays, self._repeat, self._letters, self._count = arrays, repeat, table.letters, len(starts)
        ranks = np.array([OPEN, WON, LOST])[table.verdicts]
        ranks[VOID] = UNKNOWN
        entries = (np.arange(len(ranks)) << RANK_BITS | ranks).astype(np.int32)
        moves = np.column_stack([entries[table.transitions], np.full(len(ranks), entries[VOID])])
        self.moves = arrays.constant(moves.ravel(), arrays.index)
        self.starts = arrays.constant(entries[padded([*starts, [VOID]])], arrays.index)
        self.progress, self.width = arrays.constant(table.progress), moves.shape[1]
        self._trie, self._features = arrays.constant(table.letters.trie, arrays.index), arrays.constant(FEATURES)
        columns = np.arange(table.letters.rows.shape[1])
        weights = (columns[:, None] // STAGE == np.arange(table.letters.stages)) * (1 << columns % STAGE)[:, None]
        self._weights = arrays.constant(weights, arrays.xp.float32)

    def initial(self, ids: Any) -> TaskState:
        arrays, xp, ids = self.arrays, self.arrays.xp, self._checked(ids)
        is_unknown = (ids < 0) | (ids >= self._count)
        if not arrays.is_traced(ids):
            arrays.refuse(xp.reshape(is_unknown, (-1,)), self._out_of_range, xp.reshape(ids, (-1,)))
        ids = xp.where(is_unknown, -1, arrays.cast(ids, arrays.index))
        return TaskState(ids, self.starts[ids], xp.zeros_like(is_unknown))

    def reset(self, state: TaskState, mask: Array, ids: Any) -> TaskState:
        xp, ids = self.arrays.xp, self._checked(ids)
        if ids.shape not in ((), mask.shape):
            raise UsageError(f"ids has the shape {tuple(ids.shape)}, and the batch {tuple(mask.shape)}")
        return self.chosen(mask, self.initial(xp.where(mask, ids, 0)), state)

    def chosen(self, mask: Array, new: TaskState, old: TaskState) -> TaskState:
        where = self.arrays.xp.where
        entries = where(mask[..., None], new.entries, old.entries)
        return TaskState(where(mask, new.ids, old.ids), entries, where(mask, new.done, old.done))

    def letters_of(self, labels: Array, active: Array = True, where: Any = " in row {}".format) -> Array:
        """From a column for each of the alphabet's labels. Under `jit` an infeasible set ends the task, unpaid."""
        arrays, xp, node = self.arrays, self.arrays.xp, 0
        codes = arrays.cast(arrays.cast(labels, xp.float32) @ self._weights, arrays.index)
        for stage in range(self._letters.stages):
            node = arrays.look_up(self._trie, node + codes[..., stage])
        if not arrays.is_traced(node):
            is_infeasible = xp.reshape((node == self.width - 1) & active, (-1,))
            rows = xp.reshape(labels, (len(is_infeasible), labels.shape[-1]))
            arrays.refuse(is_infeasible, partial(self._infeasible, where), rows)
        return node

    def step(self, state: TaskState, letters: Array) -> tuple[TaskState, Array, Array]:
        arrays, xp = self.arrays, self.arrays.xp
        entries = arrays.look_up(self.moves, state.states * self.width + letters[..., None])
        rank = reduce(xp.maximum, (entries[..., i] & UNKNOWN for i in range(entries.shape[-1])))
        reward = arrays.cast((rank == WON) & ~state.done, xp.float32) - arrays.cast(
            (rank == LOST) & ~state.done, xp.float32
        )
        if self._repeat:
            entries = xp.where((rank == WON)[..., None], self.starts[state.ids], entries)
        done = state.done | (rank > OPEN if self._repeat else rank != OPEN)
        return TaskState(state.ids, entries, done), reward, done

    def features(self, states: Array) -> Array:
        progress = reduce(operator.or_, (self.progress[states[..., i]] for i in range(states.shape[-1])))
        return self._features[self.arrays.cast(progress, self.arrays.index)]

    def _checked(self, ids: Any) -> Array:
        if not self.arrays.xp.isdtype((array := self.arrays.array(ids)).dtype, "integral"):
            raise UsageError(f"ids must be whole numbers, one for each row, not {array.dtype}")
        return array

    def _out_of_range(self, row: int, value: Any) -> UsageError:
        return UsageError(f"there is no task {int(value)} (in row {row}): the ids go from 0 to {self._count - 1}")

    def _infeasible(self, where: Any, row: int, labels: Array) -> LabelError:
        letter = sum(1 << column for column, holds in enumerate(labels.tolist()) if holds)
        return LabelError(self._vocabulary.infeasibility(letter) + where(row))


def padded(starts: list[list[int]]) -> np.ndarray:
    width = max(map(len, starts))
    return np.array([own + [PADDING] * (width - len(own)) for own in starts], np.int32)
