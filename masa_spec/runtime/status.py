"""What is reported about one property: its fields, for one episode and as arrays. Each report is a snapshot."""

from collections import namedtuple
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from masa_spec.diagnostics import NoSuchMemberError
from masa_spec.ir.properties import Verdict
from masa_spec.results import NoTruthValue, unknown_property
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.rules import RuleProperty, States


# Not frozen, which would make each five times as slow to make.
@dataclass(slots=True, unsafe_hash=True)
class Status(NoTruthValue):
    """`satisfied` is the answer if the episode ended here, and `cost` is the latest position's."""

    verdict: Verdict
    satisfied: bool
    cost: float
    cum_cost: float
    violated_at: int | None
    _robustness: float | None = field(repr=False, compare=False)

    @property
    def robustness(self) -> float:
        """The margin, if the episode ended here. It is NaN before position 0."""
        if self._robustness is None:
            raise NoSuchMemberError("this monitor has no `robustness`: make it with `robustness=True`")
        return self._robustness

    @property
    def value(self) -> float:
        """A budget's aggregate."""
        raise NoSuchMemberError("only a budget has a `value`: read `cum_cost`")

    @property
    def state(self) -> int:
        """The number of the state in the property's `automaton`."""
        raise NoSuchMemberError("a budget has no automaton, and so no `state`: read `value`")


@dataclass(slots=True, unsafe_hash=True)
class BudgetStatus(Status):
    value: float = 0.0


@dataclass(slots=True, unsafe_hash=True)
class RuleStatus(Status):
    _rule: RuleProperty = field(repr=False, compare=False)
    _states: States | None = field(repr=False, compare=False)

    @property
    def state(self) -> int:
        self._rule.require_state_numbers()
        return 0 if self._states is None else self._rule.minimal.number(self._states)


#: Those that batches report. A step gives its costs apart.
ARRAY_FIELDS = tuple(field.name for field in fields(BudgetStatus) if field.name not in ("cost", "_robustness"))
#: Those that sum an episode up.
SUMMARY_FIELDS = ("satisfied", "cum_cost", "violated_at")


class StatusArrays(NoTruthValue, namedtuple("StatusArrays", ARRAY_FIELDS)):  # type: ignore[misc]
    """An item for each episode. `violated_at` is -1 for none, and `value` is None but for a budget."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __init__(self, *arrays: Array) -> None: ...

        def __getattr__(self, name: str) -> Array: ...


def status_arrays(
    arrays: Arrays, violated_at: Array, assured: Array, satisfied: Array, cum_cost: Array, value: Array = None
) -> StatusArrays:
    """`assured` is where a property is satisfied for good, and `satisfied` where it is now, unless it is violated."""
    violated = violated_at >= 0
    verdict = arrays.xp.where(violated, int(Verdict.VIOLATED), arrays.cast(assured, arrays.index))
    return StatusArrays(verdict, satisfied & ~violated, cum_cost, violated_at, value)


class BatchStatus(NamedTuple):
    """`status[name]` is a property's `StatusArrays`. A named tuple, so that it can leave `jax.jit`."""

    properties: dict[str, StatusArrays]
    invalid: Array

    def __getitem__(self, name: Any) -> Any:
        if name not in self.properties:
            raise unknown_property(name, self.properties)
        return self.properties[name]

    def __bool__(self) -> bool:
        return NoTruthValue.__bool__(self)  # type: ignore[arg-type]
