"""Where readings are missing, and what formulas then come to, in Kleene's three-valued logic.

Only an episode's first positions can lack a reading. There, each label or signal that may be missing has a *hidden
label* that says whether it is. A missing label is false, and a missing signal is 0.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from masa_spec.ir import linear
from masa_spec.ir.nodes import (
    CONNECTIVES,
    NUMBER_OPS,
    TRUE,
    Node,
    Op,
    call,
    conjunction,
    constant,
    constant_value,
    disjunction,
    is_reduction,
    label,
    make,
    negation,
    postorder,
)
from masa_spec.ir.predicates import STEPPED, presence
from masa_spec.util.recursion import Recursion, trampoline

_SUFFIX = "\nis missing"  # no spec can write such a name


def hidden_label(name: str) -> str:
    return name + _SUFFIX


def is_hidden(name: str) -> bool:
    return name.endswith(_SUFFIX)


def visible_name(name: str) -> str:
    """The label or signal that a hidden label is about."""
    return name.removesuffix(_SUFFIX)


class Ternary(NamedTuple):
    """Two formulas for one that may be undecided: where it is true, and where it is not false."""

    surely: Node
    possibly: Node

    @property
    def undecided(self) -> Node:
        return conjunction([self.possibly, negation(self.surely)]) if self.surely is not self.possibly else _NEVER

    def where_known(self, known: Node) -> "Ternary":
        return Ternary(conjunction([self.surely, known]), disjunction([self.possibly, negation(known)]))


_NEVER = negation(TRUE)


def connect(node: Node, operands: Sequence[Ternary]) -> Ternary:
    """The truth of a Boolean connective, from that of its operands."""
    surely, possibly = [truth.surely for truth in operands], [truth.possibly for truth in operands]
    if node.op is Op.NOT:
        return Ternary(negation(possibly[0]), negation(surely[0]))
    if node.op is Op.AND:
        return Ternary(conjunction(surely), conjunction(possibly))
    if surely == possibly:
        same = make(node.op, tuple(surely), node.value)
        return Ternary(same, same)
    if node.op is Op.IFF:
        return Ternary(both_or_neither(surely, possibly), both_or_neither(possibly, surely))
    most = [
        truth.possibly if weight > 0 else truth.surely for truth, weight in zip(operands, node.value[0], strict=True)
    ]
    least = [
        truth.surely if weight > 0 else truth.possibly for truth, weight in zip(operands, node.value[0], strict=True)
    ]
    return Ternary(make(Op.AT_MOST, tuple(most), node.value), make(Op.AT_MOST, tuple(least), node.value))


def both_or_neither(both: Sequence[Node], neither: Sequence[Node]) -> Node:
    """`a <-> b`, with one form of the operands where they stand plain and another where they stand negated."""
    return disjunction([conjunction(both), conjunction(map(negation, neither))])


class Missing:
    """`depths` has the number of first positions at which each label or signal may be missing, if there are any."""

    def __init__(self, depths: dict[str, int]) -> None:
        self.depths = depths
        self._depth: dict[Node, int] = {}
        self._truth: dict[Node, Ternary] = {}
        self._known: dict[Node, Node] = {}
        self._complete: dict[Node, Node] = {}  # where every reading under a node is there

    def define(self, name: str, definition: Node) -> None:
        if depth := self.depth(definition):
            self.depths[name] = depth

    def depth(self, node: Node) -> int:
        self._visit(node)
        return self._depth[node]

    def truth(self, formula: Node) -> Ternary:
        """For a formula about one position."""
        self._visit(formula)
        return self._truth[formula]

    def known(self, node: Node) -> Node:
        """Where a number or a formula is not missing."""
        self._visit(node)
        return self._known[node]

    def or_zero(self, number: Node) -> Node:
        known = self.known(number)
        return number if known is TRUE else call("where", known, number, constant(0))

    def cost(self, cost: Node) -> Node:
        """With each term 0 where it reads something missing."""
        return trampoline(self._cost(cost))

    def _cost(self, cost: Node) -> Recursion[Node]:
        if not self.depth(cost) or cost.op is Op.SIGNAL:
            return cost
        if cost.op is Op.LINEAR:
            return linear.from_terms((self.truth(formula).surely, weight) for formula, weight in linear.terms(cost))
        if not _is_linear(cost):
            return self.or_zero(cost)
        operands = yield [self._cost(arg) for arg in cost.args]
        return make(cost.op, tuple(operands), cost.value)

    def _visit(self, root: Node) -> None:
        for node in postorder([root], lambda node: () if node in self._depth else self._operands(node)):
            if node in self._depth:
                continue
            operands = self._operands(node)
            depth = max([self._depth[operand] for operand in operands], default=0)
            known = _all_of(self._known[operand] for operand in operands)
            complete = _all_of(self._complete[operand] for operand in operands)
            if node.op is Op.PREVIOUS:
                depth, known = depth + 1, STEPPED if known is TRUE else conjunction([STEPPED, make(Op.WAS, (known,))])
                complete = known
            elif node.op is Op.READ and (flag := presence(node.value)) is not None:
                depth, known, complete = 1, flag, flag
            elif node.op in (Op.LABEL, Op.SIGNAL) and node.value in self.depths:
                depth = self.depths[node.value]
                known = complete = negation(label(hidden_label(node.value)))
            elif is_reduction(node):  # its items are missing together
                known = complete
            if node.op in CONNECTIVES and depth:
                self._truth[node] = connect(node, [self._truth[operand] for operand in operands])
                known = negation(self._truth[node].undecided)
            elif node.op is Op.LABEL:
                self._truth[node] = Ternary(node, disjunction([node, negation(known)]))
            elif node.op not in NUMBER_OPS:
                self._truth[node] = Ternary(node, node).where_known(known)
            self._depth[node], self._known[node], self._complete[node] = depth, known, complete

    def _operands(self, node: Node) -> Sequence[Node]:
        if node.op is Op.SIGNAL:
            return () if node.value in self.depths else node.args[:1]
        return node.args[:2] if node.op is Op.COMPARE else node.args

    def in_label_set(self, comparison: Node) -> Node:
        """A comparison as `labels_of` gives it, which is false on a missing signal."""
        parts = postorder([comparison], lambda node: () if node.op is Op.SIGNAL else node.args)
        return conjunction([comparison, *(self.known(part) for part in parts if part.op is Op.SIGNAL)])


def _all_of(formulas: Iterable[Node]) -> Node:
    return conjunction(part for f in formulas for part in (f.args if f.op is Op.AND else [f]))


def _is_linear(number: Node) -> bool:
    """Whether it only adds its operands, or scales one by a constant."""
    if number.op is Op.CALL:
        return number.value in ("neg", "sum")
    left, right = (constant_value(arg) is not None for arg in number.args)
    return number.value in ("+", "-") or (number.value == "*" and (left or right)) or (number.value == "/" and right)
