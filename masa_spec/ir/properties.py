"""A whole spec, lowered."""

from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from masa_spec.diagnostics import Mistake, Source, Span
from masa_spec.ir.nodes import Node
from masa_spec.ir.ranges import Range


class Verdict(IntEnum):
    """What is known for good about a property. Only `PENDING` ever changes."""

    PENDING = 0
    SATISFIED = 1
    VIOLATED = 2

    def opposite(self) -> "Verdict":
        return Verdict(-self % 3)


class Probability(NamedTuple):
    """`P>=0.9` is ("P", ">=", 9/10), and `Pmax=?` is ("Pmax", "=?", None)."""

    operator: str
    comparison: str
    bound: Fraction | None

    @property
    def allowed_failures(self) -> Fraction | None:
        """The share of episodes whose monitor may fail."""
        return self.bound if self.bound is None or self.comparison in ("<=", "<") else 1 - self.bound


class Trigger(NamedTuple):
    """The left side of a `->`. It is `ungrouped` if it is an `always ...` with no parentheses around it."""

    formula: Node
    span: Span
    ungrouped: bool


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
    probability: Probability | None = None
    triggers: tuple[Trigger, ...] = ()
    warnings: tuple[Mistake, ...] = ()  # about its wording


@dataclass(frozen=True)
class Budget:
    """`function(cost, option=parameter) <= limit`, and in `E[...]` if `expected`.

    `wording` is the cost as written, to tell when two budgets share one.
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


class Assumption(NamedTuple):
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


@dataclass(frozen=True)
class Module:
    """`labels` has the declared and the defined ones, in order; `open` is whether others may pass."""

    source: Source
    labels: tuple[str, ...]
    open: bool
    definitions: dict[str, Node]
    signals: dict[str, Node]
    ranges: dict[str, Range]  # of the signals that declare one
    assumptions: tuple[Assumption, ...]
    properties: tuple[Rule | Budget, ...]
    tests: tuple[Test, ...]
    spans: dict[str, Span]
