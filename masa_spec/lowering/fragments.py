"""Checks that a formula says what it seems to, and is of the kind that its property can monitor."""

import re
from collections.abc import Iterator
from itertools import pairwise

from masa_spec.diagnostics import Fix, Issue, Span, replacements
from masa_spec.lowering.values import Attribute, Value
from masa_spec.syntax.keywords import COMPARISONS, FUTURE
from masa_spec.syntax.tree import Expr
from masa_spec.util.text import shorten

_BOOLEAN = ("&", "|", "->", "<->")
_DOUBLE_BAR = re.compile(r"(?:\s|(?:#|//).*+)*+(\|\|)")


def position_zero(expr: Expr, value: Value, task: bool = False) -> Iterator[Issue]:
    bare = value.attributes.get(Attribute.BARE)
    if bare is None:
        return
    if not expr.span.holds(bare):  # it came from a macro or a cost
        bare = expr.span
    message = f"`{bare.quote(40)}` has no future operator above it, so it is checked at position 0 only"
    whole = _with_parentheses(expr, [] if expr.kind == "group" else [expr.span])
    regrouped = next(_regroupings(expr, bare), None)
    texts = [regrouped] if regrouped else [f"eventually {whole}", f"always {whole}"] if task else [f"always {whole}"]
    hint = f"write `{'` or `'.join(map(_brief, texts))}`; if position 0 is meant, write `initially` before it"
    yield Issue("position-zero", bare, message, hint, replacements(expr.span, *texts, f"initially {whole}"))


def shifted_number(expr: Expr) -> Iterator[Issue]:
    """For an `X` or a `Y` before a comparison of readings. `next(x) <= x + 1` would compare x with itself."""
    comparison = expr.operands[0]
    if not _is(comparison, COMPARISONS):
        return
    left, right = comparison.args
    first, *others = left.args if left.kind == "chain" and left.value[0] != "*" else [left]
    number, stack = first.args[0] if first.kind == "group" else first, [right, *others]
    while stack and number.kind in ("name", "quoted", "reading"):
        stack += (part := stack.pop()).args
        if part.span.quote() == number.span.quote():
            message = f"this `{expr.head.quote()}` covers the whole comparison, not just `{number.span.quote(40)}`"
            hint = "compare a number with the one before by `prev`, as in `x <= prev(x) + 1`; or parenthesise it all"
            yield Issue("type", expr.head, message, hint, replacements(comparison.span, f"({comparison.span.text})"))
            return


def safety(expr: Expr, value: Value) -> Iterator[Issue]:
    if (span := value.attributes.get(Attribute.EVENTUALLY)) is not None:
        operator = span.quote()
        negated = operator not in ("F", "U", "eventually", "until")
        message = f"this `{operator}` can wait for ever, so no episode could be seen to break it"
        if negated:
            message = f"negated, {message}"
        bounded = "U<=10" if operator == "W" else f"{operator}<=10"
        hint = f"give it a bound, as in `{bounded}`, or make the property a `task`"
        is_bare = operator.isalpha() and span.source.text[span.end : span.end + 1] != "["
        fixes = replacements(span, bounded if is_bare else None)
        if operator.endswith(")"):  # a bundled macro
            message = "this pattern can wait for ever, so no episode could be seen to break it"
            hint = "use its `_within` form, if it has one, or make the property a `task`"
        # In `always a -> F<=3 b`, a bound or a task would only hide the slip.
        if _is(expr, ("->",)) and (trigger := _open_to_the_right(expr.args[0])) and trigger.head == span:
            widened = _with_parentheses(expr, [trigger.operands[-1].span.through(expr.span)])
            hint, fixes = f"it stops before the `->`: write `{_brief(widened)}`", replacements(expr.span, widened)
        yield Issue("not-safety", span, message, hint, fixes)


def groupings(implication: Expr) -> tuple[Fix, ...]:
    """The two ways to mean `always a -> b`."""
    left = implication.args[0]
    spans = left.operands[0].span.through(implication.span), left.span
    return tuple(Fix.replacing(implication.span, _with_parentheses(implication, [span])) for span in spans)


def probability_path(expr: Expr, value: Value) -> Iterator[Issue]:
    yield from position_zero(expr, value)
    yield from _prism_grouping(expr)
    if Attribute.EVENTUALLY in value.attributes and Attribute.ALWAYS in value.attributes:
        message = "neither this path nor its negation is a safety formula, so no episode could decide it"
        hint = "give this operator a bound, as in `F<=10`"
        yield Issue("not-safety", value.attributes[Attribute.EVENTUALLY], message, hint)


def probability_warnings(path: Expr) -> Iterator[Issue]:
    """Text that PRISM or Storm reads another way. These are no errors, since stored files must keep compiling."""
    stack = [path]
    while stack:
        expr = stack.pop()
        stack += reversed(expr.args)
        if _is(expr, ("->", "<->")):
            yield from _arrows(expr, path)
        elif _is(expr, ("|",)):
            yield from _double_bars(expr)


def _arrows(expr: Expr, whole: Expr) -> Iterator[Issue]:
    """In PRISM, `<=>` binds tighter than `=>`, which groups to the left."""
    left, right = expr.args
    if _is(right, ("->",)):
        inner, theirs = right, expr.span.through(right.args[0].span)
    elif expr.value == "<->" and _is(left, ("->",)):
        inner, theirs = left, left.args[1].span.through(expr.span)
    else:
        return
    yield _ambiguous(whole, inner, [theirs])


def _double_bars(expr: Expr) -> Iterator[Issue]:
    if not any(map(_has_future_operator, expr.args)):
        return
    for before, after in pairwise(expr.args):
        if found := _DOUBLE_BAR.match(expr.span.source.text, before.span.end, after.span.start):
            message = 'this `||` means "or", but between paths Storm reads it as "given", a conditional probability'
            hint = "for or, write `|`; for a conditional probability, divide that of both paths by that of the second"
            span = Span(expr.span.source, *found.span(1))
            yield Issue("double-bar", span, message, hint, replacements(span, "|"))


def _has_future_operator(root: Expr) -> bool:
    stack = [root]
    while stack:
        if _is(expr := stack.pop(), FUTURE):
            return True
        if expr.kind != "probability":
            stack += expr.args
    return False


def _prism_grouping(whole: Expr) -> Iterator[Issue]:
    stack = [whole]
    while stack:
        expr = stack.pop()
        if _is(expr, _BOOLEAN) and (issue := _temporal_operand(expr, whole)):
            yield issue
        elif expr.kind != "probability":  # a nested path is checked on its own
            stack += reversed(expr.args)


def _temporal_operand(expr: Expr, whole: Expr) -> Issue | None:
    """PRISM's temporal operators bind loosest, and ours tightest."""
    for operand in expr.args:
        if _is(operand, FUTURE) and len(operand.operands) == 2:
            left, right = operand.operands
            theirs = []
            if operand is not expr.args[0]:
                theirs.append(expr.span.through(left.span))
            if operand is not expr.args[-1]:
                theirs.append(right.span.through(expr.span))
            return _ambiguous(whole, operand, theirs)
        if operand is not expr.args[-1] and (prefix := _open_to_the_right(operand)):
            return _ambiguous(whole, prefix, [prefix.operands[-1].span.through(expr.span)])
    return None


def _ambiguous(whole: Expr, operator: Expr, theirs: list[Span]) -> Issue:
    ours, prisms = _with_parentheses(whole, [operator.span]), _with_parentheses(whole, theirs)
    message = f"PRISM would group this `{operator.head.quote()}` differently"
    hint = f"write `{_brief(prisms)}`, as PRISM reads it, or `{_brief(ours)}`"
    return Issue("prism-grouping", operator.head, message, hint, replacements(whole.span, prisms, ours))


def _open_to_the_right(expr: Expr) -> Expr | None:
    """The first future operator on the right edge of `expr`, outside parentheses."""
    while _is(expr, (*_BOOLEAN, "!", "initially")):
        expr = expr.args[-1]
    return expr if _is(expr, FUTURE) else None


def _regroupings(whole: Expr, bare: Span) -> Iterator[str]:
    """Where a future operator stops just short of `bare`, the formula with that operator's reach widened."""
    expr: Expr | None = whole
    while expr is not None:
        at = next((i for i, arg in enumerate(expr.args) if arg.span.holds(bare)), None)
        if at and _is(expr, _BOOLEAN) and (operator := _open_to_the_right(expr.args[at - 1])):
            yield _with_parentheses(whole, [operator.operands[-1].span.through(expr.span)])
        expr = None if at is None else expr.args[at]


def _with_parentheses(whole: Expr, spans: list[Span]) -> str:
    text, (source, at, _) = "", whole.span
    for _, start, end in spans:
        text += f"{source.text[at:start]}({source.text[start:end]})"
        at = end
    return text + source.text[at : whole.span.end]


def _brief(text: str) -> str:
    return shorten(" ".join(text.split()), 200)


def _is(expr: Expr, operators: frozenset[str] | tuple[str, ...]) -> bool:
    return expr.kind == "operator" and expr.value in operators
