"""How formulas over comparisons can come out, found by trying points.

On one free number, the usual case, a point in every range gives them all, ten times as fast as the solver. On several,
random points show at once that there are too many to list.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np

from masa_spec.ir.nodes import CONNECTIVES, NUMBER_OPS, Node, Op, constant_value, postorder
from masa_spec.smt.comparisons import operands, term

_MOST_FLAGS = 3
_AT_ONCE = 50_000_000  # values
_GAP = 8  # from one constant to the next, so that several numbers can lie between them in any order


def outcomes_on_a_line(formulas: Sequence[Node], most: int) -> list[int] | None:
    """As `Solver.outcomes`; None unless there is just one free number. It stops once it has over `most`."""
    trial = _Trial(formulas)
    if len(trial.free) != 1 or len(trial.flags) > _MOST_FLAGS:
        return None
    line, found = np.arange(-trial.end, trial.end + 1, _GAP // 2, dtype=np.int32), set[int]()
    stretches = np.array_split(line[::-1], 1 + len(line) * len(trial.nodes) // _AT_ONCE)
    for points, present in product(stretches, product((True, False), repeat=len(trial.flags))):
        found |= trial.outcomes([points, *present], len(points))
        if len(found) > most:
            break
    return sorted(found)


def sampled_outcomes(formulas: Sequence[Node], samples: int) -> list[int]:
    """Some of the outcomes."""
    trial, rng = _Trial(formulas), np.random.default_rng(0)
    numbers = [rng.integers(-trial.end, trial.end + 1, samples, np.int32) for _ in trial.free]
    return sorted(trial.outcomes([*numbers, *(rng.random(samples) < 0.9 for _ in trial.flags)], samples))


class _Trial:
    """Only order and sign matter, so the constants become multiples of `_GAP`, and `end` lies beyond them all."""

    def __init__(self, formulas: Sequence[Node]) -> None:
        self.formulas, self.nodes = formulas, postorder(formulas, operands)
        leaves = {node: constant_value(node) for node in self.nodes if not operands(node) and node.op is not Op.TRUE}
        self.flags = [node for node in leaves if node.op not in NUMBER_OPS]
        self.free = [node for node, value in leaves.items() if node.op in NUMBER_OPS and value is None]
        sizes = sorted({0.0, *(abs(float(value)) for value in leaves.values() if value is not None)})
        rank, self.end = {size: _GAP * i for i, size in enumerate(sizes)}, _GAP * len(sizes) - _GAP // 2
        self._arrays = SimpleNamespace(
            Real=lambda value: rank[abs(value)] * (1 if value >= 0 else -1),
            LT=np.less, LE=np.less_equal, GT=np.greater, GE=np.greater_equal, Equals=np.equal, NotEquals=np.not_equal,
            And=lambda terms: reduce(np.logical_and, terms, True), Ite=np.where, Minus=np.subtract,
            Min=lambda terms: reduce(np.minimum, terms), Max=lambda terms: reduce(np.maximum, terms),
        )  # fmt: skip

    def outcomes(self, values: Sequence[Any], count: int) -> set[int]:
        """`values` has `count` points for each free number, and then each flag."""
        terms: dict[Node, Any] = dict(zip(self.free + self.flags, values, strict=True))
        for node in self.nodes:
            if node not in terms:
                given = [terms[operand] for operand in operands(node)]
                terms[node] = _truth(node, given) if node.op in CONNECTIVES else term(self._arrays, node, given)
        truths = np.stack([np.broadcast_to(terms[formula], count) for formula in self.formulas], axis=1)
        return {int.from_bytes(row, "little") for row in np.packbits(truths, axis=1, bitorder="little")}


def _truth(node: Node, given: list[Any]) -> Any:
    if node.op is Op.AT_MOST:
        weights, bound = node.value
        total = sum(np.asarray(truth, object) * weight for truth, weight in zip(given, weights, strict=True))
        return np.asarray(total <= bound, bool)
    if node.op is Op.NOT:
        return np.logical_not(given[0])
    return np.equal(*given) if node.op is Op.IFF else reduce(np.logical_and, given, True)
