"""The greatest or least probability of winning an MDP.

Graph analysis finds the exact 0s and 1s, and collapses the maximal end components (de Alfaro, "Formal verification of
probabilistic systems", 1997).
"""

from typing import NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.certified_bounds import Bounds, certified_bounds
from masa_spec.analysis.model_checking.mdp import ALMOST_ONE, MDP, TINY, Graph, regrouped
from masa_spec.analysis.model_checking.progress import Progress


class Quotient(NamedTuple):
    """A smaller MDP: each old state's `group`, and each new row's `origin`."""

    mdp: MDP
    group: np.ndarray
    origins: np.ndarray


def solve(mdps: list[MDP], maximise: bool, staying_wins: bool, width: float, progress: Progress) -> Bounds:
    """A bound is 0 or 1 only where the value is. `policy` attains the lower bound, or for a minimum the upper.

    A path that never ends loses, unless `staying_wins`. The MDP is popped from `mdps`, so that its memory can be
    freed once it has been reduced.
    """
    graph = Graph(mdps.pop())
    goals, policy = graph.ends(win=maximise), graph.mdp.first_row[:-1].copy()
    if maximise == staying_wins:  # then it is enough to get to where the other end can be avoided for ever
        goals, rows = graph.avoiding(graph.ends(win=not maximise))
        policy[graph.owners[rows]] = np.flatnonzero(rows)
    order, _ = graph.reaching(goals)
    hopeful = np.zeros(len(goals), bool)
    hopeful[order] = True
    component, inner = graph.end_components(hopeful)
    first = _quotient(graph.mdp, order, component, goals)
    graph.forget_mdp()
    lower, upper, exits = _solve_ending(first.mdp, not maximise, width, progress)
    exits = first.origins[exits]
    policy[graph.owners[exits]] = exits
    if inner.any():  # the rest of an end component walks to the member that has its exit
        leaving = np.zeros(len(goals), bool)
        leaving[graph.owners[exits]] = True
        walkers, way = graph.reaching(leaving, inner)
        policy[walkers] = way[walkers]
    return Bounds(lower[first.group], upper[first.group], policy)


def complement(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on 1 - x, rounded outward."""
    rounding = np.finfo(float).eps
    low, high = (np.where((x == 0) | (x == 1), 1 - x, 0.5) for x in (upper, lower))
    return widened(low, 1 - upper - rounding), widened(high, 1 - lower + rounding)


def widened(bound: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """`moved`, except that 0 and 1 are exact and nothing else becomes them: so `P>0` and `P>=1` are always decided."""
    return np.where((bound == 0) | (bound == 1), bound, np.clip(moved, TINY, ALMOST_ONE))


def _solve_ending(mdp: MDP, losing: bool, width: float, progress: Progress) -> Bounds:
    """For an MDP with no end component, in which every state can win. Whoever never loses it, wins.

    With `losing`, the bounds are on the least probability of losing.
    """
    graph = Graph(mdp)
    sure, rows = graph.avoiding(graph.ends(win=False))
    policy = mdp.first_row[:-1].copy()
    policy[graph.owners[rows]] = np.flatnonzero(rows)
    del graph
    unsure = np.flatnonzero(~sure[:-2])
    lower = upper = (sure != losing).astype(float)
    if len(unsure):
        if len(unsure) == mdp.size:
            rest = Quotient(mdp, np.arange(len(sure)), np.arange(len(rows)))
        else:
            rest = _quotient(mdp, unsure, np.arange(len(sure)), sure)
        bounds = certified_bounds(rest.mdp, width, progress, losing)
        exact = np.where(rest.group < len(unsure), 0.5, lower)
        lower, upper = widened(exact, bounds.lower[rest.group]), widened(exact, bounds.upper[rest.group])
        policy[unsure] = rest.origins[bounds.policy]
    return Bounds(lower, upper, policy)


def _quotient(mdp: MDP, order: np.ndarray, component: np.ndarray, won: np.ndarray) -> Quotient:
    """The states in `order`, one for each component. The others have `won`, or else lost."""
    places, number = np.full(len(component), len(order)), np.empty(len(component), np.int32)
    np.minimum.at(places, component[order], np.arange(len(order)))
    names = component[order[places[component[order]] == np.arange(len(order))]]
    number[names] = np.arange(len(names))
    group = np.where(won, len(names), len(names) + 1).astype(np.int32)
    group[order] = number[component[order]]
    smaller, origins = regrouped(mdp, group, len(names))
    return Quotient(smaller, group, origins)
