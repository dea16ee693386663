"""MASA's five constraints. Each reads one label set at a time, and reports on the step and on the episode so far."""

import math
import numbers
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from masa_spec.compat.dfa import DFA
from masa_spec.diagnostics import LabelError, OptionError, UsageError
from masa_spec.ir.properties import Bound
from masa_spec.ir.ranges import ANY, Range
from masa_spec.runtime.accumulators import Accumulator, AccumulatorState
from masa_spec.runtime.aggregates import Mean, Sum
from masa_spec.runtime.automaton import Automaton
from masa_spec.runtime.interface import Property
from masa_spec.runtime.spelling import Spelling
from masa_spec.spec import Spec, compile
from masa_spec.util.text import shorten

Metrics = dict[str, Any]
CostFunction = Callable[[frozenset[str]], float]

_SCALE = 10**324  # every float prints as a whole number of these
_UNSAFE = 0.5


class Constraint:
    """`update` returns `info["constraint"]`. The rest is as much of a `Property` as `evaluate` needs."""

    name: str
    labels: tuple[str, ...] = ()  # those that it is known to look for
    bound: Bound | None = None
    is_query = is_expectation = False

    @property
    def kind(self) -> str:
        return self.name

    @property
    def watches_negation(self) -> bool:
        return self.bound is not None and self.bound.is_upper

    def cost_range(self, positions: int) -> Range:
        return Range(0, positions)

    value_range = cost_range

    def reset(self) -> None:
        raise NotImplementedError

    def update(self, labels: frozenset[str], position: int, last: bool) -> Metrics:
        raise NotImplementedError


class _Costed(Constraint):
    """Feeds an accumulator from a Python cost function."""

    def __init__(self, cost_fn: CostFunction, accumulator: Accumulator) -> None:
        if not callable(cost_fn):
            raise OptionError(f"cost_fn={cost_fn!r} is not a function")
        self.cost_fn, self.accumulator = cost_fn, accumulator

    def reset(self) -> None:
        self.running = AccumulatorState(self.accumulator)
        self.total, self.satisfied = 0.0, float(self.running.within(0))

    def charge(self, amount: int, position: int) -> None:
        self.running.charge(amount, position)
        self.total = self.running.total / self.accumulator.scale
        self.satisfied = 1.0 if self.running.within(position) else 0.0


class Cmdp(_Costed):
    name = "cmdp"

    def __init__(self, cost_fn: CostFunction, budget: float) -> None:
        limit = budget if _number("budget", budget) in (math.inf, -math.inf) else Fraction(_decimal(budget)[0], _SCALE)
        super().__init__(cost_fn, Accumulator(Sum(exact=True, scale=_SCALE), limit))

    def cost_range(self, positions: int) -> Range:
        return ANY

    def update(self, labels: frozenset[str], position: int, last: bool) -> Metrics:
        cost = self.cost_fn(labels)
        if type(cost) is not float or cost:
            amount, cost = _decimal(_finite(cost, labels))
            if amount:
                self.charge(amount, position)
        step = {"cost": cost, "violation": 1.0 if cost >= _UNSAFE else 0.0, "cum_cost": self.total}
        return {"type": "CMDP", "step": step, "episode": {"cum_cost": self.total, "satisfied": self.satisfied}}


class Prob(_Costed):
    name = "prob"

    def __init__(self, cost_fn: CostFunction, alpha: float) -> None:
        share = _share(alpha)
        super().__init__(cost_fn, Accumulator(Mean(exact=True, scale=share.denominator), share))

    def update(self, labels: frozenset[str], position: int, last: bool) -> Metrics:
        cost = float(_finite(self.cost_fn(labels), labels))
        if unsafe := cost >= _UNSAFE:
            self.charge(self.accumulator.scale, position)
        satisfied = 1.0 if self.running.within(position) else 0.0
        episode = {"cum_unsafe": self.total, "p_unsafe": self.total / (position + 1), "satisfied": satisfied}
        return {"type": "PROB", "step": {"cost": cost, "violation": 1.0 if unsafe else 0.0}, "episode": episode}


class Pctl(_Costed):
    """One episode cannot decide `alpha`; `evaluate` does."""

    name = "pctl"

    def __init__(self, cost_fn: CostFunction, alpha: float) -> None:
        super().__init__(cost_fn, Accumulator(Sum(exact=True, scale=1), Fraction(0)))
        self.bound = Bound("P", "<=", _share(alpha))

    def update(self, labels: frozenset[str], position: int, last: bool) -> Metrics:
        cost = float(_finite(self.cost_fn(labels), labels))
        if violation := 1.0 if cost >= _UNSAFE else 0.0:
            self.charge(1, position)
        step = {"cost": cost, "violation": violation, "cost_done": violation}
        return {"type": "PCTL", "step": step, "episode": {"cum_unsafe": self.total, "satisfied": self.satisfied}}


class ReachAvoid(Constraint):
    name = "reach_avoid"

    def __init__(self, avoid_label: str, reach_label: str) -> None:
        if not isinstance(avoid_label, str) or not isinstance(reach_label, str):
            raise OptionError(f"avoid_label={avoid_label!r} and reach_label={reach_label!r} must be strings")
        self.avoid_label, self.reach_label = avoid_label, reach_label
        self.labels = avoid_label, reach_label
        self._spelling = Spelling(self.labels)
        self.monitor = compile("labels good, bad reach_avoid p: reach good avoid bad").monitor()

    def reset(self) -> None:
        self.monitor.reset()
        self.reached = self.violated = False
        self.satisfied = 0.0

    def update(self, labels: frozenset[str], position: int, last: bool) -> Metrics:
        if not labels <= self._spelling.passed:
            self._spelling.check(labels)
        good, bad = self.reach_label in labels, self.avoid_label in labels
        if good or bad:  # no other position moves the automaton
            self.reached, self.violated = self.reached or good, self.violated or bad
            self.monitor.step({"good": good, "bad": bad})
            self.satisfied = float(self.monitor.state_of("p").satisfied)
        step = {"cost": 1.0 if bad else 0.0, "violation": bad, "reached": good, "cost_done": good or bad}
        episode = {"reached": self.reached, "violated": self.violated, "satisfied": self.satisfied}
        return {"type": "REACH_AVOID", "step": step, "episode": episode}


class LtlSafety(Constraint):
    """Every position in an unsafe state costs 1. `states` are the user's numbers, and `state` is one of them."""

    name = "ltl_safety"

    def __init__(self, dfa: DFA | Property | Automaton, obs_type: str | None = "discrete") -> None:
        self.obs_type = obs_type
        self.dfa = dfa.owner if isinstance(dfa, Automaton) else dfa
        if isinstance(self.dfa, DFA):
            self.states: list[Any] = list(self.dfa.states)
            self._unsafe, self.labels = frozenset(self.dfa.accepting), self.dfa.labels
        elif isinstance(self.dfa, Property) and hasattr(self.dfa, "automaton"):
            rule = self.dfa
            if defined := rule.vocabulary.module.definitions.keys() & rule.labels:
                raise UsageError(f"`{rule.name}` uses the defined label `{min(defined)}`, so it needs `attach`")
            self.states, self.labels = list(range(rule.automaton.num_states)), rule.labels
            self.monitor = Spec.of(rule).monitor()
        else:
            raise OptionError(f'dfa={shorten(repr(dfa))} is not a DFA, or a compiled property such as spec["no_blue"]')

    def reset(self) -> None:
        self.total = 0.0
        if isinstance(self.dfa, DFA):
            self.state: Any = self.dfa.initial
        else:
            self.monitor.reset()

    def update(self, labels: frozenset[str], position: int, last: bool) -> Metrics:
        if isinstance(self.dfa, DFA):
            self.state = self.dfa.transition(self.state, labels)
            cost = 1.0 if self.state in self._unsafe else 0.0
        else:
            cost = self.monitor.step(labels, last)
            cost = cost if self.dfa.recovers else float(self.monitor.violated)
            self.state = self.monitor.state_numbers()[0]
        self.total += cost
        step = {"cost": cost, "violation": cost, "cost_done": cost}
        episode = {"cum_unsafe": self.total, "satisfied": 0.0 if self.total else 1.0}
        return {"type": "LTL_SAFETY", "step": step, "episode": episode}


KINDS: dict[str, type[Constraint]] = {kind.name: kind for kind in (Cmdp, Prob, Pctl, ReachAvoid, LtlSafety)}


def _finite(cost: Any, labels: frozenset[str]) -> Any:
    if (type(cost) in (float, int) or isinstance(cost, numbers.Real | np.bool_)) and math.isfinite(cost):
        return cost
    raise LabelError(f"cost_fn gave {shorten(repr(cost))} for the labels {sorted(labels)}, not a finite number")


def _number(name: str, value: Any) -> Any:
    if not isinstance(value, numbers.Real) or value != value:
        raise UsageError(f"{name}={value!r} is not a number")
    return value


def _share(alpha: Any) -> Fraction:
    if not 0 <= _number("alpha", alpha) <= 1:
        raise UsageError(f"alpha={alpha!r} is not between 0 and 1")
    return Fraction(_decimal(alpha)[0], _SCALE)


@lru_cache(maxsize=1024, typed=True)
def _decimal(number: Any) -> tuple[int, float]:
    """The decimal that `number` prints as: in units of 1/`_SCALE`, and as a float."""
    exact = Fraction(str(number if isinstance(number, np.floating) else float(number)))
    return round(exact * _SCALE), float(exact)
