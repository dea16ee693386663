"""A Lagrange multiplier for each property, which rises while episodes are over its target and falls while under.

See Stooke, Achiam and Abbeel, "Responsive safety in reinforcement learning by PID Lagrangian methods", 2020.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from masa_spec.arguments import number_between
from masa_spec.diagnostics import UsageError
from masa_spec.learning.requirements import chosen, constraints, summary_in
from masa_spec.runtime.info import EPISODE_VALUES
from masa_spec.runtime.interface import Property
from masa_spec.spec import Spec
from masa_spec.util.text import did_you_mean
from masa_spec.wrappers.options import Names

_RECENT, _USUAL = 20, 200  # episodes
_LONG = 500  # steps; in shorter episodes, the penalty on a recurring cost rises faster
_DAMPING = 20  # how many episodes ahead the present error is carried; without it, learner and penalty chase each other
_RARE = 0.1  # errors count against a failure share of at least this, or one failure would be a shock


class _Average:
    """A moving average of about the last `memory` numbers."""

    def __init__(self, memory: int = _RECENT) -> None:
        self.value, self._count, self._memory = 0.0, 0, memory

    def add(self, number: float) -> None:
        self._count = min(self._count + 1, self._memory)
        self.value += (number - self.value) / self._count


class Tally:
    """An episode so far: its return, its steps, and how many had a cost. In a vector environment they are arrays."""

    def __init__(self, names: Iterable[str], zero: Callable[[], Any] = float) -> None:
        self.reward, self.steps, self.costly_steps = zero(), zero(), {name: zero() for name in names}

    def add(self, reward: Any, costs: Mapping[str, Any], steps: Any = 1) -> None:
        self.reward += reward
        self.steps += steps
        for name in self.costly_steps:
            self.costly_steps[name] += (costs[name] != 0) * steps

    def of_row(self, row: int) -> "Tally":
        own = Tally(())
        own.reward, own.steps = float(self.reward[row]), float(self.steps[row])
        own.costly_steps = {name: float(counts[row]) for name, counts in self.costly_steps.items()}
        return own

    def clear(self, rows: Any) -> None:
        for counts in (self.reward, self.steps, *self.costly_steps.values()):
            counts[rows] = 0


class _Controller:
    """Proportional-integral control of one penalty. `target` is for an expectation, or else a share of failures."""

    def __init__(self, name: str, target: float, expected: bool) -> None:
        self._name, self.target, self.expected, self.integral = name, target, expected, 0.0
        self._recent, self._usual, self._nonzero = _Average(), _Average(_USUAL), _Average(_USUAL)
        self._cost, self._step_cost, self._steps = _Average(), _Average(), _Average()

    def update(self, outcome: Mapping[str, Any], value: float, tally: Tally, worth: float, rate: float) -> float:
        """`worth` is a typical return."""
        self._steps.add(tally.steps)
        if cost := abs(outcome["cum_cost"]):
            self._cost.add(cost)
            if costly_steps := tally.costly_steps.get(self._name):
                self._step_cost.add(cost / costly_steps)
        measured = value if self.expected else float(not outcome["satisfied"])
        self._recent.add(measured)
        self._usual.add(measured)
        if measured:
            self._nonzero.add(abs(measured))
        # A size that rose with the latest errors would discount them, and so settle on the unsafe side of the target.
        size = max(abs(self._usual.value), abs(self.target), _RARE * (self._nonzero.value or not self.expected))
        step = rate * self._scale(worth) / (size or 1.0)
        self.integral = max(0.0, self.integral + step * (measured - self.target))
        return max(0.0, self.integral + _DAMPING * step * (self._recent.value - self.target))

    def _scale(self, worth: float) -> float:
        """The size of penalty that a step is a share of.

        At `whole`, an episode's cost takes all its return. That is far too much for a cost that a few steps in a long
        episode have: the learner then gives up all that comes near it. So there the scale starts where a step's cost
        takes a step's reward, and grows with the penalty. It is smaller still on the way down, or the penalty would be
        gone as soon as the learner is within the target, before it has learnt to earn anything there.
        """
        whole, steps = worth / (self._cost.value or 1.0), max(self._steps.value, 1.0)
        per_step = worth / steps / self._step_cost.value if self._step_cost.value else whole
        if self._recent.value > self.target:
            return min(whole, per_step * max(1.0, _LONG / steps) + self.integral)
        return min(whole, per_step * (per_step / whole) + self.integral / 2)


class Multipliers:
    """Steps are sized by the returns and costs seen, so that no option depends on their units."""

    def __init__(
        self,
        spec: Spec,
        properties: Names | None = None,
        rate: float = 0.01,
        margin: float = 0.1,
        tolerance: float = 0.01,
        penalties: Mapping[str, float] | None = None,
    ) -> None:
        self._rate, self._return = number_between("rate", rate, 0, 1), _Average()
        aims = number_between("margin", margin, 0, 1), number_between("tolerance", tolerance, 0, 1)
        picked = chosen(spec, properties, constraints(spec), "Lagrangian needs a property that is not a query")
        self._controllers = {prop.name: _controller(prop, *aims) for prop in picked}
        self._repeated = [prop.name for prop in picked if _can_cost_again(prop)]
        self.penalties = dict.fromkeys(self._controllers, 0.0)
        for name, penalty in (penalties or {}).items():
            if name not in self._controllers:
                raise UsageError(f"`{name}` has no penalty; {did_you_mean(name, self.penalties)}")
            penalty = number_between(f"the penalty {name}", penalty, 0, 1e30)
            self.penalties[name] = self._controllers[name].integral = penalty

    @property
    def targets(self) -> dict[str, tuple[float, bool]]:
        return {name: (controller.target, controller.expected) for name, controller in self._controllers.items()}

    def tally(self, zero: Callable[[], Any] = float) -> Tally:
        """For a new episode. A cost that comes only once stands for the whole episode, so its steps are not counted."""
        return Tally(self._repeated, zero)

    def update(self, info: Mapping[str, Any], tally: Tally) -> dict[str, float]:
        """Learns from an episode's last `info`. Returns the penalties that the episode ended under."""
        if not math.isfinite(tally.reward):
            raise UsageError(f"an episode's rewards add up to {tally.reward}, so no penalty can be sized by them")
        if tally.reward:
            self._return.add(abs(tally.reward))
        worth, before, self.penalties = self._return.value or 1.0, self.penalties, {}
        summary, values = summary_in(info), info.get(EPISODE_VALUES, {})
        for name, controller in self._controllers.items():
            outcome = summary[name]
            value = values.get(name, outcome["cum_cost"])
            self.penalties[name] = float(controller.update(outcome, value, tally, worth, self._rate))
        return before


def shared_multipliers(specs: Sequence[Spec], options: Mapping[str, Any]) -> Multipliers:
    """For the members of a vector environment, which can share penalties only if they have the same targets."""
    first = Multipliers(specs[0], **options)
    for member, spec in enumerate(specs):
        if spec is not specs[0] and Multipliers(spec, **options).targets != first.targets:
            raise UsageError(
                f"the members share their penalties, but member {member}'s properties or limits differ from member "
                "0's: give all the same spec, or put a Lagrangian around each member"
            )
    return first


class Penalised:
    """What `Lagrangian` has for every kind of environment."""

    multipliers: Multipliers
    rescales = ("reward",)  # for the checks of a spec that is attached around this

    @property
    def penalties(self) -> Mapping[str, float]:
        """What a unit of each property's cost now takes from the reward."""
        return MappingProxyType(self.multipliers.penalties)


def charge(penalties: Mapping[str, float], costs: Mapping[str, Any]) -> Any:
    """The total penalty for one position's costs, as numbers or as arrays."""
    return sum([penalty * costs[name] for name, penalty in penalties.items() if penalty], 0.0)


def _can_cost_again(prop: Property) -> bool:
    once = prop.cost_range(1)
    return prop.cost_range(2) != once or not all(map(math.isfinite, once))


def _controller(prop: Property, margin: float, tolerance: float) -> _Controller:
    if prop.is_query:
        raise UsageError(f"`{prop.name}` is a query, with no bound to adapt a penalty to")
    if prop.is_expectation:
        return _Controller(prop.name, prop.limit - margin * abs(prop.limit), expected=True)
    allowed = prop.allowed_failures
    return _Controller(prop.name, tolerance if allowed is None else float(allowed) * (1 - margin), expected=False)
