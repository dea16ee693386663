"""Lowers an expression whose names `Scope.check` has passed, expanding macros on the way."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import repeat
from typing import Any

from masa_spec.diagnostics import Issue, Span, replacements
from masa_spec.ir.nodes import FALSE, TRUE, Node, Op, Reading, constant, constant_value, make
from masa_spec.ir.properties import Trigger
from masa_spec.lowering import arithmetic, fragments, operators, values
from masa_spec.lowering.functions import lower_call
from masa_spec.lowering.inline_labels import Arguments, InlineLabels, text_of
from masa_spec.lowering.reading_steps import lower_reading
from masa_spec.lowering.scope import Scope
from masa_spec.lowering.values import TEMPORAL, Attribute, Value, as_constant, as_formula, as_whole
from masa_spec.syntax.keywords import COMPARISONS, FUTURE, PAST, REPEATED
from masa_spec.syntax.sources import PATTERNS
from masa_spec.syntax.tree import Expr, Macro
from masa_spec.util.recursion import Recursion, trampoline


class Expressions:
    def __init__(self, scope: Scope, inline: InlineLabels) -> None:
        self.scope, self.inline = scope, inline
        self._lowered = self._quantifiers = 0  # how many expressions so far, and how many quantifiers are open
        self._library_call: Span | None = None
        self.triggers: dict[Node, Trigger] = {}  # of the statement that is being lowered
        self._expansions: dict[tuple[Any, ...], Value] = {}

    def lower(self, expr: Expr) -> Value:
        self._quantifiers = 0
        try:
            return trampoline(self._lower(expr, {}))
        except Issue as issue:
            span = self._outside_library(issue.span)
            raise Issue(
                issue.code, span, issue.message, issue.hint, issue.fixes if span == issue.span else ()
            ) from None

    def _outside_library(self, span: Span) -> Span:
        """A place in a bundled macro becomes that of its call, which is where the user can mend it."""
        return self._library_call if span.source.name == PATTERNS and self._library_call else span

    def _lower(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        self._lowered += 1
        match expr.kind:
            case "name" | "quoted" | "call":
                return (yield from self._named(expr, arguments))
            case "operator" | "choice":
                return (yield from self._operator(expr, arguments))
            case "group":
                inside = yield self._lower(expr.args[0], arguments)
                return inside._replace(span=expr.span)
            case "number":
                return Value(constant(expr.value), {}, expr.span)
            case "truth":
                return Value(TRUE if expr.value else FALSE, {}, expr.span)
            case "chain":
                return arithmetic.chain(expr, (yield from self._each(expr.args, arguments)))
            case "power":
                return arithmetic.power(expr, (yield from self._each(expr.args, arguments)))
            case "duration":
                return self.scope.duration(expr.value, expr.span)
            case "vector":
                items = [
                    as_constant(item, "an item of a vector") for item in (yield from self._each(expr.args, arguments))
                ]
                return Value(make(Op.VECTOR, (), tuple(map(float, items))), {Attribute.ARRAY: expr.span}, expr.span)
            case "quantifier":
                return (yield from self._quantifier(expr, arguments))
            case "reading":
                return (yield from self._reading(expr, arguments))
            case "probability":
                return (yield from self._probability(expr, arguments))
        fixes = replacements(expr.span, f"{expr.value} == {expr.args[0].span.text}")
        raise Issue("call", expr.head, f"there is no option `{expr.value}` here", "to compare, write `==`", fixes)

    def _each(self, exprs: Sequence[Expr], arguments: Arguments) -> Recursion[list[Any]]:
        """None stands for an end of a range that is left out."""
        lowered = []
        for expr in exprs:
            lowered.append(None if expr.kind == "absent" else (yield self._lower(expr, arguments)))
        return lowered

    def _named(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        if expr.value in arguments:
            return arguments[expr.value]
        symbol = self.scope.resolve(expr)
        operands = yield from self._each(expr.args, arguments)
        if symbol is not None and symbol.macro is not None:
            if symbol.span.source.name == PATTERNS and expr.span.source.name != PATTERNS:
                self._library_call = expr.span
            expansion = yield from self._expand(symbol.macro, operands, expr, arguments)
            attributes = expansion.attributes
            if self._library_call is not None:
                attributes = {attribute: self._outside_library(span) for attribute, span in attributes.items()}
            return Value(expansion.node, attributes, expr.span)
        if expr.kind == "call":
            return self._noted(lower_call(expr, operands), expr, arguments)
        if symbol is None:
            return self._built_in(expr)
        if symbol.value is None:
            what = "test" if symbol.kind == "test" else f"{symbol.kind} property"
            message = f"`{expr.value}` is a {what} and has no value"
            hint = "a budget can count the violations of a `recovering safety` rule; to share a formula, use `def`"
            raise Issue("type", expr.span, message, hint)
        return Value(symbol.value.node, dict.fromkeys(symbol.value.attributes, expr.span), expr.span)

    def _built_in(self, name: Expr) -> Value:
        if name.value == "pi":
            return Value(constant(Fraction(repr(math.pi))), {}, name.span)
        if name.value == "period" and self.scope.period is not None:
            return Value(constant(self.scope.period), {Attribute.SECONDS: name.span}, name.span)
        attributes = dict.fromkeys((Attribute.READING, Attribute.BARE), name.span)
        return Value(make(Op.READ, (), Reading(name.value)), attributes, name.span)

    def _noted(self, value: Value, expr: Expr, arguments: Arguments) -> Value:
        if value.node.op is Op.COMPARE:
            self.inline.written.setdefault(value.node, (expr, arguments))
        return value

    def _expand(self, macro: Macro, operands: list[Value], call: Expr, outer: Arguments) -> Recursion[Value]:
        key = macro.name.span, *[(operand.node, operand.span, *operand.attributes.items()) for operand in operands]
        if key not in self._expansions:
            given = map(_as_argument, operands, call.args, repeat(outer))
            arguments = {name.value: operand for name, operand in zip(macro.parameters, given, strict=True)}
            self._expansions[key] = yield self._lower(macro.body, arguments)
        return self._expansions[key]

    def _operator(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        operands = yield from self._each(expr.operands, arguments)
        if expr.value in COMPARISONS:
            return self._noted(arithmetic.comparison(expr, operands), expr, arguments)
        if expr.value in FUTURE or expr.value in PAST:
            if expr.value in REPEATED and operands[0].node.op is Op.COMPARE:
                self.scope.issues += fragments.shifted_number(expr)
            interval = None
            if expr.bound:
                interval = operators.interval(expr.bound, (yield from self._each(expr.bound.args, arguments)))
            return operators.temporal(expr.value, operands, interval, expr.head, expr.span)
        if expr.value == "->":
            left, formula = expr.args[0], as_formula(operands[0])
            ungrouped = left.kind == "operator" and left.value == "G" and left.bound is None
            span, fixes = self._outside_library(operands[0].span), fragments.groupings(expr) if ungrouped else ()
            self.triggers.setdefault(formula, Trigger(formula, span, fixes))
        if not operands:
            raise Issue("call", expr.span, f"`{expr.value}` takes at least one argument")
        return operators.boolean(expr, operands)

    def _probability(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        bound = values.as_probability((yield self._lower(expr.args[0], arguments)))
        path = yield self._lower(expr.args[1], arguments)
        is_safety = Attribute.EVENTUALLY not in path.attributes
        node = make(Op.PROBABILITY, (as_formula(path),), (expr.value, bound, is_safety))
        self.scope.issues += fragments.probability_path(expr.args[1], path)
        attributes = values.without(path.attributes, *TEMPORAL, Attribute.EVENTUALLY, Attribute.ALWAYS)
        return Value(node, attributes | {Attribute.PROBABILITY: expr.head, Attribute.BARE: expr.span}, expr.span)

    def _reading(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        base = arguments[expr.value].node if expr.value in arguments else make(Op.READ, (), Reading(expr.value))
        if base.op is not Op.READ:
            raise Issue("type", expr.head, f"the argument for `{expr.value}` is not a reading, so it has no items")
        return (yield from lower_reading(expr, base.value, lambda part: self._lower(part, arguments)))

    def _quantifier(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        variable, domain, body = expr.args
        items = yield from self._each(domain.args, arguments)
        members: Iterator[Value]
        if domain.kind == "items":
            count, members = len(items), map(_as_argument, items, domain.args, repeat(arguments))
        else:
            first, last = (as_whole(end, "the end of a range") for end in items)
            count, members = (
                last - first + 1,
                (Value(constant(i), {}, domain.span, str(i)) for i in range(first, last + 1)),
            )
            if count < 1 and not self._quantifiers:  # inside another, as in `i + 1..n`, an empty one is usual
                hint = f"did you mean `{last}..{first}`?"
                raise Issue("bound", domain.span, "this range holds no number", hint, operators.swapping(domain))
        start, cases = self._lowered, []
        self._quantifiers += 1
        for member in members:
            cases.append((yield self._lower(body, {**arguments, variable.value: member})))
            self.scope.check_room((self._lowered - start) * count // len(cases), expr.span)
        self._quantifiers -= 1
        if not self._quantifiers:
            self.scope.add_nodes(self._lowered - start, expr.span)
        return operators.boolean(expr._replace(value="&" if expr.value == "forall" else "|"), cases)


def _as_argument(value: Value, expr: Expr, arguments: Arguments) -> Value:
    number = constant_value(value.node)
    if expr.kind == "chain" and number is not None and number.denominator == 1:
        return value._replace(text=str(number))
    text = text_of(expr, arguments)
    return value._replace(text=f"({text})" if expr.kind in ("chain", "operator", "power", "quantifier") else text)
