"""Exact arithmetic on costs. Each is kept as a constant plus a weight for every formula that holds."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

from masa_spec.ir.nodes import FALSE, TRUE, Node, Op, conjunction, make, negation

Term = tuple[Node, Fraction]


def terms(cost: Node) -> Iterator[Term]:
    """A cost's formulas and their weights. The constant comes as the weight of `true`."""
    weights, constant = cost.value
    yield from zip(cost.args, weights, strict=True)
    if constant:
        yield TRUE, constant


def from_terms(pairs: Iterable[Term]) -> Node:
    weights: dict[Node, Fraction] = {}
    for formula, weight in pairs:
        weights[formula] = weights[formula] + weight if formula in weights else weight
    constant = weights.pop(TRUE, Fraction(0))
    weights = {formula: weight for formula, weight in weights.items() if weight and formula is not FALSE}
    return make(Op.LINEAR, tuple(weights), (tuple(weights.values()), constant))


def indicator(formula: Node) -> Node:
    return from_terms([(formula, Fraction(1))])


def combine(costs: Iterable[tuple[Node, Fraction | int]]) -> Node:
    """The sum of each cost times its factor."""
    return from_terms((formula, weight * factor) for cost, factor in costs for formula, weight in terms(cost))


def multiply(left: Node, right: Node) -> Node:
    return from_terms((conjunction([f, g]), v * w) for f, v in terms(left) for g, w in terms(right))


def common_denominator(cost: Node) -> int:
    return math.lcm(*(weight.denominator for _, weight in terms(cost)))


def compare(comparison: str, left: Node, right: Node) -> Node:
    """The formula `left comparison right`."""
    if comparison in ("==", "!="):
        equal = conjunction([compare("<=", left, right), compare(">=", left, right)])
        return equal if comparison == "==" else negation(equal)
    if comparison in ("<", ">"):
        return negation(compare(">=" if comparison == "<" else "<=", left, right))
    sign = 1 if comparison == "<=" else -1
    excess = combine([(left, sign), (right, -sign)])
    weights, constant = excess.value
    if not weights:
        return TRUE if constant <= 0 else FALSE
    scale = common_denominator(excess)
    return make(Op.AT_MOST, excess.args, (tuple(int(w * scale) for w in weights), int(-constant * scale)))
