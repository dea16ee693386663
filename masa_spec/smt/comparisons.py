"""Which comparisons of readings constrain each other, and so need the solver.

The solver knows comparisons, negation, `abs`, `min` and `max` of single numbers. Any other term is one free number,
so that rounding and time-outs cannot change its answer.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from masa_spec.ir.nodes import CONNECTIVES, Node, Op, constant_value, postorder
from masa_spec.util.groups import connected


def _understood(number: Node) -> Sequence[Node]:
    """The operands that the solver looks into; none for a constant or a free number."""
    if number.op is Op.SIGNAL:
        return number.args[:1]
    function = number.value if number.op is Op.CALL else None
    return number.args if function in ("neg", "abs") or (function in ("min", "max") and number.args[1:]) else ()


def visible(node: Node) -> Sequence[Node]:
    """As `_understood`, for comparisons too, and with the presences that they and signals depend on."""
    return node.args if node.op in (Op.COMPARE, Op.SIGNAL) else _understood(node)


def operands(node: Node) -> Sequence[Node]:
    """As `visible`, for whole formulas."""
    return node.args if node.op in CONNECTIVES else visible(node)


def term(smt: Any, node: Node, terms: list[Any]) -> Any:
    """A constant, or a node with `visible` operands. `smt` is pysmt's formula manager, or has the same methods."""
    if (value := constant_value(node)) is not None:
        return smt.Real(Fraction(float(value)))  # the float that the comparison will really use
    if node.op is Op.COMPARE:
        relations = {"<": smt.LT, "<=": smt.LE, ">": smt.GT, ">=": smt.GE, "==": smt.Equals, "!=": smt.NotEquals}
        return smt.And([relations[node.value](*terms[:2]), *terms[2:]])
    if node.op is Op.SIGNAL:
        return smt.Ite(smt.And(terms[1:]), terms[0], smt.Real(0))
    if node.value in ("neg", "abs"):
        negative = smt.Minus(smt.Real(0), terms[0])
        return negative if node.value == "neg" else smt.Max([terms[0], negative])
    return smt.Min(terms) if node.value == "min" else smt.Max(terms)


def related_groups(comparisons: Sequence[Node]) -> list[list[Node]]:
    """Leaves out each comparison that can come out either way, whatever the others do."""
    unknowns = {comparison: _free_numbers(*comparison.args[:2]) for comparison in comparisons}
    uses = Counter(number for numbers in unknowns.values() for number in numbers)
    while loose := [comparison for comparison in unknowns if _is_loose(comparison, uses)]:
        for comparison in loose:
            uses.subtract(unknowns.pop(comparison))
    return connected(list(unknowns), unknowns.__getitem__)


def _free_numbers(*numbers: Node) -> list[Node]:
    return [node for node in postorder(numbers, _understood) if not _understood(node) and constant_value(node) is None]


def _is_loose(comparison: Node, uses: Counter[Node]) -> bool:
    """Whether one side is a number that nothing else mentions, and that can pass the other side."""
    left, right = comparison.args[:2]
    for side, other in ((left, right), (right, left)):
        if side.op is Op.CALL and side.value == "abs" and (constant_value(other) or 0) > 0:
            side = side.args[0]
        if uses[side] == 1 and side not in _free_numbers(other):
            return True
    return False
