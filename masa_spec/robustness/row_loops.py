"""The compiled loop that works out rows of robustness, for whole episodes and for monitors alike.

Everything lies in one array of floats. Indices are unsigned, which spares numba the test for a negative one.
"""

from typing import Any

import numpy as np
from numba import uint64

from masa_spec.robustness import row_code as op
from masa_spec.runtime.jit import inlined, kernel


@inlined
def least(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def greatest(a: float, b: float) -> float:
    return a if a > b else b


@inlined
def sign_of(operand: int) -> float:
    return 1.0 - 2.0 * (operand & 1)


@inlined
def _close_block(cells: Any, lefts: int, rights: int, span: int) -> None:
    """Replaces each right side by the since's value over the block from there on."""
    reached, kept = -np.inf, np.inf
    for j in range(span - 1, 0, -1):
        reached = greatest(reached, least(kept, cells[uint64(rights + j)]))
        kept = least(kept, cells[uint64(lefts + j)])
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
        left, right = greatest(sign_a * cells[uint64(a + t)], floor), sign_b * cells[uint64(b + t)]
        reached = greatest(right, least(left, reached))
        cells[uint64(out + t)] = reached
    for i in range(count if span else 0):
        t = i * step
        left, right = greatest(sign_a * cells[uint64(a + t)], floor), sign_b * cells[uint64(b + t)]
        reached, kept = greatest(right, least(left, reached)), least(left, kept)
        cells[uint64(lefts + offset)], cells[uint64(rights + offset)] = left, right
        offset += 1
        if offset < span:
            cells[uint64(out + t)] = greatest(reached, least(kept, cells[uint64(rights + offset)]))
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
def evaluate(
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
        sign_a, sign_b = sign_of(code[i, op.LEFT]), sign_of(code[i, op.RIGHT])
        a, floor = (b, np.inf) if code[i, op.LEFT] < 0 else (a, -np.inf)
        beyond = np.inf if code[i, op.WEAK] else -np.inf
        if operation == op.MIN:
            for t in range(count):
                cells[uint64(out + t)] = least(sign_a * cells[uint64(a + t)], sign_b * cells[uint64(b + t)])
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
def whole_episodes(
    code: Any, inputs: Any, outputs: Any, base: int, margins: Any, lengths: Any, cells: Any, results: Any
) -> None:
    """`margins[i]` is [episodes, positions], for the row `inputs[i]`. `results` gets the operands `outputs` at 0."""
    stride = margins.shape[2]
    for e in range(len(lengths)):
        for i in range(len(inputs)):
            row, source = base + inputs[i] * stride, margins[i, e]
            for t in range(uint64(lengths[e])):
                cells[uint64(row) + t] = source[t]
        evaluate(code, 0, len(code), cells, base, stride, lengths[e], 0, 0, 0)
        for i in range(len(outputs)):
            results[i, e] = sign_of(outputs[i]) * cells[base + (outputs[i] >> 1) * stride]
