"""Lowers the Boolean and temporal operators, and their bounds. `polarity.py` then leaves only `U` and `S`."""

import math
from collections.abc import Callable
from fractions import Fraction

from masa_spec.diagnostics import Fix, Issue, Span, replacements
from masa_spec.ir.nodes import Node, Op, at_most_one, conjunction, disjunction, make, negation
from masa_spec.lowering.polarity import NEGATIONS
from masa_spec.lowering.values import (
    Attribute,
    Value,
    as_formula,
    as_steps,
    as_whole,
    forbid,
    is_duration,
    merged,
    negated,
    without,
)
from masa_spec.syntax.keywords import PAST, REPEATED
from masa_spec.syntax.tree import Expr

MAX_BOUND = 1_000_000

Ends = tuple[int, int | None]


def boolean(expr: Expr, operands: list[Value]) -> Value:
    if expr.value == "!" and expr.args[0].kind == "chain":
        hint = "write `(!a) + b`, or `!(a + b > 0)`"
        whole, first = expr.args[0].span, expr.span.through(expr.args[0].args[0].span)
        fixes = replacements(first, f"({first.text})") + replacements(whole, f"({whole.text} > 0)")
        raise Issue("type", expr.span, "this `!` covers the whole sum or product", hint, fixes)
    formulas, attributes = [as_formula(operand) for operand in operands], merged(operands)
    match expr.value:
        case "&":
            node = conjunction(formulas)
        case "|":
            node = _disjunction(formulas)
        case "!":
            node, attributes = negation(formulas[0]), negated(attributes)
        case "->":
            node = _disjunction([negation(formulas[0]), formulas[1]])
            attributes = operands[1].attributes | negated(operands[0].attributes)
        case "<->":
            node, attributes = make(Op.IFF, tuple(formulas)), negated(attributes) | attributes
        case "initially":
            node, attributes = formulas[0], without(attributes, Attribute.BARE) | {Attribute.INITIALLY: expr.head}
        case "atmostone":
            node, attributes = at_most_one(formulas), negated(attributes)
        case _:
            node = conjunction([at_most_one(formulas), _disjunction(formulas)])
            attributes = negated(attributes) | attributes
    return Value(node, attributes, expr.span)


def _disjunction(formulas: list[Node]) -> Node:
    """A temporal one is not yet simplified: `G (true -> F<=3 a)` has a deadline, and `G F<=3 a` has none."""
    if any(formula.temporal for formula in formulas):
        return negation(make(Op.AND, tuple(map(negation, formulas))))
    return disjunction(formulas)


def edge(expr: Expr, operand: Value) -> Value:
    """`rise(a)` is `a & Y !a`, and `fall(a)` is `!a & Y a`."""
    now = as_formula(operand) if expr.value == "rise" else negation(as_formula(operand))
    before = temporal("Y", [operand._replace(node=negation(now))], None, expr.head, expr.span)
    return before._replace(node=conjunction([now, before.node]))


def temporal(name: str, operands: list[Value], interval: Ends | None, head: Span, span: Span) -> Value:
    low, high = interval or ((1, 1) if name in REPEATED else (0, None))
    formulas = tuple(map(as_formula, operands))
    if name == "never":
        node = make(Op.TEMPORAL, (negation(formulas[0]),), ("G", low, high))
    else:
        node = make(Op.TEMPORAL, formulas, (name, low, high))
    attributes = negated(merged(operands)) if name == "never" else merged(operands)
    if Attribute.INITIALLY in attributes:
        message = "`initially` cannot stand inside a temporal operator"
        hint = "it means position 0, so it goes outside them; inside, `O (a & !Y true)` says that `a` held there"
        raise Issue("misplaced", attributes[Attribute.INITIALLY], message, hint)
    if name in PAST:
        forbid(Value(node, attributes, span), "a past operator", Attribute.FUTURE)
        attributes |= {Attribute.PAST: head, Attribute.BARE: span}
    else:
        attributes = without(attributes, Attribute.BARE) | {Attribute.FUTURE: head}
        if high is None:
            attributes.setdefault(Attribute.ALWAYS if name in NEGATIONS else Attribute.EVENTUALLY, head)
    return Value(node, attributes, span)


def interval(bound: Expr, ends: list[Value | None]) -> Ends:
    """A bound in time holds the positions that lie within it."""
    first, last = ends[0], ends[-1]
    low = 0 if first is None or bound.value in ("<=", "<") else steps(first, "a bound", rounded=math.ceil)
    if last is None:
        return low, None
    high = (
        steps(last, "a bound", rounded=math.ceil) - 1
        if bound.value == "<"
        else steps(last, "a bound", rounded=math.floor)
    )
    if low > high:
        hint = f"did you mean `[{high}:{low}]`?" if high >= 0 else "`<1` is the current position alone"
        is_reversed = high >= 0 and first is not None and as_steps(first, "a bound") > as_steps(last, "a bound")
        if is_duration(last):
            hint = "positions lie at whole multiples of the `period`, and the earlier end comes first"
        raise Issue("bound", bound.span, "this bound holds no position", hint, swapping(bound) if is_reversed else ())
    return low, high


def swapping(ends: Expr) -> list[Fix]:
    """For a range whose ends are the wrong way round."""
    if len(ends.args) < 2:
        return []
    first, last = (end.span for end in ends.args)
    text, whole = first.source.text, ends.span
    middle = last.text + text[first.end : last.start] + first.text
    return replacements(whole, text[whole.start : first.start] + middle + text[last.end : whole.end])


def steps(value: Value, what: str, least: int = 0, rounded: Callable[[Fraction], int] | None = None) -> int:
    """It may be a duration only if that can be `rounded` to whole steps."""
    count = rounded(as_steps(value, what)) if rounded is not None and is_duration(value) else as_whole(value, what)
    if count < least:
        raise Issue("bound", value.span, f"{what} must be at least {least}, not {count}")
    if count > MAX_BOUND:
        raise Issue("limit", value.span, f"{what} is past the limit of {MAX_BOUND:,}", "use a smaller one, or none")
    return count
