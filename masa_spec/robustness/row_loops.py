"""The compiled loops that work out rows of robustness, for whole episodes and for `OnlineCode`.

Everything lies in one array of floats. Indices are unsigned, which spares numba the test for a negative one.
"""

from typing import Any

import numpy as np
from numba import uint64

from masa_spec.robustness import online_code as field
from masa_spec.robustness import row_code as op
from masa_spec.runtime.jit import inlined, kernel


@inlined
def _least(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def _greatest(a: float, b: float) -> float:
    return a if a > b else b


@inlined
def _sign_of(operand: int) -> float:
    return 1.0 - 2.0 * (operand & 1)


@inlined
def _close_block(cells: Any, lefts: int, rights: int, span: int) -> None:
    """Replaces each right side by the since's value over the block from there on."""
    reached, kept = -np.inf, np.inf
    for j in range(span - 1, 0, -1):
        reached = _greatest(reached, _least(kept, cells[uint64(rights + j)]))
        kept = _least(kept, cells[uint64(lefts + j)])
        cells[uint64(rights + j)] = reached


@inlined
def _slide(
    cells: Any, a: int, b: int, sign_a: float, sign_b: float, floor: float,
    out: int, count: int, step: int, at: int, span: int,
) -> None:  # fmt: skip
    """A since, over `count` positions, or with a `step` of -1 an until. The left side is at least `floor`.

    A window is the newest block so far and a suffix of the one before, as in van Herk's running maximum.
    """
    reached, kept, offset = cells[uint64(at)], cells[uint64(at + 1)], int(cells[uint64(at + 2)])
    lefts, rights = at + op.WINDOW_CELLS, at + op.WINDOW_CELLS + span
    for i in range(0 if span else count):
        t = i * step
        left, right = _greatest(sign_a * cells[uint64(a + t)], floor), sign_b * cells[uint64(b + t)]
        reached = _greatest(right, _least(left, reached))
        cells[uint64(out + t)] = reached
    for i in range(count if span else 0):
        t = i * step
        left, right = _greatest(sign_a * cells[uint64(a + t)], floor), sign_b * cells[uint64(b + t)]
        reached, kept = _greatest(right, _least(left, reached)), _least(left, kept)
        cells[uint64(lefts + offset)], cells[uint64(rights + offset)] = left, right
        offset += 1
        if offset < span:
            cells[uint64(out + t)] = _greatest(reached, _least(kept, cells[uint64(rights + offset)]))
        else:
            cells[uint64(out + t)] = reached
            _close_block(cells, lefts, rights, span)
            reached, kept, offset = -np.inf, np.inf, 0
    cells[uint64(at)], cells[uint64(at + 1)], cells[uint64(at + 2)] = reached, kept, offset


@inlined
def _open(cells: Any, at: int, span: int, beyond: float) -> None:
    """A window that has read just one position, with the value `beyond`. A `kept` of -inf hides the block before."""
    cells[uint64(at)], cells[uint64(at + 1)], cells[uint64(at + 2)] = beyond, -np.inf, 1
    if span:
        cells[uint64(at + op.WINDOW_CELLS)], cells[uint64(at + op.WINDOW_CELLS + span)] = np.inf, beyond


@inlined
def _evaluate(
    code: Any, first: int, end: int, cells: Any, base: int, stride: int,
    count: int, position: int, cut: int, assumed: int,
) -> None:  # fmt: skip
    """Fills `count` positions of the rows of these instructions. Past operators have read `position` many before.

    At a `cut` plus its depth, each unbounded until times its sign is +inf or -inf, by its bit of `assumed`.
    """
    for i in range(first, end):
        operation, span, at = code[i, op.OPERATION], code[i, op.SPAN], code[i, op.MEMORY]
        a, b, out = (
            base + (code[i, op.LEFT] >> 1) * stride,
            base + (code[i, op.RIGHT] >> 1) * stride,
            base + i * stride,
        )
        sign_a, sign_b = _sign_of(code[i, op.LEFT]), _sign_of(code[i, op.RIGHT])
        a, floor = (b, np.inf) if code[i, op.LEFT] < 0 else (a, -np.inf)
        beyond = np.inf if code[i, op.WEAK] else -np.inf
        if operation == op.MIN:
            for t in range(count):
                cells[uint64(out + t)] = _least(sign_a * cells[uint64(a + t)], sign_b * cells[uint64(b + t)])
        elif operation == op.SINCE:
            if position == 0:
                _open(cells, at, span, beyond)
            _slide(cells, a, b, sign_a, sign_b, floor, out, count, 1, at, span)
        elif operation == op.UNTIL:
            last = count - 1
            if cut and not span:
                last = cut + code[i, op.DEPTH] - 1
                beyond = code[i, op.SIGN] * (np.inf if assumed >> code[i, op.VARIABLE] & 1 else -np.inf)
            _open(cells, at, span, beyond)
            _slide(cells, a + last, b + last, sign_a, sign_b, floor, out + last, last + 1, -1, at, span)
        elif operation == op.NEXT:
            for t in range(count):
                cells[uint64(out + t)] = sign_b * cells[uint64(b + t + span)] if t + span < count else beyond
        elif operation == op.PREVIOUS:
            place = position % span
            for t in range(count):
                cells[uint64(out + t)] = cells[uint64(at + place)] if position + t >= span else beyond
                cells[uint64(at + place)] = sign_b * cells[uint64(b + t)]
                place = place + 1 if place + 1 < span else 0
        elif operation == op.TOP:
            for t in range(count):
                cells[uint64(out + t)] = np.inf


@kernel
def whole_episodes(code: Any, outputs: Any, base: int, positions: int, lengths: Any, cells: Any, results: Any) -> None:
    """Each row has the episodes one after another, and the inputs' are filled. `results` gets the `outputs` at 0."""
    stride = len(lengths) * positions
    for e in range(len(lengths)):
        _evaluate(code, 0, len(code), cells, base + e * positions, stride, lengths[e], 0, 0, 0)
        for i in range(len(outputs)):
            results[i, e] = _read(cells, base + e * positions, stride, outputs[i])


@inlined
def _read(cells: Any, base: int, stride: int, operand: int) -> float:
    return _sign_of(operand) * cells[base + (operand >> 1) * stride]


@inlined
def _variable(code: Any, cells: Any, base: int, stride: int, row: int) -> float:
    return code[row, op.SIGN] * cells[base + row * stride + code[row, op.DEPTH]]


@kernel
def _value(code: Any, residue: Any, cells: Any, cut: int, assumed: int) -> float:
    """A residue's value, from its buffer and from its polynomial for what has left that."""
    first, end, base, stride = residue[field.FIRST], residue[field.END], residue[field.BASE], residue[field.STRIDE]
    state = residue[field.STATE]
    _evaluate(code, first, end, cells, base, stride, int(cells[state]), 0, cut, assumed)
    if not cells[state + 1]:
        return _read(cells, base, stride, residue[field.ROOT])
    value = cells[state + 2]
    for i in range(first, end):
        if code[i, op.VARIABLE] >= 0:
            threshold, above = _variable(code, cells, base, stride, i), 0
            for j in range(first, end):
                if code[j, op.VARIABLE] >= 0 and _variable(code, cells, base, stride, j) >= threshold:
                    above |= 1 << code[j, op.VARIABLE]
            value = _greatest(value, _least(threshold, cells[state + 2 + above]))
    return value


@kernel
def _advance_residue(code: Any, residue: Any, cells: Any, now: int, position: int, wanted: int) -> None:
    base, stride, block, state = residue[field.BASE], residue[field.STRIDE], residue[field.BLOCK], residue[field.STATE]
    if position == 0:
        cells[state] = cells[state + 1] = 0
    if cells[state] == stride:
        count = 1 << residue[field.VARIABLES]
        for assumed in range(count):
            cells[state + 2 + count + assumed] = _value(code, residue, cells, block, assumed)
        for assumed in range(count):
            cells[state + 2 + assumed] = cells[state + 2 + count + assumed]
        for row in range(residue[field.FIRST], residue[field.END]):
            for t in range(base + row * stride, base + (row + 1) * stride - block):
                cells[t] = cells[t + block]
        cells[state], cells[state + 1] = stride - block, 1
    for row in range(residue[field.FIRST], residue[field.END]):
        if code[row, op.OPERATION] == op.INPUT:
            cells[base + row * stride + int(cells[state])] = _read(cells, now, 1, code[row, op.LEFT])
    cells[state] += 1
    if wanted & residue[field.WHEN]:
        cells[residue[field.OUTPUT]] = _value(code, residue, cells, 0, 0)


@kernel
def advance(code: Any, table: Any, cells: Any, position: int, wanted: int) -> None:
    """Reads one position, whose margins are in their cells. If nothing is `wanted`, residues keep their old values."""
    before, after, base, rules = table[0, 0], table[0, 1], table[0, 2], table[0, 3]
    for stage in range(2):
        _evaluate(code, before * stage, after if stage else before, cells, base, 1, 1, position, 0, 0)
        for residue in range(1 + rules, 0 if stage else len(table)):
            _advance_residue(code, table[residue], cells, base, position, wanted)
    for rule in range(1, 1 + rules):
        value, result = _read(cells, base, 1, table[rule, int(wanted == field.TERMINATED)]), table[rule, 2]
        if value != cells[result] or position == 0:
            cells[result], cells[result + 1] = value + 0.0, position  # with no negative zero


@kernel
def advance_spans(
    code: Any, table: Any, memory: Any, inputs: Any, margins: Any, spans: Any, read: Any, terminated: Any,
    throughout: bool, results: Any,
) -> None:  # fmt: skip
    """Spans are as in `batch/kernels.py`, and each episode has then `read` so many positions. `results` gets each
    rule's value, and the position at which it last changed, which is right only if it is worked out `throughout`.
    """
    for e in range(len(read)):
        cells, start, end = memory[min(e, len(memory) - 1)], spans[0, e], spans[1, e]
        for row in range(start, end):
            for i in range(len(inputs)):
                cells[inputs[i]] = margins[i, row]
            wanted = field.RUNNING if throughout or row == end - 1 else 0
            advance(
                code,
                table,
                cells,
                read[e] - (end - row),
                field.TERMINATED if row == end - 1 and terminated[e] else wanted,
            )
        for rule in range(table[0, 3] if start < end else 0):
            results[0, rule, e], results[1, rule, e] = cells[table[1 + rule, 2]], cells[table[1 + rule, 2] + 1]
