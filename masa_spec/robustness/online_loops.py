"""The compiled loops that run `OnlineCode`. All of one episode's memory is one array of floats."""

from typing import Any

from masa_spec.robustness import online_code as field
from masa_spec.robustness import row_code as op
from masa_spec.robustness.row_loops import evaluate, greatest, least, sign_of
from masa_spec.runtime.jit import inlined, kernel


@inlined
def _read(cells: Any, base: int, stride: int, operand: int) -> float:
    return sign_of(operand) * cells[base + (operand >> 1) * stride]


@inlined
def _variable(code: Any, cells: Any, base: int, stride: int, row: int) -> float:
    return code[row, op.SIGN] * cells[base + row * stride + code[row, op.DEPTH]]


@kernel
def _value(code: Any, residue: Any, cells: Any, cut: int, assumed: int) -> float:
    """A residue's value, from its buffer and from its polynomial for what has left that."""
    first, end, base, stride = residue[field.FIRST], residue[field.END], residue[field.BASE], residue[field.STRIDE]
    state = residue[field.STATE]
    evaluate(code, first, end, cells, base, stride, int(cells[state]), 0, cut, assumed)
    if not cells[state + 1]:
        return _read(cells, base, stride, residue[field.ROOT])
    value = cells[state + 2]
    for i in range(first, end):
        if code[i, op.VARIABLE] >= 0:
            threshold, above = _variable(code, cells, base, stride, i), 0
            for j in range(first, end):
                if code[j, op.VARIABLE] >= 0 and _variable(code, cells, base, stride, j) >= threshold:
                    above |= 1 << code[j, op.VARIABLE]
            value = greatest(value, least(threshold, cells[state + 2 + above]))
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
        evaluate(code, before * stage, after if stage else before, cells, base, 1, 1, position, 0, 0)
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
