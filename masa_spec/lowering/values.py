"""A lowered expression, with the places that later checks may have to point at."""

from collections.abc import Iterable
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from masa_spec.diagnostics import Issue, Span, replacements
from masa_spec.ir import linear, predicates
from masa_spec.ir.nodes import NUMBER_OPS, Node, Op, constant, constant_value


class Attribute(Enum):
    """Something that an expression holds. Its value is what messages call it."""

    FUTURE = "a future operator"
    PAST = "a past operator"
    BARE = "a label or past operator with no future operator above it"
    EVENTUALLY = "an unbounded F or U, once negations are pushed inward"
    ALWAYS = "the same in the expression's negation"
    INITIALLY = "`initially`"
    PROBABILITY = "a probability"
    DECLARED = "a declared label"
    READING = "a reading"
    SIGNAL = "a signal"
    RULE = "a rule's name"
    DURATION = "a duration"  # which counts in steps
    SECONDS = "`period`"
    ARRAY = "an array"
    SLICE = "a slice"  # of one axis. In a definition it compiles, since stored files may have one
    INEXACT = "this operation on labels"  # a function or a division that only floats can do

    __hash__ = object.__hash__


Attributes = dict[Attribute, Span]

TEMPORAL = (Attribute.FUTURE, Attribute.PAST, Attribute.INITIALLY)

_REDUCE_IT = "put its comparison in `any(…)`, `all(…)` or `count(…)`, or take its `min`, `max`, `sum` or `norm`"
_HINTS = {
    Attribute.PROBABILITY: "`P` belongs in a `pctl` property",
    Attribute.DECLARED: "combine declared labels in a `def` or a `cost`",
    Attribute.READING: "compare it, or name the whole quantity, as in `signal speed = abs(obs[0])`, for a budget",
    Attribute.SIGNAL: "compare it, as in `speed > 1`, or use it directly in a budget",
    Attribute.DURATION: "it counts steps, in a bound, `within`, `window=` or a budget's limit: here write a number",
    Attribute.ARRAY: f"{_REDUCE_IT}; to name an array, use `def`",
    Attribute.SLICE: _REDUCE_IT,
    Attribute.RULE: "only a budget can use it, as in `sum(rule) <= 3`; to share a formula, use `def`",
    Attribute.INEXACT: "costs use `+ - *` and division by a constant; a total over time belongs in a `budget`",
}


class Value(NamedTuple):
    """`attributes` holds the first place of each attribute, and is never changed once made."""

    node: Node
    attributes: Attributes
    span: Span
    text: str = ""  # of a macro's argument, for the names of comparisons


def merged(values: Iterable[Value]) -> Attributes:
    attributes: Attributes = {}
    for value in values:
        if value.attributes:
            attributes = value.attributes | attributes
    return attributes


def without(attributes: Attributes, *unwanted: Attribute) -> Attributes:
    return {attribute: span for attribute, span in attributes.items() if attribute not in unwanted}


def negated(attributes: Attributes) -> Attributes:
    swap = {Attribute.EVENTUALLY: Attribute.ALWAYS, Attribute.ALWAYS: Attribute.EVENTUALLY}
    return {swap.get(attribute, attribute): span for attribute, span in attributes.items()}


def forbid(value: Value, place: str, *attributes: Attribute) -> None:
    for attribute in attributes:
        if attribute in value.attributes:
            message = f"{place} cannot hold {attribute.value}"
            raise Issue("misplaced", value.attributes[attribute], message, _HINTS.get(attribute, ""))


def as_formula(value: Value) -> Node:
    if value.node.op in (Op.READ, Op.SIGNAL):
        return predicates.comparison("!=", value.node, constant(0))
    if value.node.op in NUMBER_OPS:
        message, fixes = (
            "this is a number, where a formula is needed",
            replacements(value.span, f"({value.span.text} > 0)"),
        )
        raise Issue("type", value.span, message, "compare it, as in `x > 0`", fixes)
    return value.node


def as_number(value: Value) -> Node:
    if value.node.op in NUMBER_OPS:
        return value.node
    forbid(value, "a number", *TEMPORAL, Attribute.PROBABILITY)
    return linear.indicator(value.node)


def as_constant(value: Value, what: str) -> Fraction:
    forbid(value, what, Attribute.DURATION)
    return as_steps(value, what)


def is_duration(value: Value) -> bool:
    return Attribute.DURATION in value.attributes


def as_steps(value: Value, what: str) -> Fraction:
    """A constant that may be a duration."""
    number = constant_value(value.node)
    if number is None or value.attributes.keys() - {Attribute.DURATION, Attribute.SECONDS}:
        raise Issue("type", value.span, f"{what} must be a constant number", "use numbers and `const` names")
    return number


def as_whole(value: Value, what: str) -> int:
    number = as_constant(value, what)
    if number.denominator != 1:
        raise Issue("type", value.span, f"{what} must be a whole number, not {float(number):g}")
    return int(number)


def as_probability(value: Value) -> Fraction:
    bound = as_constant(value, "a probability")
    if not 0 <= bound <= 1:
        hint = f"for {float(bound):g}%, write {float(bound / 100):g}" if 1 < bound <= 100 else ""
        fixes = replacements(value.span, hint and f"{float(bound / 100):.15g}")
        raise Issue("probability", value.span, f"a probability is between 0 and 1, not {float(bound):g}", hint, fixes)
    return bound
