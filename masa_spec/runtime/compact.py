"""What `obs_type="compact"` shows of a monitor: a few numbers in [-1, 1] for each conjunct, gate and budget.

Trained policies depend on these numbers: docs/environments.md defines them, and they never change.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from masa_spec.automata.embedding import binary_digits
from masa_spec.automata.gates import Buffer, Countdown, Delay, Gate
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.predicates.scalar_library import SCALARS
from masa_spec.runtime.program import Program

_LONGEST_SHOWN, _SPANS = 32, 8  # a longer line is summarised in so many spans
_HUGE = 1e30


class BudgetView(NamedTuple):
    value: Any
    violated: Any
    latest: Array | None  # the amounts that its aggregate recalls


class Snapshot(NamedTuple):
    """One episode or a batch, from any engine. A *line* has the latest position first.

    A counter's memory is its count, a delay's is its line, and a buffer's is its clock, its state and its histories.
    """

    positions: Any
    states: Sequence[Any]  # of each shown rule's components in turn
    gates: Sequence[Sequence[Array]]
    budgets: Sequence[BudgetView]


class CompactFeatures:
    """Every rule's conjuncts, then every rule's gates, then the budgets. Use it in `arrays.wide()`."""

    def __init__(self, program: Program, arrays: Arrays) -> None:
        self._arrays, self._budgets = arrays, program.budgets
        self._tables = [arrays.constant(table) for rule in program.rules for table in rule.embeddings]
        self._gates = [gate for rule in program.rules for gate in rule.context.gates]
        buffers = (gate for gate in self._gates if isinstance(gate, Buffer))
        self._digits = {gate: arrays.constant(binary_digits(np.arange(len(gate.moves)))) for gate in buffers}

    def of_batch(self, snapshot: Snapshot) -> Array:
        arrays, xp = self._arrays, self._arrays.xp
        blocks = [table[states] for table, states in zip(self._tables, snapshot.states, strict=True)]
        blocks += self._of_gates(snapshot.gates)
        positions = arrays.array(snapshot.positions, xp.float64)
        for budget, view in zip(self._budgets, snapshot.budgets, strict=True):
            blocks += [number[..., None] for number in _of_value(budget, view, positions, arrays.library)]
            blocks += self._of_window(budget, view.latest)
        return xp.concat([arrays.cast(block, xp.float32) for block in blocks], axis=-1)

    def of_conjuncts(self, states: Sequence[int]) -> np.ndarray:
        """The first part for one episode, which depends on its automata alone."""
        return np.concat([np.zeros(0), *map(np.ndarray.__getitem__, self._tables, states)], dtype=np.float32)

    def of_memories(self, snapshot: Snapshot) -> list[float]:
        """The rest for one episode. Python's floats are ten times as quick as numpy's for a plain budget."""
        numbers = [number for block in self._of_gates(snapshot.gates) for number in block.tolist()]
        for budget, view in zip(self._budgets, snapshot.budgets, strict=True):
            numbers += _of_value(budget, view, snapshot.positions, SCALARS)
            numbers += [number for block in self._of_window(budget, view.latest) for number in block.tolist()]
        return numbers

    def _of_gates(self, memories: Sequence[Sequence[Array]]) -> Iterator[Array]:
        for gate, memory in zip(self._gates, islice(memories, len(self._gates)), strict=True):
            yield from self._of_gate(gate, memory)

    def _of_gate(self, gate: Gate, memory: Sequence[Array]) -> Iterator[Array]:
        arrays, xp = self._arrays, self._arrays.xp
        if isinstance(gate, Countdown):
            yield arrays.divide(memory[0], float(gate.span))[..., None]
        elif isinstance(gate, Delay):
            yield from self._of_line(memory[0], ~memory[0])
        else:
            clock, state, *histories = memory
            yield arrays.divide(clock, float(gate.longest or 1))[..., None]
            yield self._digits[gate][state]
            is_read = arrays.array(np.arange(gate.horizon)) < clock[..., None]
            for history in histories[: len(gate.inputs)]:
                yield from self._of_line(history & is_read, ~history & is_read)
            for history in histories[len(gate.inputs) :]:
                yield arrays.divide(xp.sum(history & is_read, axis=-1), float(gate.horizon or 1))[..., None]

    def _of_line(self, true: Array, false: Array) -> list[Array]:
        return [true] if true.shape[-1] <= _LONGEST_SHOWN else [self._oldest(true), self._oldest(false)]

    def _of_window(self, budget: BudgetProperty, amounts: Array | None) -> list[Array]:
        if amounts is None:
            return []
        arrays, xp, length = self._arrays, self._arrays.xp, amounts.shape[-1]
        amounts = arrays.array(amounts, xp.float64)
        if budget.exact and not budget.can_be_negative:
            charges = max(0, int(budget.accumulator.limit)) // budget.smallest_charge
            if charges <= min(length, _LONGEST_SHOWN):
                spent = xp.cumulative_sum(amounts, axis=-1) / float(budget.smallest_charge)
                held = xp.sum(spent[..., None, :] > arrays.array(np.arange(charges)[:, None]), axis=-1)
                return [arrays.divide(held, float(length))]
        shares = budget.share_of(xp.where(xp.isfinite(amounts), amounts, 0.0))
        if length <= _LONGEST_SHOWN:
            return [_squashed(shares, arrays.library)]
        return [self._oldest(shares != 0), _squashed(xp.sum(self._spans(shares), axis=-1), arrays.library)]

    def _oldest(self, line: Array) -> Array:
        """For each span, how far into it the oldest marked position lies; 0 if it has none."""
        spans = self._spans(line)
        width = spans.shape[-1]
        return self._arrays.xp.max(spans * self._arrays.array(np.arange(1, width + 1) / width), axis=-1)

    def _spans(self, line: Array) -> Array:
        xp, (*batch, length) = self._arrays.xp, line.shape
        padded = xp.concat([line, xp.zeros_like(line[..., : -length % _SPANS])], axis=-1)
        return xp.reshape(padded, (*batch, _SPANS, -(-length // _SPANS)))


def _of_value(budget: BudgetProperty, view: BudgetView, positions: Any, library: Mapping[str, Any]) -> list[Any]:
    share = budget.share_left(view.value)
    if budget.can_be_negative or not budget.accumulator.monotone:  # then the share is not confined to [0, 1]
        share = _squashed(share, library)
    return [library["where"](view.violated, -1.0, library["max"](share, -1.0)), *budget.aggregate.weights(positions)]


def _squashed(number: Any, library: Mapping[str, Any]) -> Any:
    finite = library["where"](number > -_HUGE, library["min"](number, _HUGE), -_HUGE)
    return finite / (1 + abs(finite))
