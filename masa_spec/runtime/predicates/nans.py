"""Which NaNs matter. One in an operand of `&`, `|`, `->` or `where` that does not decide the result is harmless."""

from collections.abc import Sequence

from masa_spec.ir.missing import Missing, Ternary, connect
from masa_spec.ir.nodes import (
    CONNECTIVES,
    FALSE,
    NUMBER_OPS,
    TRUE,
    Node,
    Op,
    Reading,
    call,
    conjunction,
    constant,
    constant_value,
    disjunction,
    is_reduction,
    make,
    negation,
    postorder,
    substituted,
)
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.smt.comparisons import visible

#: Whether the declared labels are at hand, so that they can be guards.
HAS_LABELS = make(Op.PRESENT, (), Reading(SUPPLIED))
_NAN = make(Op.ARITHMETIC, (constant(0), constant(0)), "/")


class Nans:
    """A comparison that meets a NaN is undecided, and a number that needs an undecided formula is NaN.

    With no `missing`, nothing is, and signals are given as they are.
    """

    def __init__(self, missing: Missing | None) -> None:
        self._missing = missing
        self._spread: dict[Node, Node] = {}
        self._truth: dict[Node, Ternary] = {}
        self._spoilt: dict[Node, Node] = {}

    def spread(self, node: Node) -> Node:
        """The same number or formula, in which a NaN also passes through the formulas inside numbers."""
        for part in postorder([node], lambda part: () if part in self._spread else self._operands(part)):
            if part not in self._spread:
                self._spread[part] = self._number(part) if part.op in NUMBER_OPS else self._formula(part)
        return self._spread[node]

    def spoilt(self, formula: Node) -> Node:
        """Where a NaN leaves a formula undecided."""
        self.spread(formula)
        return self._spoilt[formula]

    def is_nan(self, number: Node, user: Node) -> Node:
        """Where `number` is NaN, and the comparison or signal that uses it is not missing."""
        if constant_value(number) is not None:
            return FALSE
        return conjunction([_is_nan(self.spread(number)), self._known(user)])

    def on_zeros(self, comparison: Node) -> Node:
        """With 0 for each NaN, so that comparisons whose NaN is harmless still give a feasible label set."""

        def replace(node: Node) -> Node | None:
            if node.op is Op.SIGNAL or node.op is Op.PRESENT or constant_value(node) is not None:
                return node
            return None if visible(node) else call("where", _is_nan(node), constant(0), node)

        return substituted(self.spread(comparison), replace)

    def _known(self, node: Node) -> Node:
        return TRUE if self._missing is None else self._missing.known(node)

    def _operands(self, node: Node) -> Sequence[Node]:
        if node.op is Op.SIGNAL:
            return () if self._missing is None else node.args[:1]
        if node.op is Op.COMPARE:
            return node.args[:2]
        return node.args if node.op in CONNECTIVES or node.op in NUMBER_OPS else ()

    def _rebuilt(self, node: Node) -> Node:
        operands = tuple(self._spread[operand] for operand in self._operands(node))
        if operands == node.args[: len(operands)]:
            return node
        return make(node.op, operands + node.args[len(operands) :], node if node.op is Op.PREVIOUS else node.value)

    def _formula(self, node: Node) -> Node:
        rebuilt, truth, spoilt = self._rebuilt(node), Ternary(FALSE, TRUE), FALSE
        if node.op is Op.COMPARE:
            spoilt = disjunction(self.is_nan(side, node) for side in node.args[:2])
            truth = Ternary(rebuilt, rebuilt).where_known(conjunction([self._known(node), negation(spoilt)]))
        elif node.op in CONNECTIVES:
            truth = connect(node, [self._truth[arg] for arg in node.args])
            spoilt = conjunction([disjunction(self._spoilt[arg] for arg in node.args), truth.undecided])
        elif node.op in (Op.LABEL, Op.BROKEN):
            truth = Ternary(node, node).where_known(HAS_LABELS)
        self._truth[node], self._spoilt[node] = truth, spoilt
        return rebuilt

    def _number(self, node: Node) -> Node:
        spoilt = disjunction(self._spoilt[arg] for arg in self._operands(node) if arg.op not in NUMBER_OPS)
        if spoilt is not FALSE and is_reduction(node):
            spoilt, truth = _for_some(spoilt), self._truth[node.args[0]]
            if node.value in ("any", "all"):
                decided = _for_some(truth.surely if node.value == "any" else negation(truth.possibly))
                spoilt = conjunction([spoilt, negation(decided)])
        return self._rebuilt(node) if spoilt is FALSE else call("where", spoilt, _NAN, self._rebuilt(node))


def _is_nan(number: Node) -> Node:
    return make(Op.COMPARE, (number, number), "!=")


def _for_some(items: Node) -> Node:
    return FALSE if items is FALSE else make(Op.COMPARE, (call("any", items), constant(0)), "!=")
