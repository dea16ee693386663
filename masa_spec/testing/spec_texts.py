"""`specs`: valid spec texts, over every operator and kind of property."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hypothesis import strategies as st

from masa_spec.diagnostics import UsageError
from masa_spec.syntax import keywords
from masa_spec.syntax.keywords import REPEATED, SHORT_SPELLING, written

BOOLEAN = ("!", "&", "|", "->", "<->", "oneof", "atmostone", "count")
PAST, FUTURE = tuple(sorted(keywords.PAST)), tuple(sorted(keywords.FUTURE))
_BINARY = (*BOOLEAN[1:], "S", "U", "W", "R")
_SPELLINGS = {"&": ["&&", "and", "∧"], "|": ["||", "or", "∨"]}
_KINDS = ("safety", "recovering safety", "task", "reach_avoid", "pctl", "budget", "budget")
_AGGREGATES = ("sum({})", "mean({})", "sum({}, window=3)", "sum({}, window=1)", "sum({}, discount=0.5)", "E[sum({})]")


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
            spelling += f"[{low}]" * (low != 1)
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
        return draw(st.sampled_from([*list(labels) * 4, "true", "false"]))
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
    each = inner.get(operator, [signs] * (1 + (operator in _BINARY)))
    operands = tuple(draw(formulas(labels, depth - 1, allowed, own)) for own in each)
    others = _SPELLINGS.get(operator) or [long for long, short in SHORT_SPELLING.items() if short == operator]
    return Formula(
        operator, draw(st.sampled_from([operator, *others])), low, None if slack is None else low + slack, operands
    )


def specs(labels: Sequence[str] = ("a", "b", "c"), depth: int = 2, max_properties: int = 3) -> st.SearchStrategy[str]:
    """Texts that compile. `depth` is how deeply their operators nest."""
    if isinstance(labels, str) or not labels or len(set(labels)) < len(labels):
        raise UsageError(f"labels={labels!r} is not a list of different names")
    prefix = "p" * (1 + max((len(name) - len(name.lstrip("p")) for name in labels), default=0))
    return _specs([written(name) for name in labels], prefix, depth, max_properties)


@st.composite
def _specs(draw: Any, labels: list[str], prefix: str, depth: int, max_properties: int) -> str:
    a, b, c = (labels * 3)[:3]
    assumptions = ["true", "true", f"atmostone({', '.join(labels)})", f"{a} -> {c}", f"{b} | {c}"]
    assumptions += [f"oneof({a}, {b})", f"{a} <-> !{b}"] * (a != b)
    lines = [f"labels {', '.join(draw(st.permutations(labels)))}", f"assume {draw(st.sampled_from(assumptions))}"]
    terms, plain = (
        [*labels, f"({a} & {b})", f"(!{c})", f"({a} + {b} >= 1)", f"{a} * {c}", "1"],
        formulas(labels, 1, BOOLEAN),
    )
    for name in (f"{prefix}{i}" for i in range(draw(st.integers(1, max_properties)))):
        kind = draw(st.sampled_from(_KINDS))
        if kind == "budget":
            body = draw(_budgets(list(terms)))
        elif kind == "reach_avoid":
            body = f"reach {draw(plain)} avoid {draw(plain)} {draw(st.sampled_from(['', 'within 0', 'within 3']))}"
        else:
            # Often a conjunction, so that splitting into parts is exercised.
            pieces = draw(
                st.lists(formulas(labels, depth, signs=() if kind == "task" else (True,)), min_size=1, max_size=2)
            )
            body = " & ".join(f"({draw(st.sampled_from(['initially', 'G', 'G']))} ({piece}))" for piece in pieces)
        if kind == "pctl":
            body = f"P{draw(st.sampled_from(['>=0.5', '<0.5', '=?']))} [ {draw(st.sampled_from(['', '!']))}({body}) ]"
        terms += [name] * (kind == "recovering safety")
        lines.append(f"{kind} {name}: {body}")
    return "\n".join(lines)


@st.composite
def _budgets(draw: Any, terms: list[str]) -> str:
    weights = st.sampled_from(["1", "0.1", "2.5", "-0.5", "-1"])
    cost = " + ".join(
        f"{draw(weights)} * {term}" for term in draw(st.lists(st.sampled_from(terms), min_size=1, max_size=3))
    )
    aggregate = draw(st.sampled_from(_AGGREGATES)).format(cost)
    limit = draw(st.sampled_from(["0.33", "1.01"] if "discount" in aggregate else ["0", "0.3", "1", "2.5", "-0.5"]))
    return f"{aggregate} {draw(st.sampled_from(['<=', '<']))} {limit}"
