"""Checks that a formula says what it seems to, and is of the kind that its property can monitor."""

import re
from collections.abc import Iterator
from itertools import pairwise

from masa_spec.diagnostics import Mistake, Source, Span
from masa_spec.lowering.values import Mark, Value
from masa_spec.syntax.tree import Expr
from masa_spec.syntax.words import FUTURE
from masa_spec.wording import shorten

_BOOLEAN = ("&", "|", "->", "<->")
_DOUBLE_BAR = re.compile(r"(?:\s|(?:#|//).*+)*+(\|\|)")


def position_zero(source: Source, expr: Expr, value: Value, task: bool = False) -> Iterator[Mistake]:
    bare = value.marks.get(Mark.BARE)
    if bare is None:
        return
    if not _inside(bare, expr.span):  # it came from a macro or a cost
        bare = expr.span
    message = f"`{source.quote(bare, 40)}` has no future operator above it, so it is checked at position 0 only"
    whole = _parenthesised(source, expr)
    fix = next(
        _regroupings(source, expr, bare), f"eventually {whole}` or `always {whole}" if task else f"always {whole}"
    )
    hint = f"write `{fix}`; if position 0 is meant, write `initially` before it"
    yield Mistake("position-zero", bare, message, hint)


def safety(source: Source, expr: Expr, value: Value) -> Iterator[Mistake]:
    if (span := value.marks.get(Mark.EVENTUALLY)) is not None:
        operator = source.quote(span)
        negated = operator not in ("F", "U", "eventually", "until")
        message = f"{'negated, ' * negated}this `{operator}` can wait for ever, so no episode could be seen to break it"
        bounded = "U<=10" if operator == "W" else f"{operator}<=10"
        hint = f"give it a bound, as in `{bounded}`, or make the property a `task`"
        # In `always a -> F<=3 b`, a bound or a task would only hide the slip.
        if _is(expr, ("->",)) and (trigger := _open_to_the_right(expr.args[0])) and trigger.head == span:
            widened = _with_parentheses(source, expr, [Span(trigger.operands[-1].span.start, expr.span.end)])
            hint = f"it stops before the `->`: write `{widened}`"
        yield Mistake("not-safety", span, message, hint)


def probability_path(source: Source, expr: Expr, value: Value) -> Iterator[Mistake]:
    yield from position_zero(source, expr, value)
    yield from _prism_grouping(source, expr)
    if Mark.EVENTUALLY in value.marks and Mark.ALWAYS in value.marks:
        message = "neither this path nor its negation is a safety formula, so no episode could decide it"
        yield Mistake("not-safety", value.marks[Mark.EVENTUALLY], message, "give this operator a bound, as in `F<=10`")


def probability_warnings(source: Source, path: Expr) -> Iterator[Mistake]:
    """Text that PRISM or Storm reads another way. These are no errors, since stored files must keep compiling."""
    stack = [path]
    while stack:
        expr = stack.pop()
        stack += reversed(expr.args)
        if _is(expr, ("->", "<->")):
            yield from _arrows(source, expr, path)
        elif _is(expr, ("|",)):
            yield from _double_bars(source, expr)


def _arrows(source: Source, expr: Expr, whole: Expr) -> Iterator[Mistake]:
    """In PRISM, `<=>` binds tighter than `=>`, which groups to the left."""
    left, right = expr.args
    if _is(right, ("->",)):
        inner, theirs = right, Span(expr.span.start, right.args[0].span.end)
    elif expr.value == "<->" and _is(left, ("->",)):
        inner, theirs = left, Span(left.args[1].span.start, expr.span.end)
    else:
        return
    yield _ambiguous(source, whole, inner, [theirs])


def _double_bars(source: Source, expr: Expr) -> Iterator[Mistake]:
    if not any(map(_has_future_operator, expr.args)):
        return
    for before, after in pairwise(expr.args):
        if found := _DOUBLE_BAR.match(source.text, before.span.end, after.span.start):
            message = 'this `||` means "or", but between paths Storm reads it as "given", a conditional probability'
            hint = "for or, write `|`; for a conditional probability, divide that of both paths by that of the second"
            yield Mistake("double-bar", Span(*found.span(1)), message, hint)


def _has_future_operator(root: Expr) -> bool:
    stack = [root]
    while stack:
        if _is(expr := stack.pop(), FUTURE):
            return True
        if expr.kind != "probability":
            stack += expr.args
    return False


def _prism_grouping(source: Source, whole: Expr) -> Iterator[Mistake]:
    stack = [whole]
    while stack:
        expr = stack.pop()
        if _is(expr, _BOOLEAN) and (mistake := _temporal_operand(source, expr, whole)):
            yield mistake
        elif expr.kind != "probability":  # a nested path is checked on its own
            stack += reversed(expr.args)


def _temporal_operand(source: Source, expr: Expr, whole: Expr) -> Mistake | None:
    """PRISM's temporal operators bind loosest, and ours tightest."""
    for operand in expr.args:
        if _is(operand, FUTURE) and len(operand.operands) == 2:
            left, right = operand.operands
            theirs = []
            if operand is not expr.args[0]:
                theirs.append(Span(expr.span.start, left.span.end))
            if operand is not expr.args[-1]:
                theirs.append(Span(right.span.start, expr.span.end))
            return _ambiguous(source, whole, operand, theirs)
        if operand is not expr.args[-1] and (prefix := _open_to_the_right(operand)):
            return _ambiguous(source, whole, prefix, [Span(prefix.operands[-1].span.start, expr.span.end)])
    return None


def _ambiguous(source: Source, whole: Expr, operator: Expr, theirs: list[Span]) -> Mistake:
    ours, prisms = _with_parentheses(source, whole, [operator.span]), _with_parentheses(source, whole, theirs)
    message = f"PRISM would group this `{source.quote(operator.head)}` differently"
    return Mistake("prism-grouping", operator.head, message, f"write `{prisms}`, as PRISM reads it, or `{ours}`")


def _open_to_the_right(expr: Expr) -> Expr | None:
    """The first future operator on the right edge of `expr`, outside parentheses."""
    while _is(expr, (*_BOOLEAN, "!", "initially")):
        expr = expr.args[-1]
    return expr if _is(expr, FUTURE) else None


def _regroupings(source: Source, whole: Expr, bare: Span) -> Iterator[str]:
    """Where a future operator stops just short of `bare`, the formula with that operator's reach widened."""
    expr: Expr | None = whole
    while expr is not None:
        at = next((i for i, arg in enumerate(expr.args) if _inside(bare, arg.span)), None)
        if at and _is(expr, _BOOLEAN) and (operator := _open_to_the_right(expr.args[at - 1])):
            yield _with_parentheses(source, whole, [Span(operator.operands[-1].span.start, expr.span.end)])
        expr = None if at is None else expr.args[at]


def _with_parentheses(source: Source, whole: Expr, spans: list[Span]) -> str:
    text, at = "", whole.span.start
    for start, end in spans:
        text += f"{source.text[at:start]}({source.text[start:end]})"
        at = end
    return shorten(" ".join((text + source.text[at : whole.span.end]).split()), 200)


def _parenthesised(source: Source, expr: Expr) -> str:
    return _with_parentheses(source, expr, [] if expr.kind == "group" else [expr.span])


def _is(expr: Expr, operators: frozenset[str] | tuple[str, ...]) -> bool:
    return expr.kind == "operator" and expr.value in operators


def _inside(inner: Span, outer: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end
