"""The options of `attach`, checked against the spec."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from masa_spec.diagnostics import OptionError, UsageError
from masa_spec.spec import Spec
from masa_spec.util.text import did_you_mean

Names = str | Iterable[str]

DEFAULTS = {
    "cost": None,
    "penalty": 0.0,
    "task_reward": 0.0,
    "terminate_on_violation": False,
    "terminate_on_success": False,
    "robustness": False,
}


class Options:
    """Every option as names, or as a weight for each name.

    `cost` makes up `info["cost"]`. The episode ends when any of `ending_violations` is violated, or all of
    `ending_tasks` are satisfied.
    """

    def __init__(self, spec: Spec, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in DEFAULTS:
                known = [*DEFAULTS, "label_fn", "batch_label_fn", "obs_type", "team_spec"]
                raise OptionError(f"attach has no option `{name}`; {did_you_mean(name, known)}")
        self.given = options = DEFAULTS | dict(given)
        tasks = [task.name for task in spec.tasks]
        self.cost = spec.counted
        if options["cost"] is not None:
            self.cost = spec.without_repeats(names_of(spec, "cost", options["cost"]))
        self.penalties = _weights(spec, "penalty", options["penalty"], self.cost)
        self.rewards = _weights(spec, "task_reward", options["task_reward"], tasks)
        unbudgeted = [name for name in spec.names if name not in spec.budgeted]
        self.ending_violations = _chosen(spec, "terminate_on_violation", options["terminate_on_violation"], unbudgeted)
        self.ending_tasks = _chosen(spec, "terminate_on_success", options["terminate_on_success"], tasks)
        for option, names in (("task_reward", self.rewards), ("terminate_on_success", self.ending_tasks)):
            if options[option] and not tasks:
                raise UsageError(f"{option} needs a `task` or `reach_avoid` property, and the spec has none")
            if other := next((name for name in names if name not in tasks), None):
                raise UsageError(f"{option} names `{other}`, which is not a `task` or `reach_avoid` property")
        if options["robustness"] not in (True, False):
            raise UsageError(f"robustness={options['robustness']!r} is not True or False")
        self.robustness = bool(options["robustness"])
        self.vocabulary = spec.vocabulary.with_margins if self.robustness else spec.vocabulary
        self.pays = bool(self.penalties or self.rewards)
        self.terminates = bool(self.ending_violations or self.ending_tasks)
        self.plain = self.cost == spec.counted and not (self.pays or self.terminates)


def names_of(spec: Spec, option: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise UsageError(f"{option}={value!r} is not a list of property names")
    return tuple(spec[name].name for name in ([value] if isinstance(value, str) else value))


def _chosen(spec: Spec, option: str, value: Any, everything: Iterable[str]) -> tuple[str, ...]:
    if value is None or isinstance(value, bool):
        return tuple(everything) if value else ()
    return names_of(spec, option, value)


def _weights(spec: Spec, option: str, value: Any, everything: Iterable[str]) -> dict[str, float]:
    for weight in value.values() if isinstance(value, Mapping) else [value]:
        if not isinstance(weight, numbers.Real) or not math.isfinite(weight):
            raise UsageError(f"{option}={value!r} is not a finite number, or a mapping from property names to such")
        if option == "penalty" and weight < 0:
            raise UsageError(f"penalty={value!r} would pay for violations: it is subtracted, so give a positive one")
    given = value if isinstance(value, Mapping) else dict.fromkeys(everything, value)
    weights = {spec[name].name: float(weight) for name, weight in given.items()}
    return {name: weight for name, weight in weights.items() if weight}
