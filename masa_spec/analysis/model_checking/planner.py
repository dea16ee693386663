"""Deterministic policies that are best for a weighted sum of the return and the constraints' totals.

The first `steps` are planned one by one, backwards. What follows is the *tail*, in which time no longer matters: past a
time limit only `pctl` paths go on, and where discounts differ the steps last until only one of them still counts.
"""

import math
from typing import NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.cost_limits import CostLimit
from masa_spec.analysis.model_checking.memory_policies import MemoryPolicy, clock
from masa_spec.analysis.model_checking.objectives import Letters, joined
from masa_spec.analysis.model_checking.policy_iteration import (
    STAY,
    PolicyIteration,
    Strategy,
    step_back,
    step_on,
    successors,
)
from masa_spec.analysis.model_checking.product_model import ProductMDP, product
from masa_spec.analysis.model_checking.readings import Labelled
from masa_spec.diagnostics import UsageError
from masa_spec.spec import Spec

_NEGLIGIBLE = 1e-10  # the share of a discounted total that may be left out
_MOST_CHOICES = 100_000_000


class Plan(NamedTuple):
    """The `totals` from the start: the return, and then each constraint's. The rest gives its policy."""

    totals: np.ndarray
    weights: np.ndarray
    tail: Strategy


class Planner:
    """Its plans never break a sure constraint. The others, the `limited`, have a total and a weight."""

    def __init__(
        self, labelled: Labelled, letters: Letters, constraints: list[CostLimit], rewards: np.ndarray, discount: float,
        horizon: int | None,
    ) -> None:  # fmt: skip
        self._labelled, self._letters, self._constraints, self._rewards = labelled, letters, constraints, rewards
        model, self.limited = labelled.model, [own for own in constraints if not own.is_sure]
        self._sure = np.array([False, *(own.is_sure for own in constraints)])
        self._discounts = np.array([discount, *(own.discount for own in self.limited)])
        self._steps, tail_discount, goes_on = self._schedule(discount, horizon)
        self._moves, self._digits = joined([own.moves for own in constraints], letters)
        self._check_size(self._steps + 1)
        self._timed_moves, self._timed_digits = joined([self._moves, clock(self._steps, letters)], letters)
        self._check_size(len(self._timed_moves))

        starts, first_letters = model.first_states, letters.of_state[model.first_states]
        pairs = self._pairs = product(
            model, letters.of_state, self._moves, self._moves[0, first_letters], starts, merged=True
        )
        amounts = self._amounts_of(pairs)
        self._amounts, self._allowed = amounts[:, ~self._sure].copy(), ~amounts[:, self._sure].any(axis=1)
        charged = np.column_stack([np.zeros(len(starts)), *(own.charges[0, first_letters] for own in constraints)])
        self._at_start, self._starts_well = (
            model.initial[starts] @ charged[:, ~self._sure],
            not charged[:, self._sure].any(),
        )
        self._layers = [np.unique(pairs.firsts)]
        self._start = np.bincount(pairs.firsts, model.initial[starts])[self._layers[0]]
        for _ in range(self._steps):
            later = successors(tuple(pairs.mdp), self._layers[-1])
            self._layers.append(self._layers[-1] if np.array_equal(later, self._layers[-1]) else later)

        last = self._layers[-1]
        self._tail_pairs, self._entries = pairs, last
        if self._steps:
            self._tail_pairs = product(
                model, letters.of_state, self._moves, pairs.memories[last], pairs.states[last], merged=True
            )
            self._entries, amounts = self._tail_pairs.firsts, self._amounts_of(self._tail_pairs)
        amounts, staying = amounts * goes_on, self._in_states("by_staying", self._tail_pairs) * goes_on
        allowed, staying[staying[:, self._sure].any(axis=1)] = ~amounts[:, self._sure].any(axis=1), np.nan
        self._tail = PolicyIteration(
            self._tail_pairs.mdp, amounts[:, ~self._sure], tail_discount, allowed, staying[:, ~self._sure]
        )
        self._tail_share = tail_discount**self._steps
        at_end = self._in_states("at_end", pairs)[last] * (horizon is not None)
        self._at_end, self._ends_well = (
            at_end[:, ~self._sure],
            self._tail.live[self._entries] & ~at_end[:, self._sure].any(axis=1),
        )

    def first(self, weights: np.ndarray) -> Plan | None:
        """None if no policy keeps the sure constraints with finite totals."""
        tail = self._tail.first()
        return self._plan(weights, tail) if self._starts_well and self._steps_back(weights, tail) is not None else None

    def improved(self, plan: Plan, weights: np.ndarray, rounds: int) -> tuple[Plan, bool]:
        """A plan that is no worse for these weights, and whether it is the best."""
        tail = self._tail.improved(plan.tail, weights, rounds)
        return self._plan(weights, tail or plan.tail), tail is None

    def policy(self, spec: Spec, plans: list[Plan], shares: np.ndarray) -> MemoryPolicy:
        """One that takes each action as often, in expectation, as drawing one of the plans by their shares would."""
        source, (memories, read) = self._labelled.source, self._timed_digits
        table = np.zeros((len(memories), source.num_states, source.num_actions))
        places = np.full((self._steps + 1, len(self._moves)), -1)
        places[read[1:] - 1, memories[1:]] = np.arange(1, len(memories))
        settled, tail, pairs = np.zeros(self._tail_pairs.mdp.size), self._tail, self._tail_pairs
        is_left, has_stayed = np.zeros((2, len(tail.component)), bool)
        for plan, share in zip(plans, shares, strict=True):
            chosen = self._steps_back(plan.weights, plan.tail) or []
            chances, _ = self._steps_on(chosen)
            for step, rows in enumerate(chosen):
                self._add(table, places[step], self._pairs, self._layers[step], rows, share * chances[step])
            rows, start = plan.tail.rows, np.bincount(self._entries, chances[-1], len(settled))
            visits, moving = share * tail.visits(rows, start), np.flatnonzero(rows != STAY)
            self._add(table, places[-1], pairs, moving, rows[moving], visits[moving])
            settled += visits * (rows == STAY)
            is_left[tail.component[moving[~tail.idle[rows[moving]] & (visits[moving] > 0)]]] = True
        has_stayed[tail.component[:-2][settled > 0]] = True

        resting = np.broadcast_to(source.actions[source.rows.first_row[:-1]], table.shape[:2]).copy()
        idle = np.flatnonzero(tail.idle & ~self._labelled.model.terminal[pairs.states][tail.graph.owners])
        owners = tail.graph.owners[idle]
        where = places[-1, pairs.memories[owners]], pairs.states[owners]
        resting[where] = self._labelled.model.actions[pairs.rows[idle]]
        # Where no plan leaves an end component, resting in it needs no memory.
        closed = ~is_left[tail.component[owners]] & has_stayed[tail.component[owners]]
        table[where[0][closed], where[1][closed]] = 0
        flows, settling = table.sum(axis=2), np.zeros(table.shape[:2])
        settling[where] = settled[owners] * ~closed
        table /= np.where(flows > 0, flows, 1)[..., None]
        table[table < 1e-200] = 0
        table[flows == 0, resting[flows == 0]] = 1
        choices = (settling / np.maximum(settling + flows, 1e-300), resting) if settling.any() else ()
        return MemoryPolicy(
            spec, self._labelled, self._letters, self._timed_moves, np.maximum(read - 1, 0), table, *choices
        )

    def _add(
        self,
        table: np.ndarray,
        places: np.ndarray,
        pairs: ProductMDP,
        owners: np.ndarray,
        rows: np.ndarray,
        flows: np.ndarray,
    ) -> None:
        """Every row gets a little, so that a state that is too unlikely for floats is still handled safely."""
        model, states = self._labelled.model, pairs.states[owners]
        where, going_on = places[pairs.memories[owners]], ~model.terminal[states]
        going_on &= where >= 0
        table[where[going_on], states[going_on], model.actions[pairs.rows[rows[going_on]]]] += flows[going_on] + 1e-300

    def _schedule(self, discount: float, horizon: int | None) -> tuple[int, float, np.ndarray]:
        """The steps, the tail's discount, and whether the return and each constraint count in the tail."""
        if horizon is not None:
            return horizon, 1.0, np.array([False, *(own.is_path for own in self._constraints)])
        # For each, its discount and the steps for which that matters.
        spans = [(discount, math.inf if self._rewards.any() else 0)]
        spans += [(own.discount, own.lasts()) if not own.is_sure else (1.0, 0) for own in self._constraints]
        waits = any(own.is_sure and own.by_staying.any() and own.lasts() == math.inf for own in self._constraints)
        common = 1.0 if waits else max((own for own, span in spans if span == math.inf), default=1.0)
        sizes = [1, *(np.abs(own.charges).max() / own.scale for own in self._constraints)]
        steps = [
            min(span, math.log(_NEGLIGIBLE * (1 - own) / max(size, 1), own) if own < 1 else math.inf)
            for (own, span), size in zip(spans, sizes, strict=True)
            if own != common
        ]
        return math.ceil(max(steps, default=0)), common, self._sure | [own == common for own, _ in spans]

    def _check_size(self, memories: int) -> None:
        source = self._labelled.source
        if memories * source.num_states * source.num_actions > _MOST_CHOICES:
            raise UsageError(
                f"over {self._steps:,} steps and the automata's states, a policy for this model would have over "
                f"{_MOST_CHOICES:,} numbers: use a shorter horizon or deadlines, or one discount throughout"
            )

    def _amounts_of(self, pairs: ProductMDP) -> np.ndarray:
        """For each row, the reward and each constraint's charge, which is for the next position."""
        columns = [pairs.mdp.means(self._rewards[pairs.entries])]
        for own, states in zip(self._constraints, self._digits, strict=True):
            charged = pairs.charged(self._labelled.model, self._letters.of_state, own.charges[states])
            columns.append(own.discount * pairs.mdp.means(charged))
        return np.column_stack(columns)

    def _in_states(self, field: str, pairs: ProductMDP) -> np.ndarray:
        columns = [
            getattr(own, field)[states[pairs.memories]]
            for own, states in zip(self._constraints, self._digits, strict=True)
        ]
        return (
            np.column_stack([np.zeros(pairs.mdp.size), *columns]) * ~self._labelled.model.terminal[pairs.states, None]
        )

    def _after_steps(self, tail: Strategy) -> np.ndarray:
        return self._at_end + self._tail_share * tail.totals[self._entries]

    def _plan(self, weights: np.ndarray, tail: Strategy) -> Plan:
        chances, totals = self._steps_on(self._steps_back(weights, tail) or [])
        return Plan(self._at_start + totals + chances[-1] @ self._after_steps(tail), weights, tail)

    def _steps_back(self, weights: np.ndarray, tail: Strategy) -> list[np.ndarray] | None:
        """The best rows at each step; None if a start has none."""
        mdp, (values, later), chosen = tuple(self._pairs.mdp), np.zeros((2, self._pairs.mdp.size)), []
        values[self._layers[-1]] = np.where(self._ends_well, self._after_steps(tail) @ weights, -np.inf)
        for step in reversed(range(self._steps)):
            values, later, now = later, values, weights * self._discounts**step
            chosen.append(step_back(mdp, self._amounts, now, self._allowed, self._layers[step], later, values))
        return chosen[::-1] if values[self._layers[0]].min() > -np.inf else None

    def _steps_on(self, chosen: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
        """The chance of each state of each layer, and the totals of the steps."""
        mdp, scratch = tuple(self._pairs.mdp), np.zeros(self._pairs.mdp.size)
        chances, totals = [self._start], np.zeros(len(self._discounts))
        for step, rows in enumerate(chosen):
            amounts, later = step_on(mdp, self._amounts, rows, chances[-1], self._layers[step + 1], scratch)
            chances.append(later)
            totals += amounts * self._discounts**step
        return chances, totals
