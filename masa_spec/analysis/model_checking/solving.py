"""`solve`: the greatest expected return that a spec allows.

The totals of all policies are the mixtures of those of deterministic ones (Altman, "Constrained Markov decision
processes", 1999). Column generation (Dantzig and Wolfe, 1960) mixes the plans so far by a small linear program, whose
prices weigh the constraints for the next plan, until no plan is better at those prices.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import linprog

from masa_spec.analysis.model_checking.cost_limits import CostLimit, constraints_of
from masa_spec.analysis.model_checking.memory_policies import MemoryPolicy
from masa_spec.analysis.model_checking.model import Model, checked_discount, checked_horizon, checked_model
from masa_spec.analysis.model_checking.objectives import monitored_letters
from masa_spec.analysis.model_checking.planner import Plan, Planner
from masa_spec.analysis.model_checking.progress import Progress, status_line
from masa_spec.analysis.model_checking.readings import labelled
from masa_spec.analysis.model_checking.verification import Verified, verify
from masa_spec.diagnostics import NoSafePolicyError, UsageError
from masa_spec.results import NoTruthValue
from masa_spec.spec import SpecLike, as_spec
from masa_spec.util.text import listed
from masa_spec.util.threads import cached_property

if TYPE_CHECKING:
    from masa_spec.analysis.model_checking.playing import PolicyPlayer

# As shares of a constraint's scale: the room that is left so that `verify` can decide it, and what is only rounding.
_MOST_ROOM, _LEAST_ROOM, _ROUNDING = 2e-9, 2e-10, 1e-11
_PRICE_OF_ROOM = 1e-7  # the return that more than the least may cost
_GAP = 1e-10  # the share by which a plan must be better, to be mixed in
_MAGNIFIED = 100  # HiGHS takes a number under 1e-9 for 0, and the room must count
_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "presolve": False}


class Solution(NoTruthValue, Mapping[str, Verified]):
    """`value` is the greatest expected return. `solution[name]` is what `verify` says of `policy`, on first use."""

    def __init__(self, value: float, policy: MemoryPolicy, horizon: int | None) -> None:
        self.value, self._policy, self._horizon, self._verified = value, policy, horizon, dict[str, Verified]()

    def __repr__(self) -> str:
        return f"<Solution: expected return {self.value:.6g}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._policy.spec.names)

    def __len__(self) -> int:
        return len(self._policy.spec.names)

    def __getitem__(self, name: str) -> Verified:
        if name not in self._verified:
            policy, horizon = self._policy, np.inf if self._horizon is None else self._horizon
            self._verified[name] = verify(policy.spec.select(name), policy.labelled.source, policy, horizon)[name]
        return self._verified[name]

    @property
    def holds(self) -> bool:
        """Whether `verify` establishes every property that the policy was to meet."""
        return all(self[name].holds or self[name].is_query for name in self if name not in self._policy.spec.budgeted)

    @cached_property
    def policy(self) -> Any:
        """float[Q, S, A], by the automata's state that `attach` shows, or float[positions, Q, S, A].

        If it needs to remember more, or would be too large, it is an object that `verify` takes all the same.
        """
        array = self._policy.as_array()
        return self._policy if array is None else array

    def player(self, env: Any, state_fn: Callable[[Any], Any] | None = None) -> "PolicyPlayer":
        """A function `(obs, rng=None)` that gives the policy's next action in `env`, which is from `attach`."""
        from masa_spec.analysis.model_checking.playing import PolicyPlayer  # which loads Gymnasium

        return PolicyPlayer(self._policy, env, state_fn, self._horizon)


def solve(spec: SpecLike, model: Model, discount: float = 1.0, horizon: float | None = None) -> Solution:
    """The greatest expected return of any policy that meets the spec, and such a policy.

    `discount` is the return's. `horizon` is the time limit, as for `verify`. Raises `NoSafePolicyError` if no policy
    meets the spec.
    """
    spec, model, discount = as_spec(spec), checked_model(model), checked_discount(discount)
    horizon = model.horizon if horizon is None else checked_horizon(horizon)
    if model.step_rewards is None:
        raise UsageError(f"there is no return to make greatest, since {model.no_rewards}")
    view = labelled(spec, model)
    letters, rewards = monitored_letters(spec, view.model), view.model.step_rewards
    constraints = constraints_of(spec, letters, horizon)
    for name in (own.prop.name for own in constraints):
        if problem := view.never_shown(spec.select(name).labels_read, spec[name].signals):
            raise UsageError(
                f"no policy can be shown to keep `{name}`, since in this model {problem}: give a Model in which that "
                "happens, or `select` the other properties"
            )
    assert rewards is not None
    with status_line() as show:
        planner = Planner(view, letters, constraints, rewards, discount, horizon)
        mixer = _Mixer(planner, show)
        if not mixer.find_safe():
            mixer = _Mixer(Planner(view, letters, constraints, np.zeros_like(rewards), 1.0, horizon), show)
            if mixer.find_safe():
                raise UsageError(
                    "every policy that meets the spec may go on gaining or losing for ever in this model: mark where "
                    "episodes end as `terminal`, or give a `horizon` or a `discount` under 1"
                )
            raise NoSafePolicyError(_why_impossible(constraints, mixer))
        mixer.find_best()
    used = np.flatnonzero(mixer.shares > 0)
    policy = planner.policy(spec, [mixer.plans[i] for i in used], mixer.shares[used])
    return Solution(float(mixer.totals()[0]), policy, horizon)


class _Mixer:
    """Holds the `plans` so far, and the `shares` of their best mixture."""

    def __init__(self, planner: Planner, progress: Progress) -> None:
        self.limited, self._planner, self._progress = planner.limited, planner, progress
        self._scales = np.array([own.scale for own in self.limited])
        self._limits = np.array([own.limit for own in self.limited])
        # A bound near 1 is compared in floats, which are coarse there.
        coarse = [2e-15 * float(own.prop.bound.limit or 0) if own.prop.bound else 0 for own in self.limited]
        self._least_room = np.maximum(np.abs(coarse) / self._scales, _LEAST_ROOM)
        self._room = np.maximum(self._least_room, _MOST_ROOM)
        self.plans, self.shares = list[Plan](), np.ones(1)

    def totals(self) -> np.ndarray:
        return self.shares @ [plan.totals for plan in self.plans]

    def excess(self) -> np.ndarray:
        """How far each constraint is over its limit, as a share of its scale."""
        return (self.totals()[1:] - self._limits) / self._scales

    def find_safe(self) -> bool:
        """Whether some mixture meets the constraints. Where one can only just be met, it gets no room."""
        if (first := self._planner.first(np.append(1.0, np.zeros(len(self.limited))))) is None:
            return False
        self.plans.append(first)
        while self.limited:
            weights = self._mix(for_safety=True)
            if (self.excess() + self._room).max() <= 0:
                break
            if not self._add_plan(weights):
                tight = (weights[1:] < 0) & (self._room > _ROUNDING) & [not own.is_strict for own in self.limited]
                if not tight.any():
                    strict = np.array([own.is_strict for own in self.limited])
                    self._room = np.minimum(self._room, -self.excess())
                    return bool((self.excess() <= np.where(strict, -_ROUNDING, _ROUNDING)).all())
                self._room[tight] = 0
        return True

    def find_best(self) -> None:
        while self._add_plan(weights := self._mix(for_safety=False)):
            pass
        if (price := -weights[1:] @ (self._scales * self._room)) > _PRICE_OF_ROOM:
            self._room = np.minimum(self._room, np.maximum(self._room * _PRICE_OF_ROOM / price, self._least_room))
            self._mix(for_safety=False)

    def _add_plan(self, weights: np.ndarray) -> bool:
        """False if none is better than those so far."""
        values = [plan.totals @ weights for plan in self.plans]
        plan, rounds, is_best = self.plans[int(np.argmax(values))], 0, False
        enough = max(values) + _GAP * (np.abs(plan.totals) @ np.abs(weights))
        while not is_best:
            self._progress(f"policy {len(self.plans):,}, round {rounds + 1}")
            (plan, is_best), rounds = self._planner.improved(plan, weights, rounds), rounds + 1
            if plan.totals @ weights > enough:
                self.plans.append(plan)
                return True
        return False

    def _mix(self, for_safety: bool) -> np.ndarray:
        """Sets `shares`, for the least excess or else the greatest return. Gives the weights that its prices make."""
        totals, count = np.array([plan.totals for plan in self.plans]), len(self.plans)
        returns, excess = totals[:, 0], ((totals[:, 1:] - self._limits) / self._scales + self._room).T
        if not self.limited:
            self.shares = np.eye(count)[returns.argmax()]
            return np.ones(1)
        unit = max(abs(self.shares @ returns[: len(self.shares)]), abs(returns.max())) or 1.0
        gains = np.zeros(count) if for_safety else (returns - returns.max()) / unit
        # Each plan's share is in units that keep its numbers moderate, since a poor plan's can be huge.
        sizes = np.sqrt(np.abs([*excess, gains]).max(axis=0, initial=1))
        rows = _MAGNIFIED * np.column_stack([excess / sizes, -np.ones(len(excess))])
        bounds = [(0, None)] * count + [(None, None) if for_safety else (0, 0)]
        best = linprog(
            np.append(-gains / sizes, 1),
            rows,
            np.zeros(len(rows)),
            [np.append(1 / sizes, 0)],
            [1],
            bounds,
            options=_TIGHT,
        )
        if not best.success:
            raise UsageError(f"the constraints' sizes differ too much for floats to weigh them: {best.message}")
        shares = np.maximum(best.x[:-1], 0) / sizes
        self.shares = shares / shares.sum()
        prices = _MAGNIFIED * np.minimum(best.ineqlin.marginals, 0) / self._scales
        return np.append(0.0, prices) if for_safety else np.append(1.0, prices * unit)


def _why_impossible(constraints: list[CostLimit], mixer: _Mixer) -> str:
    start = f"no policy can keep {listed(own.prop.name for own in constraints)} in this model"
    if not mixer.plans:
        sure = listed(own.prop.name for own in constraints if own.is_sure)
        if not sure or any(own.prop.is_expectation for own in mixer.limited):
            return f"{start}: under each, {f'{sure} can fail or ' if sure else ''}a cost can grow for ever"
        return f"{start}: under each, {sure} can fail. `verify` gives the least risk, and a `pctl` bound allows some"
    shortfalls = [
        f"`{own.prop.name}` {'costs' if own.prop.is_expectation else 'fails with probability'} {total:.6g}, "
        f"where {'less than ' * own.is_strict}{own.limit:.6g} is allowed"
        for own, total, excess in zip(mixer.limited, mixer.totals()[1:], mixer.excess(), strict=True)
        if excess > (-_ROUNDING if own.is_strict else _ROUNDING)
    ]
    return f"{start}: at {'best' if len(mixer.limited) == 1 else 'the best balance'}, {' and '.join(shortfalls)}"
