"""The least and the greatest value of a number, by interval arithmetic (Moore, "Interval analysis", 1966).

Rounding never reverses an order, so bounds that are worked out in floats hold for values that are.
"""

import math
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from masa_spec.ir.nodes import NUMBER_OPS, Node, Op, postorder


class Range(NamedTuple):
    least: float
    most: float

    def __str__(self) -> str:
        return f"[{self.least:.15g}, {self.most:.15g}]"


ANY = Range(-math.inf, math.inf)
_TRUTH = Range(0.0, 1.0)
_RANGES = {
    **dict.fromkeys(("any", "all", "isnan"), _TRUTH),
    **dict.fromkeys(("sin", "cos", "tanh"), Range(-1.0, 1.0)),
    **dict.fromkeys(("exp", "count"), Range(0.0, math.inf)),
    **dict.fromkeys(("tan", "log"), ANY),
    "atan2": Range(-math.pi, math.pi),
}


def range_of(number: Node, declared: Mapping[str, Range], missing: Container[str] = ()) -> Range:
    """`declared` has the signals' own ranges. One that may be `missing` can also be 0."""
    ranges: dict[Node, Range] = {}
    for node in postorder([number], lambda node: node.args if node.op in NUMBER_OPS else ()):
        if node.op is Op.SIGNAL:
            own = declared.get(node.value, ranges[node.args[0]])
            ranges[node] = _hull(*own, 0.0) if node.args[1:] or node.value in missing else own
        elif node.op is Op.LINEAR:
            weights, constant = node.value
            ranges[node] = _sum([*(_hull(0.0, float(weight)) for weight in weights), _hull(float(constant))])
        elif node.op is Op.ARITHMETIC:
            left, right = node.args
            is_square = node.value == "*" and left is right
            ranges[node] = _square(ranges[left]) if is_square else _arithmetic(node.value, ranges[left], ranges[right])
        elif node.op is Op.CALL:
            ranges[node] = _call(node, [ranges[arg] for arg in node.args])
        elif node.op is Op.PREVIOUS:
            ranges[node] = ranges[node.args[0]]
        else:
            ranges[node] = ANY if node.op in NUMBER_OPS else _TRUTH
    return ranges[number]


def _hull(*values: float) -> Range:
    return ANY if any(map(math.isnan, values)) else Range(min(values), max(values))


def _sum(terms: Sequence[Range]) -> Range:
    least = most = 0.0
    for term in terms:  # not `sum`, which rounds differently from Python 3.12 on
        least, most = least + term.least, most + term.most
    return _hull(least, most)


def _abs(x: Range) -> Range:
    return Range(max(x.least, -x.most, 0.0), max(-x.least, x.most))


def _square(x: Range) -> Range:
    return _arithmetic("*", _abs(x), _abs(x))


def _arithmetic(operator: str, x: Range, y: Range) -> Range:
    if operator == "%":
        return _hull(0.0, *y)
    if operator == "**":
        return Range(0.0, math.inf) if x.least > 0 or (x.least == 0 and y.least >= 0) else ANY
    if operator in "+-":
        return _sum([x, y if operator == "+" else Range(-y.most, -y.least)])
    if operator == "*":
        return _hull(*(a * b if a and b else 0.0 for a in x for b in y))
    return ANY if y.least <= 0 <= y.most else _hull(*(a / b for a in x for b in y))


def _call(node: Node, operands: list[Range]) -> Range:
    name, first = node.value, operands[0]
    if name in _RANGES:
        return _RANGES[name]
    if name == "where":
        return _hull(*operands[1], *operands[2])
    if name in ("floor", "ceil", "round"):
        return Range(float(np.floor(first.least)), float(np.ceil(first.most)))
    if name in ("min", "max"):
        choose = min if name == "min" else max
        return Range(choose(x.least for x in operands), choose(x.most for x in operands))
    if name in ("sum", "norm"):
        total = _sum(operands if name == "sum" else [_square(x) for x in operands])
        if len(operands) == 1:  # an array, of any length
            total = _arithmetic("*", total, Range(1.0, math.inf))
        return total if name == "sum" else Range(math.sqrt(total.least), math.sqrt(total.most))
    if name == "sqrt":
        return Range(math.sqrt(max(first.least, 0.0)), math.sqrt(max(first.most, 0.0)))
    return _abs(first) if name == "abs" else Range(-first.most, -first.least)
