"""Whether one property implies another, over whole episodes."""

from dataclasses import dataclass

from masa_spec.analysis.state_graph import Goal, shortest
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.vocabulary import Trace
from masa_spec.spec import Spec, SpecLike, as_spec


@dataclass(frozen=True)
class Relation:
    """True if it holds. If not, `trace` is a shortest episode that shows it."""

    trace: Trace | None

    def __bool__(self) -> bool:
        return self.trace is None


def implies(spec: SpecLike, first: str, second: str) -> Relation:
    """Whether every episode that satisfies the property `first` satisfies `second`."""
    spec = as_spec(spec)
    return _compare(spec, first, second, lambda failed: second in failed and first not in failed)


def equivalent(spec: SpecLike, first: str, second: str) -> Relation:
    """Whether the same episodes satisfy both."""
    spec = as_spec(spec)
    return _compare(spec, first, second, lambda failed: (first in failed) != (second in failed))


def _compare(spec: Spec, first: str, second: str, differ: Goal) -> Relation:
    for name in (first, second):
        if spec[name].bound is not None and not spec[name].is_expectation:  # which the search refuses itself
            raise UsageError(f"`{name}` is about a probability, which no one episode decides: compare paths as rules")
    return Relation(shortest(spec, (first, second), differ))
