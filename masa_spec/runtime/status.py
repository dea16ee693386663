"""What a monitor reports about one property. Each is a snapshot."""

from dataclasses import dataclass, field
from typing import TypeVar

from masa_spec.diagnostics import UnknownNameError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.rules import RuleProperty, States
from masa_spec.wording import did_you_mean

T = TypeVar("T")


class ByName(dict[str, T]):
    """Something for each property. An unknown name gets the closest known one, and it has no truth value."""

    def __missing__(self, name: str) -> T:
        raise UnknownNameError(f"there is no property {name!r}; {did_you_mean(name, self)}")

    def __bool__(self) -> bool:
        raise TypeError("results are neither true nor false: read `.satisfied` or `.holds`")


@dataclass(frozen=True)
class Status:
    """`satisfied` is the answer if the episode ended here. `cost` is the latest position's."""

    verdict: Verdict
    satisfied: bool
    cost: float
    cum_cost: float
    violated_at: int | None

    def __bool__(self) -> bool:
        # Otherwise `if monitor["rule"]:` would always read as safe.
        raise TypeError("a property's status is neither true nor false: read `.satisfied` or `.verdict`")


@dataclass(frozen=True)
class BudgetStatus(Status):
    value: float


@dataclass(frozen=True)
class RuleStatus(Status):
    _rule: RuleProperty = field(repr=False, compare=False)
    _states: States | None = field(repr=False, compare=False)

    @property
    def state(self) -> int:
        """The number of the state in the property's `automaton`."""
        return 0 if self._states is None else self._rule.canonical.number(self._states)
