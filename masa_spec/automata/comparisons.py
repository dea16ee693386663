"""Which comparisons of readings constrain each other, and so need the solver.

The solver knows comparisons, negation, `abs`, `min` and `max` of single numbers. Any other term is one free number,
so that rounding and time-outs cannot change its answer.
"""

from collections import Counter
from collections.abc import Sequence

from masa_spec.automata.groups import connected
from masa_spec.ir.nodes import Node, Op, constant_value, postorder


def _understood(number: Node) -> Sequence[Node]:
    """The operands that the solver looks into; none for a constant or a free number."""
    if number.op is Op.SIGNAL:
        return number.args[:1]
    if number.op is Op.CALL and (
        number.value in ("neg", "abs") or (number.value in ("min", "max") and number.args[1:])
    ):
        return number.args
    return ()


def visible(node: Node) -> Sequence[Node]:
    """As `_understood`, for comparisons too, and with the presences that they and signals depend on."""
    return node.args if node.op in (Op.COMPARE, Op.SIGNAL) else _understood(node)


def related_groups(comparisons: Sequence[Node]) -> list[list[Node]]:
    """Leaves out each comparison that can come out either way, whatever the others do."""
    unknowns = {comparison: _free_numbers(*comparison.args[:2]) for comparison in comparisons}
    uses = Counter(number for numbers in unknowns.values() for number in numbers)
    while loose := [comparison for comparison in unknowns if _is_loose(comparison, uses)]:
        for comparison in loose:
            uses.subtract(unknowns.pop(comparison))
    return connected(list(unknowns), unknowns.__getitem__)


def fewest_outcomes(comparisons: Sequence[Node]) -> int:
    """A bound that needs no solver: n thresholds on one free number cut it into at least n + 1 ranges."""
    pairs = (comparison.args[:2] for comparison in comparisons)
    cuts = {(a, float(limit)) for a, b in pairs if _free_numbers(a) == [a] and (limit := constant_value(b)) is not None}
    return 1 + max(Counter(number for number, _ in cuts).values(), default=0)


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
