"""The options of `attach`, checked against the spec."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from masa_spec.diagnostics import OptionError, UsageError
from masa_spec.runtime.program import Program
from masa_spec.wording import did_you_mean

Names = str | Iterable[str]

DEFAULTS = {
    "cost": None,
    "penalty": 0.0,
    "task_reward": 0.0,
    "terminate_on_violation": False,
    "terminate_on_success": False,
}


class Options:
    """Every option as names, or as a weight for each name.

    `cost` makes up `info["cost"]`. The episode ends when any of `fatal` is violated, or all of `goals` are satisfied.
    """

    def __init__(self, program: Program, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in DEFAULTS:
                known = [*DEFAULTS, "label_fn", "batch_label_fn", "obs_type", "team_spec"]
                raise OptionError(f"attach has no option `{name}`; {did_you_mean(name, known)}")
        self.given = options = DEFAULTS | dict(given)
        tasks = [task.name for task in program.tasks]
        self.cost = program.counted
        if options["cost"] is not None:
            self.cost = program.without_repeats(names_of(program, "cost", options["cost"]))
        self.penalties = _weights(program, "penalty", options["penalty"], self.cost)
        self.rewards = _weights(program, "task_reward", options["task_reward"], tasks)
        unbudgeted = [name for name in program.names if name not in program.budgeted]
        self.fatal = _chosen(program, "terminate_on_violation", options["terminate_on_violation"], unbudgeted)
        self.goals = _chosen(program, "terminate_on_success", options["terminate_on_success"], tasks)
        for option, names in (("task_reward", self.rewards), ("terminate_on_success", self.goals)):
            if options[option] and not tasks:
                raise UsageError(f"{option} needs a `task` or `reach_avoid` property, and the spec has none")
            if other := next((name for name in names if name not in tasks), None):
                raise UsageError(f"{option} names `{other}`, which is not a `task` or `reach_avoid` property")
        self.pays = bool(self.penalties or self.rewards)
        self.plain = self.cost == program.counted and not (self.penalties or self.rewards or self.fatal or self.goals)


def names_of(program: Program, option: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise UsageError(f"{option}={value!r} is not a list of property names")
    return tuple(program[name].name for name in ([value] if isinstance(value, str) else value))


def _chosen(program: Program, option: str, value: Any, everything: Iterable[str]) -> tuple[str, ...]:
    if value is None or isinstance(value, bool):
        return tuple(everything) if value else ()
    return names_of(program, option, value)


def _weights(program: Program, option: str, value: Any, everything: Iterable[str]) -> dict[str, float]:
    for weight in value.values() if isinstance(value, Mapping) else [value]:
        if not isinstance(weight, numbers.Real) or not math.isfinite(weight):
            raise UsageError(f"{option}={value!r} is not a finite number, or a mapping from property names to such")
        if option == "penalty" and weight < 0:
            raise UsageError(
                f"penalty={value!r} would pay for violations: a penalty is subtracted, so give a positive one"
            )
    weights = {program[name].name: w for name, w in value.items()} if isinstance(value, Mapping) else None
    return {
        name: float(w) for name, w in (dict.fromkeys(everything, value) if weights is None else weights).items() if w
    }
