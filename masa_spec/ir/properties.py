"""A whole spec, lowered."""

import operator
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

from masa_spec.diagnostics import Fix, Issue, Source, Span
from masa_spec.ir.missing import hidden_label
from masa_spec.ir.nodes import Node
from masa_spec.ir.ranges import Range


class Verdict(IntEnum):
    """What is known for good about a property. Only `PENDING` ever changes."""

    PENDING = 0
    SATISFIED = 1
    VIOLATED = 2

    def opposite(self) -> "Verdict":
        return Verdict(-self % 3)


class Bound(NamedTuple):
    """A claim about many episodes. `P>=0.9` is ("P", ">=", 9/10), `Pmax=?` is ("Pmax", "=?", None), and an
    expectation's operator is "E".
    """

    operator: str
    comparison: str
    limit: Fraction | None

    def __str__(self) -> str:
        return self.operator + self.comparison + ("" if self.limit is None else f"{float(self.limit):.15g}")

    @property
    def is_upper(self) -> bool:
        return self.comparison in ("<=", "<")

    @property
    def is_strict(self) -> bool:
        return self.comparison in ("<", ">")

    def test(self, value: Any) -> Any:
        """Whether a number, or each in an array, meets the bound, which is no query."""
        assert self.limit is not None
        limit = self.limit if isinstance(value, Fraction) else float(self.limit)
        return _COMPARISONS[self.comparison](value, limit)

    def decide(self, lower: float, upper: float) -> bool | None:
        """Whether a value in this interval meets the bound. None for a query, and if it could go either way."""
        if self.limit is None or self.test(lower) != self.test(upper):
            return None
        return bool(self.test(lower))


_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class Trigger(NamedTuple):
    """The left side of a `->`. If it is an `always ...` with no parentheses around it, `ungrouped` has the repairs."""

    formula: Node
    span: Span
    ungrouped: tuple[Fix, ...]


@dataclass(frozen=True)
class Rule:
    """A property that automata decide.

    `formula` is a safety formula, unless `finite`, when it is read on the finite episode. A `negated` rule holds
    exactly when the formula does not: that is how a `pctl` path such as `F goal` is watched.
    """

    name: str
    kind: str
    span: Span
    formula: Node
    finite: bool = False
    recovering: bool = False
    negated: bool = False
    has_deadlines: bool = False  # which termination owes. Its other untils are then weak
    probability: Bound | None = None
    triggers: tuple[Trigger, ...] = ()
    warnings: tuple[Issue, ...] = ()  # about its wording


@dataclass(frozen=True)
class Budget:
    """`function(cost, option=parameter) <= limit`, and in `E[...]` if `expected`.

    `wording` is the cost as written, to tell when two budgets share one. A chance constraint has a `probability`: that
    of keeping to the budget or, if it is `negated`, of exceeding it.
    """

    name: str
    span: Span
    cost: Node
    wording: str
    limit: Fraction
    function: str
    option: str | None = None
    parameter: Fraction | int | None = None
    strict: bool = False
    expected: bool = False
    kind: str = "budget"
    probability: Bound | None = None
    negated: bool = False


class Located(NamedTuple):
    formula: Node
    span: Span


class Claim(NamedTuple):
    name: str
    outcome: str  # violated, satisfied or unsatisfied
    at: int | None


class Test(NamedTuple):
    name: str
    trace: tuple[tuple[frozenset[str], int], ...]  # label sets, and how often each repeats
    claims: tuple[Claim, ...]
    terminated: bool


@dataclass(frozen=True)
class Module:
    """`labels` has the declared and the defined ones, in order; `open` is whether others may pass."""

    source: Source
    labels: tuple[str, ...]
    open: bool
    definitions: dict[str, Node]
    signals: dict[str, Node]
    ranges: dict[str, Range]  # of the signals that declare one
    assumptions: tuple[Located, ...]
    properties: tuple[Rule | Budget, ...]
    tests: tuple[Test, ...]
    spans: dict[str, Span]
    period: Fraction | None  # in seconds
    missing: dict[str, int]  # at how many first positions each label or signal may be missing, if at any
    inline: frozenset[str]  # the labels that comparisons in formulas define
    inequalities: tuple[Node, ...]  # the `!=` that are written. Any other takes a bare number as a truth value
    contexts: tuple[Located, ...]  # the formulas around those, which may make a NaN in one harmless
    initial: tuple[Located, ...]  # the formulas that are read at position 0 alone, and may be missing there
    consts: dict[str, Fraction]  # after any overrides
    durations: tuple[str, ...]  # the consts that are durations, which `consts` has in steps
    imports: tuple[Source, ...]  # the files that it imports, directly or not

    @property
    def hidden(self) -> tuple[str, ...]:
        return tuple(map(hidden_label, self.missing))

    @property
    def warm_up(self) -> int:
        """How many of an episode's first positions may lack a reading."""
        return max(self.missing.values(), default=0)
