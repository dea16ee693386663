"""Lowers an expression whose names `Scope.check` has passed, expanding macros on the way."""

from collections.abc import Sequence
from typing import Any

from masa_spec.diagnostics import Issue
from masa_spec.ir.nodes import FALSE, TRUE, Get, Node, Op, Reading, Slice, constant, make
from masa_spec.ir.properties import Trigger
from masa_spec.lowering import arithmetic, fragments, operators, values
from masa_spec.lowering.scope import Scope
from masa_spec.lowering.values import TEMPORAL, Attribute, Value, as_constant, as_formula, as_whole
from masa_spec.syntax.keywords import COMPARISONS, FUTURE, PAST
from masa_spec.syntax.tree import Expr, Macro
from masa_spec.util.recursion import Recursion, trampoline

Arguments = dict[str, Value]


class Expressions:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.triggers: dict[Node, Trigger] = {}  # of the statement that is being lowered
        self._expansions: dict[tuple[Any, ...], Value] = {}

    def lower(self, expr: Expr) -> Value:
        return trampoline(self._lower(expr, {}))

    def _lower(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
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
            case "reading":
                return (yield from self._reading(expr, arguments))
            case "probability":
                return (yield from self._probability(expr, arguments))
        raise Issue("call", expr.head, f"there is no option `{expr.value}` here", "to compare, write `==`")

    def _each(self, exprs: Sequence[Expr], arguments: Arguments) -> Recursion[list[Any]]:
        """None stands for an end of a range that is left out."""
        lowered = []
        for expr in exprs:
            lowered.append(None if expr.kind == "absent" else (yield self._lower(expr, arguments)))
        return lowered

    def _named(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        if expr.value in arguments:
            return arguments[expr.value]
        symbol = self.scope.find(expr.value, expr.span)
        operands = yield from self._each(expr.args, arguments)
        if symbol is not None and symbol.macro is not None:
            expansion = yield from self._expand(symbol.macro, operands)
            return expansion._replace(span=expr.span)
        if expr.kind == "call":
            return arithmetic.call(expr, operands)
        if symbol is None:
            return Value(make(Op.READ, (), Reading(expr.value)), {Attribute.READING: expr.span}, expr.span)
        if symbol.value is None:
            what = "test" if symbol.kind == "test" else f"{symbol.kind} property"
            message = f"`{expr.value}` is a {what} and has no value"
            hint = "a budget can count the violations of a `recovering safety` rule; to share a formula, use `def`"
            raise Issue("type", expr.span, message, hint)
        return Value(symbol.value.node, dict.fromkeys(symbol.value.attributes, expr.span), expr.span)

    def _expand(self, macro: Macro, operands: list[Value]) -> Recursion[Value]:
        key = macro.name.value, *[(operand.node, operand.span, *operand.attributes.items()) for operand in operands]
        if key not in self._expansions:
            arguments = {name.value: operand for name, operand in zip(macro.parameters, operands, strict=True)}
            self._expansions[key] = yield self._lower(macro.body, arguments)
        return self._expansions[key]

    def _operator(self, expr: Expr, arguments: Arguments) -> Recursion[Value]:
        operands = yield from self._each(expr.operands, arguments)
        if expr.value in COMPARISONS:
            return arithmetic.comparison(expr, operands)
        if expr.value in FUTURE or expr.value in PAST:
            interval = None
            if expr.bound:
                interval = operators.interval(expr.bound, (yield from self._each(expr.bound.args, arguments)))
            return operators.temporal(expr.value, operands, interval, expr.head, expr.span)
        if expr.value == "->":
            left, formula = expr.args[0], as_formula(operands[0])
            ungrouped = left.kind == "operator" and left.value == "G" and left.bound is None
            self.triggers.setdefault(formula, Trigger(formula, operands[0].span, ungrouped))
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
        steps = base.value.steps
        for step in expr.args:
            if steps and isinstance(steps[-1], Get):
                raise Issue("type", step.span, "`.get` gives a number, so nothing can follow it")
            steps += ((yield from self._step(step, arguments)),)
        return Value(make(Op.READ, (), Reading(base.value.source, steps)), {Attribute.READING: expr.span}, expr.span)

    def _step(self, step: Expr, arguments: Arguments) -> Recursion[str | int | Slice | Get]:
        if step.kind == "field":
            return step.value
        if step.kind == "slice":
            ends = yield from self._each(step.args, arguments)
            return Slice(*[None if end is None else as_whole(end, "an index") for end in ends])
        key = step.args[0]
        if step.kind == "index":
            return key.value if key.kind == "quoted" else as_whole((yield self._lower(key, arguments)), "an index")
        if key.kind != "quoted":
            raise Issue("type", key.span, "the key must be in double quotes", 'write `.get("key", 0)`')
        default = yield self._lower(step.args[1], arguments)
        if default.node in (TRUE, FALSE):
            return Get(key.value, float(default.node is TRUE))
        return Get(key.value, float(as_constant(default, "a default")))
