"""Makes a defined label of each comparison that stands in a formula, named by its text."""

from collections.abc import Container, Mapping

from masa_spec.diagnostics import Issue, Span
from masa_spec.ir.missing import Missing
from masa_spec.ir.nodes import Node, Op, is_reduction, label, postorder, substituted
from masa_spec.ir.properties import Located
from masa_spec.lowering.values import Attribute, Value, forbid, without
from masa_spec.syntax.tree import Expr, text_with
from masa_spec.util.text import shorten

Arguments = Mapping[str, Value]
_WITH_ITEMS = ("obs", "info", "action")
_ONE_NUMBER = (
    "a total over time is a `budget`; `norm` and the like take a whole array, so for each row write "
    "`exists i in 1..7: norm(obs[i, 0:2]) < 2`"
)
_LEFT_BY = {
    Attribute.READING: {Op.READ, Op.PREVIOUS},
    Attribute.SIGNAL: {Op.SIGNAL},
    Attribute.INEXACT: {Op.ARITHMETIC, Op.CALL, Op.COMPARE},
}


def text_of(expr: Expr, arguments: Arguments) -> str:
    """As it is written, on one line, with each parameter replaced by its argument."""
    replacements, stack = [], [expr] if arguments else []
    while stack:
        inner = stack.pop()
        if inner.kind in ("name", "quoted", "reading") and inner.value in arguments:
            replacements.append((inner.head, arguments[inner.value].text))
        if not inner.has_key:
            stack += reversed(inner.args)
    return shorten(text_with(expr, replacements), 200)


class InlineLabels:
    """`taken` are the spec's own names, and `defined` its labels that are not declared."""

    def __init__(self, taken: Container[str], defined: Container[str], missing: Missing) -> None:
        self._taken, self._defined, self._missing = taken, defined, missing
        self.written: dict[Node, tuple[Expr, Arguments]] = {}  # where each comparison first stands
        self.definitions: dict[str, Node] = {}
        self.spans: dict[str, Span] = {}
        self.contexts: list[Located] = []
        self._labels: dict[Node, Node] = {}

    def lift(self, value: Value, place: str, on_signals: bool = True) -> Value:
        """With labels for its comparisons of readings and, if `on_signals`, for those of signals alone."""
        forbid(value, place, Attribute.DURATION, Attribute.ARRAY)
        if Attribute.READING not in value.attributes and not (on_signals and Attribute.SIGNAL in value.attributes):
            return value
        node = self.lifted(value.node, value, on_signals)
        self.contexts.append(Located(node, value.span))
        left = {part.op for part in _outside_signals(node)}
        gone = [attribute for attribute, ops in _LEFT_BY.items() if left.isdisjoint(ops)]
        if Attribute.READING in gone:
            forbid(value, place, Attribute.SLICE)
        return Value(node, without(value.attributes, *gone), value.span)

    def lifted(self, root: Node, whole: Value, on_signals: bool = True) -> Node:
        reads = (Op.READ, Op.PREVIOUS, Op.SIGNAL) if on_signals else (Op.READ, Op.PREVIOUS)

        def replace(node: Node) -> Node | None:
            if node.op is not Op.COMPARE:
                return node if node.op is Op.SIGNAL or _takes_items(node) else None
            parts = _outside_signals(node)
            return self._label(node, parts, whole) if any(part.op in reads for part in parts) else node

        return substituted(root, replace)

    def _label(self, comparison: Node, parts: list[Node], whole: Value) -> Node:
        if comparison in self._labels:
            return self._labels[comparison]
        if comparison in self.written:
            text, span = text_of(*self.written[comparison]), self.written[comparison][0].span
        else:  # a bare reading or signal
            text, span = str(comparison.args[0].value), whole.span
        for part in parts:
            if part.op is Op.BROKEN or (part.op is Op.LABEL and part.value not in self._defined):
                message = f"a comparison of readings cannot hold `{part.value}`, which is not worked out from them"
                raise Issue("misplaced", span, message, f"put it beside the comparison, as in `{part.value} -> x < 1`")
            if is_reduction(part) and not _may_be_array(part.args[0]):
                raise Issue("type", span, f"this `{part.value}` takes an array, and has one number", _ONE_NUMBER)
        name, count = text, 1
        while name in self._taken or name in self.definitions:
            count += 1
            name = f"{text} != 0" if count == 2 and comparison not in self.written else f"{text} #{count}"
        self.definitions[name], self.spans[name], self._labels[comparison] = comparison, span, label(name)
        self._missing.define(name, comparison)
        return label(name)


def _may_be_array(root: Node) -> bool:
    parts = postorder([root], lambda node: () if node.op is Op.SIGNAL or is_reduction(node) else node.args)
    return any(part.op is Op.VECTOR or (part.op is Op.READ and part.value.source in _WITH_ITEMS) for part in parts)


def _takes_items(node: Node) -> bool:
    """Whether the comparisons inside it may be of arrays, and so are no labels."""
    return is_reduction(node) and any(part.op is Op.READ for part in _outside_signals(node))


def _outside_signals(root: Node) -> list[Node]:
    return postorder([root], lambda node: () if node.op is Op.SIGNAL else node.args)
