"""`verify`: a spec against a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from masa_spec.analysis.bounds import decide
from masa_spec.analysis.exact.costs import expected_costs
from masa_spec.analysis.exact.games import TINY
from masa_spec.analysis.exact.memory import under_policy
from masa_spec.analysis.exact.model import Model, checked_horizon
from masa_spec.analysis.exact.objectives import Columns, distinct_letters, label_columns, moves_of, never_shown, towards
from masa_spec.analysis.exact.paths import WIDTH, Path
from masa_spec.analysis.exact.product import Objective, Pair, chances
from masa_spec.analysis.exact.progress import Progress, status_line
from masa_spec.analysis.exact.reachability import widened
from masa_spec.analysis.exact.results import Result, Results
from masa_spec.diagnostics import UsageError
from masa_spec.ir.nodes import look_ahead
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.rules import RuleProperty
from masa_spec.spec import Spec, SpecLike, as_spec


def verify(
    spec: SpecLike,
    model: Model,
    policy: Any = None,
    horizon: float | None = None,
) -> Results:
    """The probability of each property, under `policy` or else under the extreme policies.

    A policy is int[S] or float[S, A], or has a first axis for the automata's state. `horizon` is the time limit for all
    but `pctl` properties: by default the model's, and `math.inf` for none. A long run shows its progress in a terminal.
    """
    spec = as_spec(spec)
    if not isinstance(model, Model):
        raise UsageError(f"model is a {type(model).__name__}: make one with Model(...) or Model.from_env(...)")
    horizon = model.horizon if horizon is None else checked_horizon(horizon)
    columns, results, starts = label_columns(spec, model), Results(), None
    doubts = {name: never_shown(spec.select(name).program.labels_read, columns, model) for name in spec.names}
    if policy is not None:
        model, starts = under_policy(spec.program, model, columns, policy, horizon)
        columns = model.labels
    for rule in spec.program.shown_rules:
        if rule.definition.probability == ("P", "=?", None) and model.num_actions > 1:
            raise UsageError(
                f"`{rule.name}` asks `P=?` of a model with choices: give a policy, or ask `Pmin=?` or `Pmax=?`"
            )
    with status_line() as show:
        for name, prop in spec.program.properties.items():
            checker = _Checker(spec, model, columns, horizon, lambda text, name=name: show(f"{name}: {text}"))  # type: ignore[misc]
            if isinstance(prop, BudgetProperty):
                results[name] = checker.budget(prop)
            else:
                results[name] = checker.pctl(prop) if prop.definition.probability else checker.rule(prop)
            if doubts[name]:
                results[name] = _doubted(results[name], doubts[name])
            if starts is not None:
                results[name] = replace(results[name], values=results[name].values[starts], _find_policy=lambda: None)
    return results


def _doubted(result: Result, doubt: str) -> Result:
    note = f"{doubt}, so the model may not show it" + (", and this is not established" if result.holds else "")
    return replace(result, holds=None if result.holds else result.holds, note=_joined(note, result.note))


def _joined(*notes: str) -> str:
    return "; ".join(note for note in notes if note)


@dataclass
class _Checker:
    spec: Spec
    model: Model
    columns: Columns
    horizon: int | None
    progress: Progress

    def pctl(self, prop: RuleProperty) -> Result:
        assert prop.definition.probability is not None
        (_, comparison, bound), path = prop.definition.probability, Path(prop, self.model, self.columns, self.progress)
        bounds = path.bounds()
        lower, upper = self._at_start(bounds)
        if bound is not None and decide(comparison, float(bound), lower, upper) is None:
            bounds = path.sharpened(bounds)
            lower, upper = self._at_start(bounds)
        holds = None if bound is None else decide(comparison, float(bound), lower, upper)

        def find_policy() -> np.ndarray | None:
            policy = self._policy(path.prop.canonical.size, path.bounds)
            return None if prop.nested and policy.ndim > 1 else policy

        note = _width_note(lower, upper, nested=len(path.labellings) > 1)
        if holds is None and bound is not None:
            note = note or _TOO_CLOSE
        if self.horizon is not None and look_ahead(prop.definition.formula) > self.horizon:
            note = _joined(note, f"its path goes on past the time limit of {self.horizon} steps, where episodes stop")
        return Result(prop.kind, holds, lower, upper, _middle(bounds), None, bound is None, note, find_policy)

    def rule(self, prop: RuleProperty) -> Result:
        model, finite = self.model, prop.definition.finite
        letters = distinct_letters(prop.labels, self.columns, prop.vocabulary.alphabet.bit, model.terminal)
        moves = moves_of(prop, letters)
        if (
            finite
            and self.horizon is None
            and not model.terminal.any()
            and (moves.satisfied & (moves.verdicts == Verdict.PENDING)).any()
        ):
            return self._unknown(prop.kind, "it can depend on where an episode ends, and none does: give a horizon")
        # A task fails unless it is done in finite time, and a safety rule holds unless it is broken in finite time.
        table = towards(Verdict.SATISFIED if finite else Verdict.VIOLATED, moves, letters.terminal, self.horizon)

        def violation(least: bool, policy: Any = None) -> Pair:
            objective = Objective(table, letters.of_state, least == finite)
            return chances(model, objective.opposite() if finite else objective, WIDTH, self.progress, policy)

        def find_policy() -> np.ndarray:
            if self.horizon is None:
                return self._policy(len(table), lambda policy: violation(True, policy))
            violation(True, policy := np.zeros((len(table) + len(moves.targets), model.num_states), np.int32))
            return policy.reshape(self.horizon + 2, -1, model.num_states)[1:]

        best = violation(least=True)
        worst = self._at_start(best if model.num_actions == 1 else violation(least=False))
        lower, upper = self._at_start(best)
        note = _width_note(lower, upper)
        return Result(prop.kind, worst[1] == 0, lower, upper, _middle(best), sum(worst) / 2, False, note, find_policy)

    def budget(self, prop: BudgetProperty) -> Result:
        if self.horizon is None or not prop.exact:
            return self._unknown(
                prop.kind, "a model has no signals" if prop.signals else "its expected cost needs a horizon"
            )
        budget, model = prop.definition, self.model
        least, most = (
            expected_costs(prop, self.spec.program, model, self.columns, self.horizon, maximise, self.progress)
            for maximise in (False, True)
        )
        best, worst = float(model.initial @ least), float(model.initial @ most)
        size = max(np.abs(least).max(), np.abs(most).max()) if prop.refunds else worst
        error = size * (self.horizon + 1) * model.rows.rounding
        holds = None
        if prop.aggregate.discount is not None:
            holds = decide("<" if budget.strict else "<=", prop.limit, worst - error, worst + error)
        if not budget.expected and holds and (prop.refunds or worst > 0):  # a mean within the limit proves nothing
            holds = None
        if holds is not None:
            note = ""
        elif budget.expected:
            note = "a total cannot decide it: use `evaluate`" if prop.aggregate.discount is None else _TOO_CLOSE
        else:
            note = "an expected total cannot decide a limit on each episode: use `evaluate`"
        return Result(prop.kind, holds, float(best - error), float(best + error), least, worst, note=note)

    def _unknown(self, kind: str, note: str) -> Result:
        lower, upper = (-np.inf, np.inf) if kind == "budget" else (0.0, 1.0)
        return Result(kind, None, lower, upper, np.full(self.model.num_states, np.nan), note=note)

    def _at_start(self, bounds: Pair) -> tuple[float, float]:
        starts = np.flatnonzero(self.model.initial)
        lower, upper = (bound[starts] for bound in bounds)
        error, weights = (len(starts) - 1) * 2 * np.finfo(float).eps, self.model.initial[starts]
        common = (bound[0] if (bound == bound[0]).all() else np.array(0.5) for bound in (lower, upper))
        low, high = map(widened, common, (weights @ lower * (1 - error), weights @ upper * (1 + error)))
        return float(low), float(high)

    def _policy(self, states: int, solve: Callable[[np.ndarray], object]) -> np.ndarray:
        solve(policy := np.full((states, self.model.num_states), -1, np.min_scalar_type(-self.model.num_actions)))
        chosen = policy.max(axis=0)
        memoryless = ((policy == chosen) | (policy < 0)).all()
        return np.maximum(chosen if memoryless else policy, 0)


_TOO_CLOSE = "the value is too close to its bound to call"


def _width_note(lower: float, upper: float, nested: bool = False) -> str:
    if upper - lower <= 1e-6 * upper + 2 * TINY:
        return ""
    if nested:
        return "a nested bound is too close to call in some states, which widens the result"
    return "the model takes too many steps to decide it for the bounds to agree to six digits"


def _middle(bounds: Pair) -> np.ndarray:
    return (bounds[0] + bounds[1]) / 2
