"""Lowers calls of the built-in functions."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from masa_spec.diagnostics import Issue, replacements
from masa_spec.ir import linear, predicates
from masa_spec.ir.nodes import (
    FALSE,
    NUMBER_OPS,
    TRUE,
    Node,
    Op,
    call,
    constant,
    constant_value,
    is_reduction,
    make,
    negation,
)
from masa_spec.lowering import arithmetic, operators
from masa_spec.lowering.values import (
    TEMPORAL,
    Attribute,
    Value,
    as_formula,
    as_number,
    as_whole,
    forbid,
    merged,
    without,
)
from masa_spec.syntax.keywords import FUNCTIONS
from masa_spec.syntax.tree import Expr
from masa_spec.util.text import counted

_EXACT: dict[str, Callable[..., Any]] = {
    "abs": abs, "floor": math.floor, "ceil": math.ceil, "round": round, "isnan": lambda _: 0,
    "min": lambda *xs: min(xs), "max": lambda *xs: max(xs), "sum": lambda *xs: sum(xs),
}  # fmt: skip
_ARRAYS = (Attribute.ARRAY, Attribute.SLICE)


def lower_call(expr: Expr, operands: list[Value]) -> Value:
    name, (least, most) = expr.value, FUNCTIONS[expr.value]
    if not least <= len(operands) <= (most or len(operands)):
        count = "at least one argument" if most is None else counted(most, "argument")
        raise Issue("call", expr.span, f"`{name}` takes {'up to ' if most and least < most else ''}{count}")
    whole = Value(TRUE, merged(operands), expr.span)
    if name not in ("min", "max") or whole.attributes.keys() != {Attribute.DURATION}:
        forbid(whole, f"`{name}`", Attribute.DURATION)
    if name in ("rise", "fall"):
        return operators.edge(expr, operands[0])
    if name in ("any", "all", "count") and (operands[1:] or Attribute.READING not in whole.attributes):
        return _over_operands(expr, operands)
    if name == "prev":
        return _previous(expr, operands[0])
    node = _number(expr, operands)
    attributes = without(whole.attributes, *_ARRAYS) if is_reduction(node) else whole.attributes
    if node.op is not Op.LINEAR:
        attributes = arithmetic.inexact(attributes, expr.head)
    if name in ("any", "all", "isnan"):
        node = FALSE if node.op is Op.LINEAR else predicates.comparison("!=", node, constant(0))
        return arithmetic.as_atom(Value(node, attributes, expr.span))
    return Value(node, attributes, expr.span)


def _over_operands(expr: Expr, operands: list[Value]) -> Value:
    """`any(a, b)` is `a | b`."""
    if expr.value != "count":
        return operators.boolean(expr._replace(value="|" if expr.value == "any" else "&"), operands)
    total = linear.combine((linear.indicator(_condition(operand, "`count`")), 1) for operand in operands)
    return Value(total, merged(operands), expr.span)


def _previous(expr: Expr, operand: Value) -> Value:
    if operand.node.op not in NUMBER_OPS:
        message = "`prev` takes a number, and this is a formula"
        fixes = replacements(expr.head, "Y " if operand.span.source is expr.span.source else None)
        raise Issue("type", operand.span, message, f"write `Y ({operand.span.quote()})`", fixes)
    if operand.attributes.keys().isdisjoint((Attribute.READING, Attribute.SIGNAL)):
        raise Issue("type", operand.span, "`prev` takes a reading or a signal", "for a formula over labels, write `Y`")
    return Value(make(Op.PREVIOUS, (operand.node,)), operand.attributes | {Attribute.READING: expr.span}, expr.span)


def _condition(value: Value, function: str) -> Node:
    forbid(value, function, *TEMPORAL, Attribute.PROBABILITY)
    return as_formula(value)


def _number(expr: Expr, operands: list[Value]) -> Node:
    name = expr.value
    if name in ("any", "all", "count"):
        return call(name, _condition(operands[0], f"`{name}`"))
    if name == "where":
        return _where(_condition(operands[0], "`where`"), *map(as_number, operands[1:]))
    numbers = list(map(as_number, operands))
    if name == "clip":
        return _applied(expr, "min", [_applied(expr, "max", numbers[:2]), numbers[2]])
    if name == "round" and numbers[1:]:
        return _rounded(expr, numbers[0], as_whole(operands[1], "a number of decimals"))
    return _applied(expr, name, numbers)


def _where(condition: Node, then: Node, otherwise: Node) -> Node:
    """Between two constants it stays exact, so that a cost may use it."""
    high, low = constant_value(then), constant_value(otherwise)
    if high is None or low is None:
        return call("where", condition, then, otherwise)
    return linear.from_terms([(condition, high), (negation(condition), low)])


def _rounded(expr: Expr, number: Node, decimals: int) -> Node:
    if abs(decimals) > 100:
        raise Issue("limit", expr.span, "a number is rounded to at most 100 decimals")
    if (value := constant_value(number)) is not None:
        return constant(round(value, decimals))
    scale, (up, down) = constant(10 ** abs(decimals)), "*/" if decimals >= 0 else "/*"
    return make(Op.ARITHMETIC, (call("round", make(Op.ARITHMETIC, (number, scale), up)), scale), down)


def _applied(expr: Expr, name: str, numbers: list[Node]) -> Node:
    values = [value for value in map(constant_value, numbers) if value is not None]
    if len(values) < len(numbers):
        return call(name, *numbers)
    if name in _EXACT:
        return arithmetic.folded(Fraction(_EXACT[name](*values)), expr.span)
    if name == "sqrt" and values[0] < 0:
        raise Issue("number", expr.span, "the square root of a negative number")
    return arithmetic.folded(lambda: getattr(math, "hypot" if name == "norm" else name)(*values), expr.span)
