"""Lowers arithmetic: exactly while it is over labels and constants, in floats once it meets a reading."""

import math
from collections.abc import Callable
from fractions import Fraction

from masa_spec.diagnostics import Issue, Span, replacements
from masa_spec.ir import linear, predicates
from masa_spec.ir.nodes import TRUE, Node, Op, constant, constant_value, make
from masa_spec.lowering.values import Attribute, Attributes, Value, as_number, forbid, is_duration, merged
from masa_spec.syntax.builder import MAX_DIGITS
from masa_spec.syntax.tree import Expr

MAX_TERMS = 100_000
_LARGEST = 10**MAX_DIGITS


def chain(expr: Expr, operands: list[Value]) -> Value:
    """A run of `+` and `-`, or of `*` and `/`, from left to right."""
    signs, numbers, attributes = expr.value, [as_number(operand) for operand in operands], merged(operands)
    if Attribute.DURATION in attributes:
        attributes = _of_durations(expr, operands)
    exact = next((i for i, number in enumerate(numbers) if number.op is not Op.LINEAR), len(numbers))
    if signs[0] != "*" and exact:  # all at once, or a long sum would take quadratic time
        result = linear.combine((numbers[i], -1 if signs[i] == "-" else 1) for i in range(exact))
    else:
        result, exact = make(Op.CALL, (numbers[0],), "neg") if signs[0] == "-" else numbers[0], 1
    for sign, number, operand in zip(signs[exact:], numbers[exact:], operands[exact:], strict=True):
        divisor = constant_value(number) if sign in "/%" else None
        if divisor == 0:
            raise Issue("number", operand.span, "division by zero")
        if sign == "%" and divisor is not None and (dividend := constant_value(result)) is not None:
            result = constant(dividend % divisor)
        elif sign == "/" and result.op is Op.LINEAR and divisor is not None:
            result = _in_range(linear.combine([(result, 1 / divisor)]), expr.span)
        elif result.op is Op.LINEAR and number.op is Op.LINEAR and sign == "*":
            if (len(result.args) + 1) * (len(number.args) + 1) > MAX_TERMS:
                message = f"multiplied out, this is past the limit of {MAX_TERMS:,} terms"
                raise Issue("limit", expr.span, message, "write it as a sum of fewer products")
            result = _in_range(linear.multiply(result, number), expr.span)
        else:
            result = make(Op.ARITHMETIC, (result, number), sign)
            attributes = inexact(attributes, operand.span)
    return Value(_in_range(result, expr.span), attributes, expr.span)


def _of_durations(expr: Expr, operands: list[Value]) -> Attributes:
    """They may be added, and scaled by a number. One divided by another is a number."""
    timed = [sign for sign, operand in zip(expr.value, operands, strict=True) if is_duration(operand)]
    power = timed.count("*") - timed.count("/") if expr.value[0] == "*" else 1
    attributes = merged(operands)
    if attributes.keys() != {Attribute.DURATION} or power not in (0, 1):
        forbid(Value(TRUE, attributes, expr.span), "this arithmetic", Attribute.DURATION)
    return attributes if power else {}


def power(expr: Expr, operands: list[Value]) -> Value:
    base, exponent = map(as_number, operands)
    result = Value(make(Op.ARITHMETIC, (base, exponent), "**"), merged(operands), expr.span)
    forbid(result, "a power", Attribute.DURATION)
    x, y = constant_value(base), constant_value(exponent)
    if x is None and y == 2:  # as numpy does, since a product is quicker
        result = result._replace(node=make(Op.ARITHMETIC, (base, base), "*"))
    if x is None or y is None:
        return result._replace(attributes=inexact(result.attributes, expr.head))
    is_exact = y.denominator == 1 and abs(y) <= 1000 and (x or y >= 0)
    return result._replace(node=folded(x ** int(y) if is_exact else lambda: math.pow(x, y), expr.span))


def folded(value: Fraction | Callable[[], float], span: Span) -> Node:
    """A constant. A function gives a float, which counts as the decimal that it prints as."""
    try:
        return _in_range(constant(value if isinstance(value, Fraction) else Fraction(repr(value()))), span)
    except (ValueError, OverflowError):
        raise Issue("number", span, "this has no finite value") from None


def comparison(expr: Expr, operands: list[Value]) -> Value:
    left, right = map(as_number, operands)
    is_arrow = expr.value == "<" and expr.head.end == expr.args[1].span.start and expr.args[1].value == "-"
    if is_arrow and right.args and right.op is Op.LINEAR:
        arrow = f"{expr.args[1].args[0].span.text} -> {expr.args[0].span.text}"
        fixes = replacements(expr.span, arrow) + replacements(expr.head, "< ")
        raise Issue("syntax", expr.head, "there is no operator `<-`", "write `b -> a`, or to compare, `a < -b`", fixes)
    build = linear.compare if left.op is Op.LINEAR and right.op is Op.LINEAR else predicates.comparison
    result = Value(build(expr.value, left, right), merged(operands), expr.span)
    forbid(result, "a comparison", Attribute.DURATION)
    return as_atom(result)


def as_atom(value: Value) -> Value:
    """A comparison of readings is about one position, as a label is."""
    if Attribute.READING in value.attributes or Attribute.SIGNAL in value.attributes:
        return value._replace(attributes=value.attributes | {Attribute.BARE: value.span})
    return value


def inexact(attributes: Attributes, span: Span) -> Attributes:
    return attributes if Attribute.INEXACT in attributes else attributes | {Attribute.INEXACT: span}


def _in_range(number: Node, span: Span) -> Node:
    if number.op is Op.LINEAR:
        for _, weight in linear.terms(number):
            if weight.denominator > _LARGEST or abs(weight.numerator) >= _LARGEST * weight.denominator:
                raise Issue("limit", span, f"this number is past the limit of {MAX_DIGITS} digits around the point")
    return number
