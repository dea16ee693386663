"""A lowered expression, with the places that later checks may have to point at."""

from collections.abc import Iterable
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple

from masa_spec.diagnostics import Mistake, Span
from masa_spec.ir import linear, readings
from masa_spec.ir.nodes import NUMBER_OPS, Node, Op, constant, constant_value


class Mark(Enum):
    """Something that an expression holds."""

    FUTURE = auto()
    PAST = auto()
    BARE = auto()  # a label or past operator with no future operator above it
    EVENTUALLY = auto()  # an unbounded F or U, once negations are pushed inward
    ALWAYS = auto()  # the same in the expression's negation
    INITIALLY = auto()
    PROBABILITY = auto()
    DECLARED = auto()  # a label that the environment supplies
    READING = auto()
    SIGNAL = auto()
    RULE = auto()  # the name of a recovering rule
    INEXACT = auto()  # a function or a division that only floats can do

    __hash__ = object.__hash__


Marks = dict[Mark, Span]

TEMPORAL = (Mark.FUTURE, Mark.PAST, Mark.INITIALLY)

_NAMES = {
    Mark.FUTURE: "a future operator",
    Mark.PAST: "a past operator",
    Mark.INITIALLY: "`initially`",
    Mark.PROBABILITY: "a probability",
    Mark.DECLARED: "a declared label",
    Mark.READING: "a reading",
    Mark.SIGNAL: "a signal",
    Mark.RULE: "a rule's name",
    Mark.INEXACT: "this operation on labels",
}
_HINTS = {
    Mark.PROBABILITY: "`P` belongs in a `pctl` property",
    Mark.DECLARED: "combine declared labels in a `def` or a `cost`",
    Mark.READING: "name it first, as in `label fast = obs[0] > 1` or `signal speed = obs[0]`",
    Mark.SIGNAL: "define a label from it, as in `label fast = speed > 1`, or use it directly in a budget",
    Mark.RULE: "only a budget can use it, as in `sum(rule) <= 3`; to share a formula, use `def`",
    Mark.INEXACT: "costs use `+ - *` and division by a constant",
}


class Value(NamedTuple):
    """`marks` holds the first place of each mark, and is never changed once made."""

    node: Node
    marks: Marks
    span: Span


def merged(values: Iterable[Value]) -> Marks:
    marks: Marks = {}
    for value in values:
        if value.marks:
            marks = value.marks | marks
    return marks


def without(marks: Marks, *unwanted: Mark) -> Marks:
    return {mark: span for mark, span in marks.items() if mark not in unwanted}


def negated(marks: Marks) -> Marks:
    swap = {Mark.EVENTUALLY: Mark.ALWAYS, Mark.ALWAYS: Mark.EVENTUALLY}
    return {swap.get(mark, mark): span for mark, span in marks.items()}


def forbid(value: Value, place: str, *marks: Mark) -> None:
    for mark in marks:
        if mark in value.marks:
            raise Mistake("misplaced", value.marks[mark], f"{place} cannot hold {_NAMES[mark]}", _HINTS.get(mark, ""))


def as_formula(value: Value) -> Node:
    if value.node.op in (Op.READ, Op.SIGNAL):
        return readings.comparison("!=", value.node, constant(0))
    if value.node.op in NUMBER_OPS:
        raise Mistake("type", value.span, "this is a number, where a formula is needed", "compare it, as in `x > 0`")
    return value.node


def as_number(value: Value) -> Node:
    if value.node.op in NUMBER_OPS:
        return value.node
    forbid(value, "a number", *TEMPORAL, Mark.PROBABILITY)
    return linear.indicator(value.node)


def as_constant(value: Value, what: str) -> Fraction:
    number = constant_value(value.node)
    if number is None or value.marks:
        raise Mistake("type", value.span, f"{what} must be a constant number", "use numbers and `const` names")
    return number


def as_whole(value: Value, what: str) -> int:
    number = as_constant(value, what)
    if number.denominator != 1:
        raise Mistake("type", value.span, f"{what} must be a whole number, not {float(number):g}")
    return int(number)


def as_probability(value: Value) -> Fraction:
    bound = as_constant(value, "a probability")
    if not 0 <= bound <= 1:
        hint = f"for {float(bound):g}%, write {float(bound / 100):g}" if 1 < bound <= 100 else ""
        raise Mistake("probability", value.span, f"a probability is between 0 and 1, not {float(bound):g}", hint)
    return bound
