"""`Property`: all that the rest of the package may ask of a compiled property, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from masa_spec.automata.bdd import Bdd
from masa_spec.diagnostics import Issue, NoSuchMemberError, Span
from masa_spec.ir.properties import Bound
from masa_spec.ir.ranges import Range
from masa_spec.runtime.automaton import Automaton
from masa_spec.runtime.vocabulary import Vocabulary


class Property(ABC):
    """A named property of a spec, as `spec[name]` gives it. `kind` is its keyword, for display."""

    name: str
    kind: str
    span: Span
    vocabulary: Vocabulary
    #: The labels and the signals that it reads, and the recovering rules whose violations it counts.
    labels: tuple[str, ...]
    signals: tuple[str, ...] = ()
    counted_rules: tuple[str, ...] = ()
    #: What it claims of many episodes together. None if every episode should satisfy it.
    bound: Bound | None
    #: Whether it is read on the finite episode, and so can earn a task's reward.
    is_task = False
    #: Whether something must happen to satisfy it, so that waiting for ever does not.
    must_happen = False
    #: Whether it starts anew after each violation.
    recovers = False
    #: Whether an episode can fail it by terminating.
    has_deadlines = False
    #: Whether its monitor watches the negation of the path that its bound is on.
    watches_negation = False

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    @property
    def automaton(self) -> Automaton:
        """The minimal DFA of any property but a budget, made on first use."""
        raise NoSuchMemberError(f"`{self.name}` is a {self.kind}, which has no automaton")

    @property
    def limit(self) -> float:
        """A budget's limit."""
        raise NoSuchMemberError(f"`{self.name}` is a {self.kind} property, and only a budget has a limit")

    @property
    def is_query(self) -> bool:
        return self.bound is not None and self.bound.limit is None

    @property
    def is_expectation(self) -> bool:
        """Whether it bounds an expected value, which no one episode can violate."""
        return self.bound is not None and self.bound.operator == "E"

    @property
    def allowed_failures(self) -> Fraction | None:
        """The share of episodes whose monitor may fail, under a bound on a probability."""
        if self.bound is None or self.bound.limit is None or self.is_expectation:
            return None
        if self.asks_for_failures:
            return Fraction(1)
        return self.bound.limit if self.bound.is_upper else 1 - self.bound.limit

    @property
    def asks_for_failures(self) -> bool:
        """Whether its bound needs some episodes to exceed a budget, as `P<=0.1 [ sum(c) <= 5 ]` does."""
        is_probability = self.bound is not None and not self.is_query and not self.is_expectation
        return is_probability and self.bound is not None and self.bound.is_upper != self.watches_negation

    @abstractmethod
    def can_fail_at_end(self) -> bool:
        """Whether the answer can depend on where the episode is cut."""

    @abstractmethod
    def cost_range(self, positions: int) -> Range:
        """The range of `cum_cost`, in an episode of up to this many positions."""

    def value_range(self, positions: int) -> Range:
        """The range of a budget's value. For any other property, that is its cost."""
        return self.cost_range(positions)

    @abstractmethod
    def count_states(self) -> float:
        """An estimate, made without building anything, of how many states its monitor has. It may be infinite."""

    @abstractmethod
    def size(self) -> tuple[str, dict[str, Any]]:
        """What its monitor takes: in words, and as data."""

    @abstractmethod
    def distinctions(self, bdd: Bdd, levels: Mapping[str, int]) -> Iterator[int]:
        """Conditions on the labels, placed by `levels`. It treats label sets alike that agree on them all."""

    @abstractmethod
    def warnings(self) -> Iterator[Issue]:
        """Signs that it does not say what its author meant, of the kinds that are cheap to find."""
