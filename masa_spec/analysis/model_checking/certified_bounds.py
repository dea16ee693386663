"""Proven bounds on the greatest probability of winning an MDP that has no end component.

Values come from value iteration and policy iteration, and are then verified with an allowance for rounding, as in
Hartmanns and Kaminski, "Optimistic value iteration", 2020. If every state has a row that earns its value, the values
are lower bounds, and those rows attain them. If no row beats any value, they are upper bounds. To leave room for these
checks, each step is discounted by a tiny share for the lower bounds, and amplified by one for the upper.

Under amplification, a policy would stay wherever it is nearly safe: on a grid, for 10^15 steps. So the upper bounds
come from a quotient in which each plateau of equal values is one state. That only adds choices, so they stay sound.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import splu

from masa_spec.analysis.model_checking import sweeps
from masa_spec.analysis.model_checking.mdp import MDP, TINY, Graph, regrouped
from masa_spec.analysis.model_checking.precise import solve_precisely
from masa_spec.analysis.model_checking.progress import Progress

# The share a step, and the flatness of a plateau. The bounds end up about twice the share times the steps apart.
_ATTEMPTS = ((2e-11, 1e-9), (5e-13, 1e-10), (1e-14, 1e-11))
_IMPROVEMENTS, _SWEEPS_A_ROUND = 4, 16  # over every row, and then over the policy's
_ROUNDS_WORTH_A_SOLVE = 24
_MOST_SOLVES = {-1: 150, 1: 20}  # by the sign of the share; under amplification, a slow run is not converging
_BLOCK, _WIDEST = 150_000, 3000  # what one factorisation may take on: states, and states in a cut through them


class Bounds(NamedTuple):
    """For each state and the two ends. `policy` has a row for each state that attains `lower`."""

    lower: np.ndarray
    upper: np.ndarray
    policy: np.ndarray


def certified_bounds(mdp: MDP, width: float, progress: Progress, losing: bool = False) -> Bounds:
    """Bounds that are a share `width` of the value apart, unless the MDP is both large and extremely slow to end.

    With `losing`, they are on the least probability of losing, and `policy` attains the upper one. That is worked
    out with a minus sign, and not as 1 - x, which would lose a small probability.
    """
    ends = np.array([0.0, -1.0] if losing else [1.0, 0.0])
    lower, upper, policy = _certified_bounds(mdp, ends, width, progress)
    return Bounds(np.abs(upper), np.abs(lower), policy) if losing else Bounds(lower, upper, policy)


def are_close(lower: np.ndarray, upper: np.ndarray, width: float) -> bool:
    """Whether bounds of one sign are within a share `width` of each other, or too small to tell apart."""
    return bool((upper - lower <= width * np.maximum(upper, -lower) + TINY).all())


def _certified_bounds(mdp: MDP, ends: np.ndarray, width: float, progress: Progress) -> Bounds:
    rounding, sign = mdp.rounding, ends.sum()
    lower, upper = np.append(np.full(mdp.size, ends[1]), ends), np.append(np.full(mdp.size, ends[0]), ends)
    policy = mdp.first_row[:-1].copy()
    for share, flat in _ATTEMPTS:
        share = max(share, 4 * rounding)
        _optimise(mdp, lower, policy, -share, progress)
        while not sweeps.justify(tuple(mdp), lower, policy, rounding, 1 - sign * share):
            share = min(share * 1.1, 0.5)
        upper = np.minimum(upper, _upper_bounds(mdp, lower, max(share, 4 * rounding), flat, width, progress))
        if are_close(lower, upper, width):
            return Bounds(lower, upper, policy)
    if (solution := solve_precisely(mdp, policy, ends)) is None:
        return Bounds(lower, upper, policy)
    # Changing every probability by a share e changes a value by a share of at most 2e for each state.
    values, policy = solution
    error = 2 * mdp.size * rounding * np.abs(values)
    return Bounds(np.maximum(lower, values - error), np.minimum(upper, values + error), policy)


def _upper_bounds(
    mdp: MDP, lower: np.ndarray, share: float, flat: float, width: float, progress: Progress
) -> np.ndarray:
    leader, top = sweeps.plateaus(tuple(mdp), lower, flat), lower[-2]
    sure = (lower[:-2] >= top * (1 - width / 4) - TINY * 1e-20)[leader]  # the top is bound enough for these
    numbers = np.cumsum((leader == np.arange(mdp.size)) & ~sure)
    size = int(numbers[-1])
    group = np.append(np.where(sure, size, numbers[leader] - 1), [size, size + 1])
    merged, _ = regrouped(mdp, group, size)
    component, inner = Graph(merged).end_components(np.arange(size + 2) < size)
    if inner.any():  # merging has made places where one can stay for ever
        _, first, component = np.unique(component[:-2], return_index=True, return_inverse=True)
        size = len(first)
        component = np.append(np.argsort(np.argsort(first))[component], [size, size + 1])
        (merged, _), group = regrouped(merged, component, size), component[group]
    upper = np.zeros(size + 2)
    upper[group] = lower
    upper[size] = top
    proven = not size or _optimise(merged, upper, merged.first_row[:-1].copy(), share, progress)
    return upper[group] if proven else np.append(np.full(len(group) - 1, top), lower[-1])


def _optimise(mdp: MDP, values: np.ndarray, policy: np.ndarray, share: float, progress: Progress) -> bool:
    """Lifts `values` to the best for this share a step. True if no row beats them by more than half of it."""
    sign = values[-2:].sum()
    arrays, order = tuple(mdp), np.arange(mdp.size, dtype=np.uint32)
    gain, slack = 1 + sign * share, sign * abs(share) / 2
    previous, slow_rounds, solves = math.inf, 0, 0
    while True:
        for _ in range(_IMPROVEMENTS):
            if (lift := sweeps.improve(arrays, values, policy, gain, slack, order)) < 0:
                return True
        progress(f"{'upper' if share > 0 else 'lower'} bounds of {mdp.size:,} states, moving by {lift:.0e}")
        slow_rounds, previous = slow_rounds + (lift >= previous / 2), lift
        if slow_rounds < _ROUNDS_WORTH_A_SOLVE // (3 if solves else 1):
            order = sweeps.downstream_first(arrays, policy)
            sweeps.evaluate_policy(arrays, values, policy, gain, order, _SWEEPS_A_ROUND)
        else:
            solves, slow_rounds = solves + 1, 0
            if solves > _MOST_SOLVES[1 if share > 0 else -1] or not _solve(mdp, values, policy, gain, solves):
                return False


def factorised(system: Any, order: str = "MMD_AT_PLUS_A") -> Any:
    """The matrix is diagonally dominant, so it needs no pivoting, and keeps the order that fills in least."""
    return splu(system, order, 0, relax=1, panel_size=4, options={"SymmetricMode": True})


def _solve(mdp: MDP, values: np.ndarray, policy: np.ndarray, gain: float, turn: int) -> bool:
    """Lifts `values` to those of `policy` by factorising, a block of states at a time. False if they have no bound."""
    chain = mdp.matrix(mdp.size + 2)[policy]
    reach = np.abs(chain.indices - np.repeat(np.arange(mdp.size), np.diff(chain.indptr)))[chain.indices < mdp.size]
    block = _BLOCK if not len(reach) or np.quantile(reach, 0.9) < _WIDEST else _WIDEST
    # The cuts move from turn to turn, so that no slow corner is always split by one.
    for start in range(-(turn % 2) * (block // 2) if mdp.size > block else 0, mdp.size, block):
        states = np.arange(max(start, 0), min(start + block, mdp.size))
        states = states[values[states] < values[-2]]
        if not len(states):
            continue
        part, outside = chain[states], values.copy()
        outside[states] = 0
        system = (eye_array(len(states)) / gain - part[:, states]).tocsc()
        try:
            factors = factorised(system)
        except RuntimeError:
            return False
        solution = factors.solve(part @ outside)
        if not (solution * values[-2:].sum()).min() >= 0:
            return False
        values[states] = np.clip(solution, values[states], values[-2])
    return True
