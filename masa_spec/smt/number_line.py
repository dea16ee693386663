"""How comparisons on one free number can come out, found by trying a point in every range.

It is the usual case, and the solver takes ten times as long to list the outcomes of 500 thresholds.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np

from masa_spec.ir.nodes import Node, Op, constant_value, postorder
from masa_spec.smt.comparisons import term, visible

_MOST_FLAGS = 3
_AT_ONCE = 50_000_000  # values


def outcomes_on_a_line(atoms: Sequence[Node], most: int) -> list[int] | None:
    """As `Solver.outcomes`; None unless there is just one free number. It stops once it has over `most`."""
    nodes = postorder(atoms, visible)
    leaves = [node for node in nodes if not visible(node)]
    flags = [node for node in leaves if node.op is Op.PRESENT]
    sizes = sorted({0.0, *(abs(float(value)) for node in leaves if (value := constant_value(node)) is not None)})
    free = [node for node in leaves if node not in flags and constant_value(node) is None]
    if len(free) != 1 or len(flags) > _MOST_FLAGS:
        return None
    # Only order and sign matter, so the constants become even numbers, and the odd ones are the ranges between.
    rank = {size: 2 * i for i, size in enumerate(sizes)}
    arrays = SimpleNamespace(
        Real=lambda value: rank[abs(value)] * (1 if value >= 0 else -1),
        LT=np.less, LE=np.less_equal, GT=np.greater, GE=np.greater_equal, Equals=np.equal, NotEquals=np.not_equal,
        And=lambda terms: reduce(np.logical_and, terms, True), Ite=np.where, Minus=np.subtract,
        Min=lambda terms: reduce(np.minimum, terms), Max=lambda terms: reduce(np.maximum, terms),
    )  # fmt: skip
    line, found = np.arange(1 - 2 * len(sizes), 2 * len(sizes), dtype=np.int32), set[int]()
    stretches = np.array_split(line[::-1], 1 + len(line) * len(nodes) // _AT_ONCE)
    for points, present in product(stretches, product((True, False), repeat=len(flags))):
        terms: dict[Node, Any] = {free[0]: points, **dict(zip(flags, present, strict=True))}
        for node in nodes:
            if node not in terms:
                terms[node] = term(arrays, node, [terms[operand] for operand in visible(node)])
        truths = np.stack([np.broadcast_to(terms[atom], points.shape) for atom in atoms], axis=1)
        found.update(int.from_bytes(row, "little") for row in np.packbits(truths, axis=1, bitorder="little"))
        if len(found) > most:
            break
    return sorted(found)
