"""`verify`: a spec against a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from masa_spec.analysis.model_checking import objectives
from masa_spec.analysis.model_checking.costs import expected_costs, greatest_totals
from masa_spec.analysis.model_checking.mdp import TINY
from masa_spec.analysis.model_checking.memory_policies import under_policy
from masa_spec.analysis.model_checking.model import Model, checked_discount, checked_horizon, checked_model
from masa_spec.analysis.model_checking.pctl import WIDTH, BudgetPath, FormulaPath, Path
from masa_spec.analysis.model_checking.progress import Progress, status_line
from masa_spec.analysis.model_checking.reachability import widened
from masa_spec.analysis.model_checking.readings import labelled
from masa_spec.analysis.model_checking.topological import Objective, Pair, probabilities
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.ir.nodes import look_ahead
from masa_spec.ir.properties import Bound, Verdict
from masa_spec.results import Result, Results
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.interface import Property
from masa_spec.runtime.rules import RuleProperty
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.util.threads import cached_property


@dataclass(frozen=True)
class Verified(Result):
    """`holds` is about every policy. `values` has a number for each first state, and `lower` and `upper` bound that
    number for the model's own start.

    For `pctl` it is the `probability` as written. For another rule it is the least `probability` of violation, and for
    a budget the least `expected_cost`, that any policy has; then `worst` is the greatest.
    """

    lower: float
    upper: float
    values: np.ndarray = field(repr=False)
    probability: float | None = None
    expected_cost: float | None = None
    worst: float | None = None
    note: str = ""
    find_policy: Callable[[], np.ndarray | None] = field(default=lambda: None, repr=False)

    @cached_property
    def policy(self) -> np.ndarray | None:
        """A policy that attains `probability`, worked out on first use.

        It is int[S] if it needs no memory. Otherwise it is int[Q, S], by the automaton's state once it has read the
        model's, and with a horizon int[horizon + 1, Q, S], by the position too. None for a budget, when a
        policy was given, and when it needs to know more of an open deadline than that state shows.
        """
        return self.find_policy()


class VerifiedSpec(Results[Verified]):
    """A result for each property."""

    find_return: Callable[[], float | None]

    @cached_property
    def expected_return(self) -> float | None:
        """Of the policy, worked out on first use. None for a model with no rewards, or with choices and no policy."""
        return self.find_return()


def verify(
    spec: SpecLike, model: Model, policy: Any = None, horizon: float | None = None, *, discount: float = 1.0
) -> VerifiedSpec:
    """The probability of each property, under `policy` or else under the extreme policies.

    A policy is int[S] or float[S, A], or has a first axis for the automata's state. `horizon` is the time limit for all
    but `pctl` properties: by default the model's, and `math.inf` for none. `discount` is that of `expected_return`. A
    long run shows its progress in a terminal.
    """
    spec, model, discount = as_spec(spec), checked_model(model), checked_discount(discount)
    horizon = model.horizon if horizon is None else checked_horizon(horizon)
    view, starts = labelled(spec, model), None
    doubts = {rule.name: view.never_shown(rule.labels) for rule in spec.rules}
    doubts |= {b.name: view.never_shown(spec.select(b.name).labels_read, b.signals) for b in spec.budgets}
    checked = view.model
    if policy is not None:
        checked, starts = under_policy(spec, view, policy, horizon)
    for prop in spec.properties.values():
        if str(prop.bound) == "P=?" and checked.has_choices:
            advice = "give a policy, or ask `Pmin=?` or `Pmax=?`"
            raise UsageError(f"`{prop.name}` asks `P=?` of a model with choices: {advice}")
    with status_line() as show:

        def checker(name: str) -> _Checker:
            return _Checker(spec, checked, model.num_states, horizon, lambda text: show(f"{name}: {text}"))

        found = {rule.name: checker(rule.name).rule(rule) for rule in spec.rules}
        found |= {budget.name: checker(budget.name).budget(budget) for budget in spec.budgets}
    results = VerifiedSpec()
    results.find_return = partial(_expected_return, checked, discount, horizon)
    for name in spec.names:
        result = _doubted(found[name], doubts[name]) if doubts[name] else found[name]
        if starts is None:
            results[name] = replace(result, values=result.values[: model.num_states])
        else:
            results[name] = replace(result, values=result.values[starts], find_policy=lambda: None)
    return results


def _expected_return(model: Model, discount: float, horizon: int | None) -> float | None:
    if model.has_choices or model.step_rewards is None:
        return None
    with status_line() as show:
        return _mean(
            model, greatest_totals(model.rows, model.rows.means(model.step_rewards), discount, horizon, show).values
        )


def _mean(model: Model, values: np.ndarray) -> float:
    """Over the first states."""
    with np.errstate(invalid="ignore"):
        return float(model.initial[model.first_states] @ values[model.first_states])


def _doubted(result: Verified, doubt: str) -> Verified:
    note = f"{doubt}, so the model may not show it" + (", and this is not established" if result.holds else "")
    return replace(result, holds=None if result.holds else result.holds, note=_joined(note, result.note))


def _joined(*notes: str) -> str:
    return "; ".join(note for note in notes if note)


@dataclass
class _Checker:
    spec: Spec
    model: Model
    size: int  # of the model as it was given, whose states come first
    horizon: int | None
    progress: Progress

    def rule(self, prop: RuleProperty) -> Verified:
        return self._every_episode(prop) if prop.bound is None else self._pctl(prop, prop.bound)

    def budget(self, prop: BudgetProperty) -> Verified:
        if prop.is_chance and prop.bound is not None:
            return self._chance(prop, prop.bound)
        model, additive = self.model, prop.aggregate.discount is not None
        least, most = expected_costs(prop, self.spec, model, self.horizon, self.progress)
        best, worst = _mean(model, least.values), _mean(model, most.values)
        if math.isnan(best) or math.isnan(worst):
            note = "its cost can rise and fall for ever, so its expected total needs a horizon"
            return Verified(prop.kind, None, False, -np.inf, np.inf, np.full(model.num_states, np.nan), note=note)
        error = _mean(model, most.errors)
        holds = prop.within_limit.decide(worst - error, worst + error) if additive else None
        if prop.is_expectation:
            note = _TOO_CLOSE if additive else "a total cannot decide it: use `evaluate`"
        else:
            note = "an expected total cannot decide a limit on each episode: use `evaluate`"
            if holds and (prop.can_be_negative or worst > 0):  # a mean within the limit proves nothing
                holds = None
        note = note if holds is None else ""
        error = _mean(model, least.errors)
        return Verified(prop.kind, holds, False, best - error, best + error, least.values, None, best, worst, note)

    def _pctl(self, prop: RuleProperty, bound: Bound) -> Verified:
        path = FormulaPath(prop, self.model, self.model.labels, self.progress)
        result = self._probability(prop, bound, path, nested=len(path.labellings) > 1)

        def find_policy() -> np.ndarray | None:
            policy = _simplest(self._policy(path.prop.automaton.num_states, path.bounds), self.model)
            return None if prop.nested and policy.ndim > 1 else policy

        note = result.note
        if self.horizon is not None and look_ahead(prop.definition.formula) > self.horizon:
            note = _joined(note, f"its path goes on past the time limit of {self.horizon} steps, where episodes stop")
        return replace(result, note=note, find_policy=find_policy)

    def _chance(self, prop: BudgetProperty, bound: Bound) -> Verified:
        note = "its probability needs a horizon"
        if self.horizon is not None or not prop.can_fail_at_end():
            try:
                path = BudgetPath(self.spec.select(prop.name), self.model, self.horizon, self.progress)
                return self._probability(prop, bound, path)
            except TooLarge:
                note = "its budget can have too many values to follow: use `evaluate`"
        return Verified(prop.kind, None, prop.is_query, 0.0, 1.0, np.full(self.model.num_states, np.nan), note=note)

    def _probability(self, prop: Property, bound: Bound, path: Path, nested: bool = False) -> Verified:
        bounds = path.bounds()
        if not prop.is_query and bound.decide(*self._at_start(bounds)) is None:
            bounds = path.sharpened(bounds, near_one=(bound.limit or 0) > 0.5)
        lower, upper = self._at_start(bounds)
        holds, note = bound.decide(lower, upper), _width_note(lower, upper, nested)
        if holds is None and not prop.is_query:
            note = note or _TOO_CLOSE
        return Verified(prop.kind, holds, prop.is_query, lower, upper, _middle(bounds), (lower + upper) / 2, note=note)

    def _every_episode(self, prop: RuleProperty) -> Verified:
        model, finite = self.model, prop.is_task
        letters = objectives.distinct_letters(prop.labels, model, prop.vocabulary.alphabet.bit, model.terminal)
        automaton = prop.owing_automaton if model.terminal.any() else prop.automaton
        moves = automaton.table(letters.codes)
        endless = self.horizon is None and not model.terminal.any()
        if finite and endless and (moves.satisfied & (moves.verdicts == Verdict.PENDING)).any():
            note = "it can depend on where an episode ends, and none does: give a horizon"
            return Verified(prop.kind, None, False, 0.0, 1.0, np.full(model.num_states, np.nan), 0.5, note=note)
        # A task fails unless it is done in finite time, and a safety rule holds unless it is broken in finite time.
        goal = Verdict.SATISFIED if finite else Verdict.VIOLATED
        table = objectives.reachability_table(goal, moves, letters.terminal, self.horizon)

        def violation(least: bool, policy: Any = None) -> Pair:
            objective = Objective(table, letters.of_state, least == finite)
            return probabilities(model, objective.opposite() if finite else objective, WIDTH, self.progress, policy)

        def find_policy() -> np.ndarray | None:
            policy = self._policy(
                len(table) + len(moves.targets) * (self.horizon is not None), partial(violation, True)
            )
            if self.horizon is not None:
                policy = policy.reshape(self.horizon + 2, -1, self.size)[1:]
            if automaton.num_states > prop.automaton.num_states:
                policy = _by_public_states(policy, moves.targets, prop.automaton.table(letters.codes).targets)
            return None if policy is None else _simplest(policy, model)

        best = violation(least=True)
        worst = self._at_start(best if not model.has_choices else violation(least=False))
        lower, upper = self._at_start(best)
        return Verified(
            prop.kind, worst[1] == 0, False, lower, upper, _middle(best), (lower + upper) / 2,
            worst=sum(worst) / 2, note=_width_note(lower, upper), find_policy=find_policy,
        )  # fmt: skip

    def _at_start(self, bounds: Pair) -> tuple[float, float]:
        starts = self.model.first_states
        lower, upper = (bound[starts] for bound in bounds)
        error, weights = (len(starts) - 1) * 2 * np.finfo(float).eps, self.model.initial[starts]
        common = (bound[0] if (bound == bound[0]).all() else np.array(0.5) for bound in (lower, upper))
        low, high = map(widened, common, (weights @ lower * (1 - error), weights @ upper * (1 + error)))
        return float(low), float(high)

    def _policy(self, states: int, solve: Callable[[np.ndarray], object]) -> np.ndarray:
        solve(policy := np.full((states, self.model.num_states), -1, np.min_scalar_type(-self.model.num_actions)))
        return policy[:, : self.size]


def _simplest(policy: np.ndarray, model: Model) -> np.ndarray:
    """Without the automaton's axis, if it has no other and needs none. -1 is where any action will do."""
    chosen = policy.max(axis=0)
    memoryless = policy.ndim == 2 and ((policy == chosen) | (policy < 0)).all()
    policy = chosen if memoryless else policy
    return np.where(policy < 0, model.actions[model.rows.first_row[: policy.shape[-1]]].astype(policy.dtype), policy)


def _by_public_states(policy: np.ndarray, targets: np.ndarray, public_targets: np.ndarray) -> Any:
    """The same policy by the states that an agent sees, or None if it also needs to know what termination owes."""
    public, queue = {0: 0}, [0]
    for state in queue:
        for target, seen in zip(targets[state].tolist(), public_targets[public[state]].tolist(), strict=True):
            if target not in public:
                public[target] = seen
                queue.append(target)
    merged = np.full((*policy.shape[:-2], len(public_targets), policy.shape[-1]), -1, policy.dtype)
    for state, seen in public.items():
        own, others = policy[..., state, :], merged[..., seen, :]
        if ((own >= 0) & (others >= 0) & (own != others)).any():
            return None
        np.maximum(own, others, out=others)
    return merged


_TOO_CLOSE = "the value is too close to its bound to call"


def _width_note(lower: float, upper: float, nested: bool = False) -> str:
    if upper - lower <= 1e-6 * upper + 2 * TINY:
        return ""
    if nested:
        return "a nested bound is too close to call in some states, which widens the result"
    return "the model takes too many steps to decide it for the bounds to agree to six digits"


def _middle(bounds: Pair) -> np.ndarray:
    middle = bounds[0] + bounds[1]
    middle /= 2
    return middle
