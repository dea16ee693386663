"""The robustness of defined labels, as further signals, so that every reader of signals gives them."""

import math
from collections.abc import Collection, Mapping

from masa_spec.ir.missing import Missing, hidden_label
from masa_spec.ir.monotone import expanded
from masa_spec.ir.nodes import TRUE, Node, Op, call, constant, constant_value, is_reduction, make, postorder
from masa_spec.ir.properties import Module
from masa_spec.util.recursion import Recursion, trampoline

_INFINITY, _MINUS_INFINITY = (make(Op.LINEAR, (), ((), end)) for end in (math.inf, -math.inf))
_ZERO = constant(0)


def margin_signal(label: str) -> str:
    """A missing atom is -inf in a label's own. In its hidden label's, it is +inf."""
    return label + "\nmargin"  # no spec can write such a name


def side_signal(label: str, side: int) -> str:
    return f"{label}\nside {side}"


def sides_of(definition: Node) -> tuple[Node, ...]:
    """The number and the threshold of a label that is one comparison, and otherwise nothing."""
    if definition.op is not Op.COMPARE or _is_quantifier(definition.args[0]):
        return ()
    left, right = definition.args[:2]
    return (left, right) if constant_value(left) is None else (right, left)


def measured_labels(module: Module) -> set[str]:
    """The defined labels whose margin can be finite: those that hold a comparison, and not only bare readings."""
    found, inequalities = set[str](), set(module.inequalities)
    for name, definition in module.definitions.items():
        for node in postorder([definition], lambda node: () if node.op is Op.SIGNAL else node.args):
            is_comparison = node.op is Op.COMPARE and (node.value != "!=" or node in inequalities)
            if is_comparison or (node.op is Op.LABEL and node.value in found):
                found.add(name)
    return found


class Margins:
    """With no `missing`, nothing is. If `guarded`, a comparison that meets a NaN is 0, and so decides nothing."""

    def __init__(self, inequalities: Collection[Node], missing: Missing | None, guarded: bool) -> None:
        self._inequalities, self._missing, self._guarded = inequalities, missing, guarded
        self._done: dict[tuple[Node, bool | None], Node] = {}

    def signals(self, definitions: Mapping[str, Node], missable: Collection[str], sides: bool) -> dict[str, Node]:
        found = {}
        for name, formula in definitions.items():
            found[margin_signal(name)] = trampoline(self._of(formula, False))
            if name in missable:
                found[margin_signal(hidden_label(name))] = trampoline(self._of(formula, True))
            for i, side in enumerate(sides_of(formula) if sides else ()):
                found[side_signal(name, i)] = side
        return found

    def _of(self, formula: Node, lean: bool | None) -> Recursion[Node]:
        """`lean` is what a missing atom counts as. It is None inside an array, whose items are missing together."""
        if (formula, lean) not in self._done:
            self._done[formula, lean] = yield from self._made(formula, lean)
        return self._done[formula, lean]

    def _made(self, formula: Node, lean: bool | None) -> Recursion[Node]:
        if formula is TRUE:
            return _INFINITY
        if formula.op is Op.NOT:
            return call("neg", (yield self._of(formula.args[0], None if lean is None else not lean)))
        if formula.op is Op.AND:
            operands = yield [self._of(arg, lean) for arg in formula.args]
            return call("min", *operands) if operands[1:] else operands[0]
        if formula.op is not Op.COMPARE:
            return (yield self._of(expanded(formula), lean))
        margin = yield from self._compared(formula)
        known = TRUE if self._missing is None or lean is None else self._missing.known(formula)
        return margin if known is TRUE else call("where", known, margin, _INFINITY if lean else _MINUS_INFINITY)

    def _compared(self, comparison: Node) -> Recursion[Node]:
        (left, right), operator = comparison.args[:2], comparison.value
        if operator == "!=" and _is_quantifier(left):
            return call("max" if left.value == "any" else "min", (yield self._of(left.args[0], None)))
        if operator == "!=" and (comparison not in self._inequalities or left.value == "isnan"):
            return call("where", comparison, _INFINITY, _MINUS_INFINITY)
        if operator in ("<", "<="):
            left, right = right, left
        margin = left if right is _ZERO else make(Op.ARITHMETIC, (left, right), "-")
        if operator in ("==", "!="):
            margin = call("abs", margin) if operator == "!=" else call("neg", call("abs", margin))
        if not self._guarded:
            return margin
        return call("where", make(Op.COMPARE, (call("isnan", margin), _ZERO), "!="), _ZERO, margin)


def _is_quantifier(number: Node) -> bool:
    return is_reduction(number) and number.value in ("any", "all")
