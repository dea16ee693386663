"""`reference`: the language's definitions, applied to one episode with no code of the automata or the runtime."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.nodes import NUMBER_OPS, Node, Op, postorder
from masa_spec.ir.properties import Budget, Module, Rule
from masa_spec.spec import SpecLike, as_spec
from masa_spec.testing.progression import Feasibility, Letter, Progression

Signals = Sequence[Mapping[str, float]]
Violations = Callable[[str], Sequence[bool]]  # of the recovering rule with a name, at each position


def reference(
    spec: SpecLike, trace: Iterable[Iterable[str]], signals: Signals | None = None, terminated: bool = False
) -> dict[str, bool]:
    """Whether a whole episode satisfies each property. `signals` has a mapping for each position."""
    spec = as_spec(spec)
    module = spec.module
    feasibility, properties = Feasibility(module), {prop.name: prop for prop in module.properties}
    episode = [_letter(module, feasibility, labels, at < module.warm_up) for at, labels in enumerate(trace)]
    if not episode:
        raise LabelError("the episode is empty")
    if signals is not None and len(signals) != len(episode):
        raise UsageError(f"the episode has {len(episode)} positions, but `signals` has {len(signals)}")

    def violations(name: str) -> list[bool]:
        return _violations(properties[name], episode, feasibility, terminated)  # type: ignore[arg-type]

    answers = {}
    for name in spec.names:
        prop = properties[name]
        if isinstance(prop, Budget):
            costs = values_of(prop.cost, episode, signals, violations)
            answers[name] = prop.expected or within_limit(prop, costs)
        else:
            answers[name] = _satisfies(prop, episode, feasibility, terminated)
    return answers


def _letter(module: Module, feasibility: Feasibility, labels: Iterable[str], early: bool) -> Letter:
    """Where a reading may be missing, a label set is taken on trust."""
    if not isinstance(labels, str):
        letter = frozenset(name for name in labels if not isinstance(labels, Mapping) or labels[name])
        known = letter.intersection(module.labels + module.hidden)
        if (module.open or known == letter) and (early or feasibility.allows(known)):
            return known
    raise LabelError(f"{labels!r} is not a feasible set of the spec's labels")


def _satisfies(rule: Rule, episode: list[Letter], feasibility: Feasibility, terminated: bool) -> bool:
    if rule.finite:
        return values_of(rule.formula, episode)[0]
    if any(node.op is Op.PROBABILITY for node in postorder([rule.formula])):
        raise UsageError(f"`{rule.name}` has a nested `P`, which no episode can decide: use `verify`")
    if rule.probability is None:
        return not any(_violations(rule, episode, feasibility, terminated))
    progression = Progression(rule.formula, feasibility)
    return progression.survives(progression.after(episode), episode[-1]) != rule.negated


def _violations(rule: Rule, episode: list[Letter], feasibility: Feasibility, terminated: bool) -> list[bool]:
    """Where a safety rule is violated. For one that does not recover, only whether it is at all."""
    progression = Progression(rule.formula, feasibility)
    if rule.recovering:
        found, state = progression.violations(episode)
    else:
        state = progression.after(episode)
        found = [False] * (len(episode) - 1) + [not progression.can_be_satisfied(state, episode[-1])]
    if terminated and rule.has_deadlines and not found[-1]:
        start = max((at + 1 for at, violated in enumerate(found) if violated), default=0)
        found[-1] = not values_of(rule.formula, episode)[start] and progression.can_be_violated(state)
    return found


def values_of(
    root: Node, episode: Sequence[Letter], signals: Signals | None = None, violations: Violations | None = None
) -> list[Any]:
    """The value of a formula or a cost at each position of a finite episode. A cost is a float only with a signal."""
    columns: dict[Node, Sequence[Any]] = {}
    for node in postorder([root], lambda node: () if node.op is Op.SIGNAL else node.args):
        if node.op is Op.LABEL:
            columns[node] = [node.value in letter for letter in episode]
        elif node.op is Op.SIGNAL:
            if signals is None or any(node.value not in values for values in signals):
                raise UsageError(f"a budget needs the signal `{node.value}`: pass `signals=`")
            columns[node] = [float(values[node.value]) for values in signals]
        elif node.op is Op.BROKEN and violations is not None:
            columns[node] = violations(node.value)
        elif node.op is Op.UNTIL:
            columns[node] = _until(columns[node.args[0]], columns[node.args[1]], *node.value)
        elif node.op is Op.SINCE:
            columns[node] = _until(columns[node.args[0]][::-1], columns[node.args[1]][::-1], *node.value[:2])[::-1]
        else:
            columns[node] = [_value(node, [columns[arg][t] for arg in node.args]) for t in range(len(episode))]
    return list(columns[root])


def _until(left: Sequence[bool], right: Sequence[bool], low: int, high: int | None, weak: bool = False) -> list[bool]:
    """It holds at i if the first `right` from i + low on comes by i + high, and no later than `left` first fails.

    If it is `weak`, `right` holds past the end.
    """
    size = len(left)
    next_right, next_failure = [size] * (size + 1), [size] * (size + 1)
    for t in reversed(range(size)):
        next_right[t] = t if right[t] else next_right[t + 1]
        next_failure[t] = next_failure[t + 1] if left[t] else t
    reach = size if high is None else high
    return [next_right[min(t + low, size)] <= min(t + reach, next_failure[t], size - 1 + weak) for t in range(size)]


def _add(terms: Iterable[Any]) -> Any:
    """From left to right, which `sum` does not promise for floats."""
    return [0, *accumulate(terms)][-1]


_FUNCTIONS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if b else a * math.copysign(math.inf, b),
    "neg": operator.neg,
    "abs": abs,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "norm": lambda *xs: math.sqrt(_add(x * x for x in xs)),
    "min": lambda *xs: min(xs),
    "max": lambda *xs: max(xs),
    "sum": lambda *xs: _add(xs),
    "where": lambda condition, x, y: x if condition else y,
    "%": np.remainder,
    "**": np.power,
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "atan2", "exp", "log", "tanh")},
    **{name: getattr(np, name) for name in ("floor", "ceil", "round", "isnan")},
}
_COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


def _value(node: Node, operands: list[Any]) -> Any:
    if node.op in (Op.LINEAR, Op.AT_MOST):
        weights, constant = node.value
        counted = sum((weight for weight, holds in zip(weights, operands, strict=True) if holds), Fraction(0))
        return counted + constant if node.op is Op.LINEAR else counted <= constant
    if node.op in NUMBER_OPS:
        return float(_FUNCTIONS[node.value](*map(float, operands)))
    if node.op is Op.COMPARE:
        return _COMPARISONS[node.value](float(operands[0]), float(operands[1]))
    if node.op is Op.IFF:
        return operands[0] == operands[1]
    return not operands[0] if node.op is Op.NOT else all(operands)


def aggregate(budget: Budget, costs: Sequence[Any]) -> list[Any]:
    """A budget's `value` after each position."""
    totals, parameter = list(accumulate(costs)), budget.parameter or 0
    match budget.function, budget.option:
        case "sum", None:
            return totals
        case "sum", "discount":
            return list(accumulate(float(cost) * float(parameter) ** t for t, cost in enumerate(costs)))
        case "sum", "window" if isinstance(costs[0], float):
            return [sum(costs[max(0, t + 1 - int(parameter)) : t + 1]) for t in range(len(costs))]
        case "sum", "window":
            return [total - totals[t - int(parameter)] if t >= parameter else total for t, total in enumerate(totals)]
        case "mean", None:
            return [total / (t + 1) for t, total in enumerate(totals)]
        case "max", None:
            return list(accumulate(costs, max))
    raise NotImplementedError(f"the reference does not define `{budget.function}`")


def within_limit(budget: Budget, costs: Sequence[Any]) -> bool:
    """A window must be within it at every position, and any other aggregate at the end."""
    values = aggregate(budget, costs)
    limit = float(budget.limit) if isinstance(values[-1], float) else budget.limit
    checked = values if budget.option == "window" else values[-1:]
    return all(value < limit if budget.strict else value <= limit for value in checked)
