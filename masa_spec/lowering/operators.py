"""Lowers the Boolean and temporal operators to `!`, `&`, `<->`, `U` and `S`."""

from masa_spec.diagnostics import Issue, Span
from masa_spec.ir.nodes import TRUE, Op, at_most_one, conjunction, disjunction, make, negation, since, until
from masa_spec.lowering.values import Attribute, Value, as_formula, as_whole, forbid, merged, negated, without
from masa_spec.syntax.keywords import PAST, REPEATED
from masa_spec.syntax.tree import Expr

MAX_BOUND = 1_000_000

Interval = tuple[int, int | None]

# Each of these is the negation of an until or a since.
_UNIVERSAL = frozenset({"WX", "G", "never", "R", "W", "H"})


def boolean(expr: Expr, operands: list[Value]) -> Value:
    if expr.value == "!" and expr.args[0].kind == "chain":
        hint = "write `(!a) + b`, or `!(a + b > 0)`"
        raise Issue("type", expr.span, "this `!` covers the whole sum or product", hint)
    formulas, attributes = [as_formula(operand) for operand in operands], merged(operands)
    match expr.value:
        case "&":
            node = conjunction(formulas)
        case "|":
            node = disjunction(formulas)
        case "!":
            node, attributes = negation(formulas[0]), negated(attributes)
        case "->":
            node = disjunction([negation(formulas[0]), formulas[1]])
            attributes = operands[1].attributes | negated(operands[0].attributes)
        case "<->":
            node, attributes = make(Op.IFF, tuple(formulas)), negated(attributes) | attributes
        case "initially":
            node, attributes = formulas[0], without(attributes, Attribute.BARE) | {Attribute.INITIALLY: expr.head}
        case "atmostone":
            node, attributes = at_most_one(formulas), negated(attributes)
        case _:
            node = conjunction([at_most_one(formulas), disjunction(formulas)])
            attributes = negated(attributes) | attributes
    return Value(node, attributes, expr.span)


def temporal(name: str, operands: list[Value], interval: Interval | None, head: Span, span: Span) -> Value:
    low, high = interval or ((1, 1) if name in REPEATED else (0, None))
    *_, left, right = TRUE, *map(as_formula, operands)
    if name == "W":
        left, right = negation(right), conjunction([negation(left), negation(right)])
    elif name == "R":
        left, right = negation(left), negation(right)
    elif name in _UNIVERSAL and name != "never":
        right = negation(right)
    node = (since if name in PAST else until)(left, right, low, high)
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
            attributes.setdefault(Attribute.ALWAYS if name in _UNIVERSAL else Attribute.EVENTUALLY, head)
    return Value(negation(node) if name in _UNIVERSAL else node, attributes, span)


def interval(bound: Expr, ends: list[Value | None]) -> Interval:
    numbers = [None if end is None else steps(end, "a bound") for end in ends]
    low, high = numbers[0] or 0, numbers[-1]
    if bound.value in ("<=", "<"):
        low, high = 0, low - (bound.value == "<")
    if high is not None and low > high:
        hint = f"did you mean `[{high}:{low}]`?" if high >= 0 else "`<1` is the current position alone"
        raise Issue("bound", bound.span, "this bound holds no position", hint)
    return low, high


def steps(value: Value, what: str, least: int = 0) -> int:
    count = as_whole(value, what)
    if count < least:
        raise Issue("bound", value.span, f"{what} must be at least {least}, not {count}")
    if count > MAX_BOUND:
        raise Issue("limit", value.span, f"{what} is past the limit of {MAX_BOUND:,}", "use a smaller one, or none")
    return count
