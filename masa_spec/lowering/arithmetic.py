"""Lowers arithmetic: exactly while it is over labels and constants, in floats once it meets a reading."""

import math
from fractions import Fraction

from masa_spec.diagnostics import Issue, Span
from masa_spec.ir import linear, predicates
from masa_spec.ir.nodes import Node, Op, constant, constant_value, make
from masa_spec.lowering.values import Attribute, Attributes, Value, as_number, merged
from masa_spec.syntax.builder import MAX_DIGITS
from masa_spec.syntax.tree import Expr

MAX_TERMS = 100_000
_LARGEST = 10**MAX_DIGITS


def chain(expr: Expr, operands: list[Value]) -> Value:
    """A run of `+` and `-`, or of `*` and `/`, from left to right."""
    signs, numbers, attributes = expr.value, [as_number(operand) for operand in operands], merged(operands)
    exact = next((i for i, number in enumerate(numbers) if number.op is not Op.LINEAR), len(numbers))
    if signs[0] != "*" and exact:  # all at once, or a long sum would take quadratic time
        result = linear.combine((numbers[i], -1 if signs[i] == "-" else 1) for i in range(exact))
    else:
        result, exact = make(Op.CALL, (numbers[0],), "neg") if signs[0] == "-" else numbers[0], 1
    for sign, number, operand in zip(signs[exact:], numbers[exact:], operands[exact:], strict=True):
        divisor = constant_value(number) if sign == "/" else None
        if divisor == 0:
            raise Issue("number", operand.span, "division by zero")
        if result.op is Op.LINEAR and divisor is not None:
            result = _in_range(linear.combine([(result, 1 / divisor)]), expr.span)
        elif result.op is Op.LINEAR and number.op is Op.LINEAR and sign == "*":
            if (len(result.args) + 1) * (len(number.args) + 1) > MAX_TERMS:
                message = f"multiplied out, this is past the limit of {MAX_TERMS:,} terms"
                raise Issue("limit", expr.span, message, "write it as a sum of fewer products")
            result = _in_range(linear.multiply(result, number), expr.span)
        else:
            result = make(Op.ARITHMETIC, (result, number), sign)
            attributes = _inexact(attributes, operand.span)
    return Value(_in_range(result, expr.span), attributes, expr.span)


def comparison(expr: Expr, operands: list[Value]) -> Value:
    left, right = map(as_number, operands)
    is_arrow = expr.value == "<" and expr.head.end == expr.args[1].span.start and expr.args[1].value == "-"
    if is_arrow and right.args and right.op is Op.LINEAR:
        raise Issue("syntax", expr.head, "there is no operator `<-`", "write `b -> a`, or to compare, `a < -b`")
    build = linear.compare if left.op is Op.LINEAR and right.op is Op.LINEAR else predicates.comparison
    return Value(build(expr.value, left, right), merged(operands), expr.span)


def call(expr: Expr, operands: list[Value]) -> Value:
    name, numbers = expr.value, [as_number(operand) for operand in operands]
    if not numbers or (name in ("abs", "sqrt") and len(numbers) > 1):
        count = "one" if name in ("abs", "sqrt") else "at least one"
        raise Issue("call", expr.span, f"`{name}` takes {count} argument")
    values = [value for value in map(constant_value, numbers) if value is not None]
    if len(values) < len(numbers):
        return Value(make(Op.CALL, tuple(numbers), name), _inexact(merged(operands), expr.head), expr.span)
    if name == "sqrt" and values[0] < 0:
        raise Issue("number", expr.span, "the square root of a negative number")
    return Value(_in_range(constant(_fold(name, values)), expr.span), merged(operands), expr.span)


def _fold(name: str, values: list[Fraction]) -> Fraction:
    if name in ("sqrt", "norm"):
        return Fraction(repr(math.sqrt(values[0]) if name == "sqrt" else math.hypot(*values)))
    return {"abs": abs(values[0]), "min": min(values), "max": max(values), "sum": sum(values, Fraction(0))}[name]


def _inexact(attributes: Attributes, span: Span) -> Attributes:
    return attributes if Attribute.INEXACT in attributes else attributes | {Attribute.INEXACT: span}


def _in_range(number: Node, span: Span) -> Node:
    if number.op is Op.LINEAR:
        for _, weight in linear.terms(number):
            if weight.denominator > _LARGEST or abs(weight.numerator) >= _LARGEST * weight.denominator:
                raise Issue("limit", span, f"this number is past the limit of {MAX_DIGITS} digits around the point")
    return number
