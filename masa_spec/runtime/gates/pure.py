"""Gates for pure steps. A row or a delay line is an array of words, of which every library can shift 31 bits."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from masa_spec.automata.gates import OUTPUTS, Buffer, Countdown, Delay, Fill, Gate
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.gates.network import Network, counted_down, moved_on

Memory = tuple[Array, ...]
_BITS = 31
_FULL = (1 << _BITS) - 1
_COMBINE = (operator.and_, operator.or_, operator.xor)


class _Tables(NamedTuple):
    moves: Array
    read: list[int]  # the rows that any output reads
    choices: Array  # each output's place among them


class PureGates:
    def __init__(self, network: Network, arrays: Arrays) -> None:
        self._gates, self._arrays, self._derive = network.gates, arrays, network.for_arrays(arrays)
        buffers = ((index, gate) for index, gate in enumerate(network.gates) if isinstance(gate, Buffer))
        self._tables = {index: _tables(gate, arrays) for index, gate in buffers}

    def blank(self, zeros: Callable[..., Array]) -> tuple[Memory, ...]:
        """`zeros(*axes)` makes an array of indices."""
        return tuple(tuple(zeros(*axes) for axes in _shapes(gate)) for gate in self._gates)

    def step(self, memories: tuple[Memory, ...], labels: Array) -> tuple[tuple[Memory, ...], Array]:
        """The next memories, and `labels` with the derived ones."""
        new, xp = list(memories), self._arrays.xp

        def run(index: int, inputs: list[Array]) -> list[Array]:
            gate, old = self._gates[index], memories[index]
            if isinstance(gate, Countdown):
                new[index] = (counted_down(old[0], inputs[0], inputs[1], gate.span, gate.tick),)
                return [new[index][0] > 0]
            if isinstance(gate, Delay):
                new[index], (word, bit) = (self._pushed(old[0], inputs[0]),), divmod(gate.length - 1, _BITS)
                return [old[0][..., word] >> bit & 1 == 1]
            new[index], outputs = self._buffer(gate, self._tables[index], old, inputs)
            return outputs

        derived = xp.stack(self._derive(labels, run), axis=-1)
        return tuple(new), xp.concat([labels, derived], axis=-1)

    def unpacked(self, memories: tuple[Memory, ...]) -> list[list[Array]]:
        """As a `Snapshot` has them."""
        found = []
        for gate, memory in zip(self._gates, memories, strict=True):
            if isinstance(gate, Buffer):
                found.append([*memory[:2], *(self._bits(history, gate.horizon) for history in memory[2:])])
            else:
                found.append([self._bits(memory[0], gate.length) if isinstance(gate, Delay) else memory[0]])
        return found

    def _bits(self, row: Array, count: int) -> Array:
        words, bits = (self._arrays.array(part, self._arrays.index) for part in np.divmod(np.arange(count), _BITS))
        return row[..., words] >> bits & 1 == 1

    def _buffer(self, gate: Buffer, tables: _Tables, old: Memory, inputs: list[Array]) -> tuple[Memory, list[Array]]:
        arrays, xp, (clock, state, *histories), (moves, read, choices) = self._arrays, self._arrays.xp, old, tables
        histories = list(map(self._pushed, histories, [*inputs, *(clock >= mark for mark in gate.marks)]))
        zeros = xp.broadcast_to((clock * 0)[..., None], (*clock.shape, _words(gate.horizon + 1)))
        rows = [zeros, zeros + _FULL, *histories]
        for combine, left, right, ahead, fill in gate.instructions:
            row = rows[right]
            if ahead:
                filler = (row[..., :1] & 1) * _FULL if fill is Fill.LATEST else rows[fill][..., :1]
                row = self._shifted(row, ahead, filler)
            rows.append(arrays.stored(_COMBINE[combine](rows[left], row)))
        oldest = clock - (clock - gate.horizon) * (clock > gate.horizon)
        bits = {row: arrays.pick(rows[row], oldest // _BITS) >> oldest % _BITS & 1 for row in {*read, *gate.letters}}
        owed = xp.stack([bits[row] for row in read], axis=-1)
        outputs = [arrays.pick(owed, arrays.look_up(choices, state * OUTPUTS + i)) == 1 for i in range(OUTPUTS)]
        letter = sum(bits[row] << i for i, row in enumerate(gate.letters))
        target = arrays.look_up(moves, (state << len(gate.letters)) + letter)
        goes_on = outputs[0] if gate.recovers else True
        return (*moved_on(clock, state, target, goes_on, gate.horizon, gate.longest), *histories), outputs

    def _pushed(self, row: Array, latest: Array) -> Array:
        return self._shifted(row, 1, self._arrays.cast(latest, self._arrays.index)[..., None] * _FULL)

    def _shifted(self, row: Array, ahead: int, filler: Array) -> Array:
        xp, (words, bits), size = self._arrays.xp, divmod(ahead, _BITS), row.shape[-1]
        padded = xp.concat([xp.broadcast_to(filler, (*row.shape[:-1], words + 1)), row], axis=-1)
        return padded[..., 1 : size + 1] << bits & _FULL | padded[..., :size] >> _BITS - bits


def _words(bits: int) -> int:
    return -(-bits // _BITS)


def _shapes(gate: Gate) -> list[tuple[int, ...]]:
    if isinstance(gate, Countdown):
        return [()]
    if isinstance(gate, Delay):
        return [(_words(gate.length),)]
    return [(), (), *[(_words(gate.horizon + 1),)] * (len(gate.inputs) + len(gate.marks))]


def _tables(gate: Buffer, arrays: Arrays) -> _Tables:
    read, places = np.unique(gate.outputs, return_inverse=True)
    moves, choices = (arrays.constant(np.ravel(table), arrays.index) for table in (gate.moves, places))
    return _Tables(moves, read.tolist(), choices)
