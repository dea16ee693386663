"""A Hypothesis strategy of formulas over every operator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hypothesis import strategies as st

from masa_spec.syntax import keywords
from masa_spec.syntax.keywords import REPEATED, SHORT_SPELLING

BOOLEAN = ("!", "&", "|", "->", "<->", "oneof", "atmostone", "count")
PAST, FUTURE = tuple(sorted(keywords.PAST)), tuple(sorted(keywords.FUTURE))
_BINARY = (*BOOLEAN[1:], "S", "U", "W", "R")
_SPELLINGS = {"&": ["&&", "and", "∧"], "|": ["||", "or", "∨"]}


class Formula(NamedTuple):
    """`count` stands for a comparison of costs: 3 for the first operand less 1 for the second is at least `low`."""

    operator: str
    spelling: str
    low: int
    high: int | None
    operands: tuple["Formula | str", ...]

    def __str__(self) -> str:
        operator, spelling, low, high, operands = self
        args = [f"({operand})" for operand in operands]
        if operator in ("oneof", "atmostone"):
            return f"{operator}({', '.join(args)})"
        if operator == "count":
            return f"0.3 * {args[0]} - 0.1 * {args[1]} >= 0.{low}"
        if operator in REPEATED:
            spelling += "" if low == 1 else f"[{low}]"
        elif operator in PAST + FUTURE and (low, high) != (0, None):
            spelling += f"<={high}" if low == 0 else f"[{low}:{'' if high is None else high}]"
        return f"{spelling} {args[0]}" if len(args) == 1 else f"{args[0]} {spelling} {args[1]}"


@st.composite
def formulas(
    draw: Any,
    labels: Sequence[str],
    depth: int = 3,
    operators: tuple[str, ...] = BOOLEAN + PAST + FUTURE,
    signs: tuple[bool, ...] = (),
    top: str | None = None,
) -> Formula | str:
    """A safety formula if `signs` has True, and the negation of one if it has False."""
    if top is None and (depth == 0 or draw(st.integers(0, 5)) == 0):
        return draw(st.sampled_from([*list(labels) * 8, "true", "false"]))
    operator = top or draw(st.sampled_from(operators))
    operator = "R" if operator == "W" and False in signs else operator
    low, slack = draw(st.integers(0, 2)), draw(st.none() | st.integers(0, 2))
    if operator in REPEATED or (slack is None and operator in FUTURE and (operator in ("F", "U")) in signs):
        slack = 0
    if operator == "W" or (slack is None and draw(st.booleans())):
        low, slack = 0, None
    allowed = BOOLEAN if operator == "count" else BOOLEAN + PAST if operator in PAST else operators
    flipped = tuple(not sign for sign in signs)
    inner = {"!": [flipped], "never": [flipped], "->": [flipped, signs], "atmostone": [flipped] * 2}
    inner |= {"<->": [signs + flipped] * 2, "oneof": [signs + flipped] * 2}
    each = inner.get(operator, [signs, signs] if operator in _BINARY else [signs])
    operands = tuple(draw(formulas(labels, depth - 1, allowed, own)) for own in each)
    others = _SPELLINGS.get(operator) or [long for long, short in SHORT_SPELLING.items() if short == operator]
    high = None if slack is None else low + slack
    return Formula(operator, draw(st.sampled_from([operator, *others])), low, high, operands)
