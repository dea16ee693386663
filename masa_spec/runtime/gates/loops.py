"""Gates for episodes that advance in place: a compiled loop for each kind, over spans as in `batch/kernels.py`.

A memory has a row for each episode, or one that consecutive episodes share.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from masa_spec.automata.gates import CONSTANT_ROWS, ONES, OUTPUTS, Buffer, Combine, Countdown, Delay, Fill, Gate
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.gates.network import Network, counted_down, moved_on
from masa_spec.runtime.jit import inlined, kernel, specialised_kernel

_FIRST_HISTORY = len(CONSTANT_ROWS)
_AND, _OR, _LATEST = int(Combine.AND), int(Combine.OR), int(Fill.LATEST)


class InPlaceGates:
    def __init__(self, network: Network) -> None:
        self._network, self._derive = network, network.for_arrays(NUMPY)
        self._programs = {index: _program(gate) for index, gate in enumerate(network.gates) if isinstance(gate, Buffer)}

    def blank(self, episodes: int) -> list[np.ndarray]:
        return [
            np.zeros((episodes, _size(gate)), np.uint8 if isinstance(gate, Delay) else np.int64)
            for gate in self._network.gates
        ]

    def advance(self, memories: list[np.ndarray], labels: np.ndarray, spans: Any, read: np.ndarray) -> np.ndarray:
        """`labels` with the derived ones, column by column in memory. Each episode has `read` so many positions."""
        rows, width = labels.shape
        spans = np.stack([np.arange(rows), np.arange(1, rows + 1)]) if spans is None else spans
        wide = np.zeros((width + len(self._network.column), rows), bool)
        _transpose(labels, wide)

        def run(index: int, columns: list[np.ndarray]) -> Any:
            gate, first = self._network.gates[index], self._network.column[self._network.outputs[index][0]]
            inputs = [np.require(column, requirements=["C", "W"]) for column in columns]
            if isinstance(gate, Countdown):
                _count_down(*inputs, spans, read, gate.span, gate.tick, memories[index], wide[first])
            elif isinstance(gate, Delay):
                _delay(inputs[0], spans, read, memories[index], wide[first])
            else:
                stacked, outputs = np.array(inputs, bool).reshape(len(inputs), rows), wide[first : first + OUTPUTS]
                _buffer(stacked, spans, read, *self._programs[index], memories[index].view(np.uint64), outputs)
            return wide[first:]

        self._derive(wide.T, run)
        return wide.T

    def unpacked(self, memories: list[np.ndarray], read: np.ndarray) -> list[list[np.ndarray]]:
        """As a `Snapshot` has them."""
        found = []
        for gate, memory in zip(self._network.gates, memories, strict=True):
            if isinstance(gate, Countdown):
                found.append([memory[:, 0]])
            elif isinstance(gate, Delay):
                at = read[:, None] - 1 - np.arange(gate.length)
                found.append([(np.take_along_axis(memory, at % gate.length, axis=1) != 0) & (at >= 0)])
            else:
                words = memory[:, 2:].astype("<i8").reshape(len(memory), -1, gate.horizon // 64 + 1)
                bits = np.unpackbits(words.view(np.uint8), axis=-1, count=gate.horizon, bitorder="little")
                found.append([memory[:, 0], memory[:, 1], *bits.view(bool).swapaxes(0, 1)])
        return found


def _size(gate: Gate) -> int:
    if isinstance(gate, Buffer):
        return 2 + (len(gate.inputs) + len(gate.marks)) * (gate.horizon // 64 + 1)
    return gate.length if isinstance(gate, Delay) else 1


def _program(gate: Buffer) -> tuple[Any, ...]:
    instructions = np.array(gate.instructions, np.int64).reshape(-1, 5)
    tables = (np.array(table, np.int64) for table in (gate.marks, gate.letters, gate.moves, gate.outputs))
    return instructions, *tables, gate.horizon, gate.longest, gate.recovers


@kernel
def _transpose(labels: Any, wide: Any) -> None:
    """Several times as quick as numpy, for so few columns."""
    for column in range(uint64(labels.shape[1])):
        for row in range(uint64(len(labels))):
            wide[column, row] = labels[row, column]


def _count_down_loop(left: Any, right: Any, spans: Any, read: Any, span: int, tick: int, memory: Any, out: Any) -> None:
    for e in range(len(read)):
        own = min(e, len(memory) - 1)
        count = memory[own, 0] * (read[e] > 0)
        for row in range(uint64(spans[0, e]), uint64(spans[1, e])):
            count = counted_down(count, left[row], right[row], span, tick)
            out[row] = count > 0
        memory[own, 0] = count


@kernel
def _delay(values: Any, spans: Any, read: Any, memory: Any, out: Any) -> None:
    """A ring, which needs no clearing: a place is read only once this episode has written it."""
    length = memory.shape[1]
    for e in range(len(read)):
        ring, position = memory[min(e, len(memory) - 1)], read[e]
        place = position % length
        for row in range(uint64(spans[0, e]), uint64(spans[1, e])):
            out[row] = (ring[uint64(place)] != 0) & (position >= length)
            ring[uint64(place)] = values[row]
            position += 1
            place = place + 1 if place + 1 < length else 0


@inlined
def _shift(rows: Any, target: Any, source: Any, ahead: Any, filler: Any, used: Any) -> None:
    """From the oldest word down, so that `target` may be `source`."""
    words, bits, one = ahead >> uint64(6), ahead & uint64(63), uint64(1)
    for back in range(used):
        word = used - one - back
        upper = rows[source, word - words] if word >= words else filler
        lower = rows[source, word - words - one] if word > words else filler
        rows[target, word] = upper << bits | lower >> (uint64(63) - bits) >> one


@inlined
def _run(instructions: Any, rows: Any, used: Any) -> None:
    first = uint64(len(rows) - len(instructions))
    for i in range(uint64(len(instructions))):
        combine, left, right = instructions[i, 0], uint64(instructions[i, 1]), uint64(instructions[i, 2])
        target, ahead, fill = first + i, uint64(instructions[i, 3]), instructions[i, 4]
        if ahead:
            is_set = rows[right, 0] & uint64(1) if fill == _LATEST else uint64(fill)
            _shift(rows, target, right, ahead, np.uint64(0) - np.uint64(is_set), used)
            right = target
        for word in range(used):
            a, b = rows[left, word], rows[right, word]
            rows[target, word] = a & b if combine == _AND else a | b if combine == _OR else a ^ b


def _buffer_loop(
    inputs: Any, spans: Any, read: Any, instructions: Any, marks: Any, letters: Any, moves: Any, outputs: Any,
    horizon: int, longest: int, recovers: bool, memory: Any, out: Any,
) -> None:  # fmt: skip
    """A memory is the clock, the state and the histories. Words older than the episode are left out."""
    histories, words, one = len(inputs) + len(marks), horizon // 64 + 1, uint64(1)
    rows = np.empty((_FIRST_HISTORY + histories + len(instructions), words), np.uint64)
    rows[:ONES], rows[ONES] = 0, ~np.uint64(0)
    kept = rows.reshape(-1)[_FIRST_HISTORY * words :][: histories * words]
    for e in range(len(read)):
        own = memory[min(e, len(memory) - 1)]
        clock, state = int64(own[0]) * (read[e] > 0), int64(own[1]) * (read[e] > 0)
        for i in range(len(kept)):
            kept[i] = own[2 + i]
        for row in range(spans[0, e], spans[1, e]):
            word, bit = uint64(min(clock, horizon) >> 6), uint64(min(clock, horizon) & 63)
            for i in range(histories):
                latest = inputs[i, row] if i < len(inputs) else clock >= marks[i - len(inputs)]
                history = uint64(_FIRST_HISTORY + i)
                _shift(rows, history, history, one, np.uint64(0) - np.uint64(latest), word + one)
            _run(instructions, rows, word + one)
            for i in range(OUTPUTS):
                out[i, row] = rows[outputs[state, i], word] >> bit & one
            letter = 0
            for i in range(len(letters)):
                letter |= int64(rows[letters[i], word] >> bit & one) << i
            clock, state = moved_on(clock, state, moves[state, letter], out[0, row] | (not recovers), horizon, longest)
        own[0], own[1] = clock, state
        for i in range(len(kept)):
            own[2 + i] = kept[i]


_count_down = specialised_kernel(_count_down_loop, counted_down)
_buffer = specialised_kernel(_buffer_loop, moved_on)
