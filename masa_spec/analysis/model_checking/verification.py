"""`verify`: a spec against a model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from masa_spec.analysis.model_checking import objectives
from masa_spec.analysis.model_checking.costs import expected_costs
from masa_spec.analysis.model_checking.mdp import TINY
from masa_spec.analysis.model_checking.model import Model, checked_horizon
from masa_spec.analysis.model_checking.objectives import Columns
from masa_spec.analysis.model_checking.pctl import WIDTH, BudgetPath, FormulaPath, Path
from masa_spec.analysis.model_checking.product_model import under_policy
from masa_spec.analysis.model_checking.progress import Progress, status_line
from masa_spec.analysis.model_checking.reachability import widened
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


def verify(spec: SpecLike, model: Model, policy: Any = None, horizon: float | None = None) -> Results[Verified]:
    """The probability of each property, under `policy` or else under the extreme policies.

    A policy is int[S] or float[S, A], or has a first axis for the automata's state. `horizon` is the time limit for all
    but `pctl` properties: by default the model's, and `math.inf` for none. A long run shows its progress in a terminal.
    """
    spec = as_spec(spec)
    if not isinstance(model, Model):
        raise UsageError(f"model is a {type(model).__name__}: make one with Model(...) or Model.from_env(...)")
    horizon = model.horizon if horizon is None else checked_horizon(horizon)
    columns, starts = objectives.model_labels(spec, model), None
    doubts = {name: objectives.never_shown(spec.select(name).labels_read, columns, model) for name in spec.names}
    if policy is not None:
        model, starts = under_policy(spec, model, columns, policy, horizon)
        columns = model.labels
    for prop in spec.properties.values():
        if str(prop.bound) == "P=?" and model.num_actions > 1:
            advice = "give a policy, or ask `Pmin=?` or `Pmax=?`"
            raise UsageError(f"`{prop.name}` asks `P=?` of a model with choices: {advice}")
    with status_line() as show:

        def checker(name: str) -> _Checker:
            return _Checker(spec, model, columns, horizon, lambda text: show(f"{name}: {text}"))

        found = {rule.name: checker(rule.name).rule(rule) for rule in spec.rules}
        found |= {budget.name: checker(budget.name).budget(budget) for budget in spec.budgets}
    results = Results[Verified]()
    for name in spec.names:
        result = _doubted(found[name], doubts[name]) if doubts[name] else found[name]
        if starts is not None:
            result = replace(result, values=result.values[starts], find_policy=lambda: None)
        results[name] = result
    return results


def _doubted(result: Verified, doubt: str) -> Verified:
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

    def rule(self, prop: RuleProperty) -> Verified:
        return self._every_episode(prop) if prop.bound is None else self._pctl(prop, prop.bound)

    def budget(self, prop: BudgetProperty) -> Verified:
        if prop.is_chance and prop.bound is not None:
            return self._chance(prop, prop.bound)
        if self.horizon is None or prop.signals:
            note = _NO_SIGNALS if prop.signals else "its expected cost needs a horizon"
            return Verified(prop.kind, None, False, -np.inf, np.inf, np.full(self.model.num_states, np.nan), note=note)
        model, additive = self.model, prop.aggregate.discount is not None
        least = expected_costs(prop, self.spec, model, self.columns, self.horizon, False, self.progress)
        most = expected_costs(prop, self.spec, model, self.columns, self.horizon, True, self.progress)
        best, worst = float(model.initial @ least), float(model.initial @ most)
        size = max(np.abs(least).max(), np.abs(most).max()) if prop.can_be_negative else worst
        error = float(size * (self.horizon + 1) * model.rows.rounding)
        holds = prop.within_limit.decide(worst - error, worst + error) if additive else None
        if prop.is_expectation:
            note = _TOO_CLOSE if additive else "a total cannot decide it: use `evaluate`"
        else:
            note = "an expected total cannot decide a limit on each episode: use `evaluate`"
            if holds and (prop.can_be_negative or worst > 0):  # a mean within the limit proves nothing
                holds = None
        note = note if holds is None else ""
        return Verified(prop.kind, holds, False, best - error, best + error, least, None, best, worst, note)

    def _pctl(self, prop: RuleProperty, bound: Bound) -> Verified:
        path = FormulaPath(prop, self.model, self.columns, self.progress)
        result = self._probability(prop, bound, path, nested=len(path.labellings) > 1)

        def find_policy() -> np.ndarray | None:
            policy = _simplest(self._policy(path.prop.automaton.num_states, path.bounds))
            return None if prop.nested and policy.ndim > 1 else policy

        note = result.note
        if self.horizon is not None and look_ahead(prop.definition.formula) > self.horizon:
            note = _joined(note, f"its path goes on past the time limit of {self.horizon} steps, where episodes stop")
        return replace(result, note=note, find_policy=find_policy)

    def _chance(self, prop: BudgetProperty, bound: Bound) -> Verified:
        note = _NO_SIGNALS if prop.signals else "its probability needs a horizon"
        if not prop.signals and (self.horizon is not None or not prop.can_fail_at_end()):
            try:
                path = BudgetPath(self.spec.select(prop.name), self.model, self.columns, self.horizon, self.progress)
                return self._probability(prop, bound, path)
            except TooLarge:
                note = "its budget can have too many values to follow: use `evaluate`"
        return Verified(prop.kind, None, prop.is_query, 0.0, 1.0, np.full(self.model.num_states, np.nan), note=note)

    def _probability(self, prop: Property, bound: Bound, path: Path, nested: bool = False) -> Verified:
        bounds = path.bounds()
        if not prop.is_query and bound.decide(*self._at_start(bounds)) is None:
            bounds = path.sharpened(bounds)
        lower, upper = self._at_start(bounds)
        holds, note = bound.decide(lower, upper), _width_note(lower, upper, nested)
        if holds is None and not prop.is_query:
            note = note or _TOO_CLOSE
        return Verified(prop.kind, holds, prop.is_query, lower, upper, _middle(bounds), (lower + upper) / 2, note=note)

    def _every_episode(self, prop: RuleProperty) -> Verified:
        model, finite = self.model, prop.is_task
        letters = objectives.distinct_letters(prop.labels, self.columns, prop.vocabulary.alphabet.bit, model.terminal)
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
                policy = policy.reshape(self.horizon + 2, -1, model.num_states)[1:]
            if automaton.num_states > prop.automaton.num_states:
                policy = _by_public_states(policy, moves.targets, prop.automaton.table(letters.codes).targets)
            return None if policy is None else _simplest(policy)

        best = violation(least=True)
        worst = self._at_start(best if model.num_actions == 1 else violation(least=False))
        lower, upper = self._at_start(best)
        return Verified(
            prop.kind, worst[1] == 0, False, lower, upper, _middle(best), (lower + upper) / 2,
            worst=sum(worst) / 2, note=_width_note(lower, upper), find_policy=find_policy,
        )  # fmt: skip

    def _at_start(self, bounds: Pair) -> tuple[float, float]:
        starts = np.flatnonzero(self.model.initial)
        lower, upper = (bound[starts] for bound in bounds)
        error, weights = (len(starts) - 1) * 2 * np.finfo(float).eps, self.model.initial[starts]
        common = (bound[0] if (bound == bound[0]).all() else np.array(0.5) for bound in (lower, upper))
        low, high = map(widened, common, (weights @ lower * (1 - error), weights @ upper * (1 + error)))
        return float(low), float(high)

    def _policy(self, states: int, solve: Callable[[np.ndarray], object]) -> np.ndarray:
        solve(policy := np.full((states, self.model.num_states), -1, np.min_scalar_type(-self.model.num_actions)))
        return policy


def _simplest(policy: np.ndarray) -> np.ndarray:
    """Without the automaton's axis, if it has no other and needs none. -1 is where any action will do."""
    chosen = policy.max(axis=0)
    memoryless = policy.ndim == 2 and ((policy == chosen) | (policy < 0)).all()
    return np.maximum(chosen if memoryless else policy, 0)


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


_NO_SIGNALS = "a model gives no cost on signals: use `evaluate`"
_TOO_CLOSE = "the value is too close to its bound to call"


def _width_note(lower: float, upper: float, nested: bool = False) -> str:
    if upper - lower <= 1e-6 * upper + 2 * TINY:
        return ""
    if nested:
        return "a nested bound is too close to call in some states, which widens the result"
    return "the model takes too many steps to decide it for the bounds to agree to six digits"


def _middle(bounds: Pair) -> np.ndarray:
    return (bounds[0] + bounds[1]) / 2
