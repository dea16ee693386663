"""Solves an MDP one strongly connected component at a time, for as long as each is easy.

One depth-first search finds the components, last first (Pearce, "A space-efficient algorithm for finding strongly
connected components", 2016). A single state takes one backup. A small component with no choices is solved by state
elimination, and any other by interval iteration (Haddad and Monmege, "Interval iteration algorithm for MDPs and IMDPs",
2018), unless it has an end component or converges slowly.

`bounds[s]` is a lower and an upper bound, which are 0 or 1 only where the value is.
"""

from typing import Any

import numpy as np
from numba import uint32

from masa_spec.analysis.model_checking.mdp import ALMOST_ONE, TINY
from masa_spec.runtime.jit import inlined, kernel

UNSEEN, SOLVED = 0, 2**32 - 1  # a state's rank in the search is between them
_MOST_ELIMINATED, _SMALL = 64, 2048  # states
_SHARE_OF_WIDTH = 1 / 256  # of what is left of it, for each component
_EPSILON = 2.0**-52


@kernel
def solve_components(mdp: Any, bounds: Any, rank: Any, maximise: bool, staying: float, width: float) -> Any:
    """Fills in `bounds` for the states whose `rank` is `UNSEEN`, and marks them `SOLVED`.

    It stops at a component that is too hard, and gives its members. `staying` is the value of a path that never comes
    to a state that was solved before.
    """
    first_row, first_entry, targets, probabilities = mdp
    size = len(first_row) - 1
    path, finished = np.empty((size, 3), np.uint32), np.empty(size, np.uint32)
    scratch = np.empty((_MOST_ELIMINATED, _MOST_ELIMINATED + 3))
    depth = count = visits = 0
    for root in range(size - 1, -1, -1):  # models are mostly numbered from their start, so this keeps the search short
        if rank[uint32(root)] != UNSEEN:
            continue
        state, visits = uint32(root), visits + 1
        entry, own = uint32(first_entry[uint32(first_row[state])]), uint32(visits)
        rank[state] = own
        while True:
            end, lowest = uint32(first_entry[uint32(first_row[state + uint32(1)])]), rank[state]
            while entry < end and rank[uint32(targets[entry])] != UNSEEN:
                lowest, entry = min(lowest, rank[uint32(targets[entry])]), uint32(entry + 1)
            rank[state] = lowest
            if entry < end:
                path[depth, 0], path[depth, 1], path[depth, 2] = state, entry, own
                state, depth, visits = uint32(targets[entry]), depth + 1, visits + 1
                entry, own = uint32(first_entry[uint32(first_row[state])]), uint32(visits)
                rank[state] = own
                continue
            if lowest < own:
                finished[count], count = state, count + 1
            elif count == 0 or rank[finished[count - 1]] < own:
                low, high = _backed_up(first_row, first_entry, targets, probabilities, bounds, state, maximise, staying)
                bounds[state, 0], bounds[state, 1], rank[state] = 1.0 if high == 1 else low, high, SOLVED
            else:
                finished[count], last = state, count + 1
                while count and rank[finished[count - 1]] >= own:
                    count -= 1
                members = finished[count:last]
                if not _solve_component(mdp, bounds, rank, members, maximise, staying, width, scratch):
                    return members.copy()
                for member in members:
                    rank[member] = SOLVED
            if depth == 0:
                break
            depth -= 1
            state, entry, own = path[depth, 0], path[depth, 1], path[depth, 2]
    return finished[:0].copy()


@inlined
def _backed_up(
    first_row: Any, first_entry: Any, targets: Any, probabilities: Any, bounds: Any, state: Any, maximise: bool,
    staying: float,
) -> tuple[float, float]:  # fmt: skip
    """Rounded outward. A row is taken again and again until it leaves the state."""
    best_low = best_high = 0.0 if maximise else 1.0
    for row in range(uint32(first_row[state]), uint32(first_row[state + uint32(1)])):
        start, end = uint32(first_entry[row]), uint32(first_entry[row + uint32(1)])
        if end == start + uint32(1) and uint32(targets[start]) != state:
            low, high = bounds[uint32(targets[start]), 0], bounds[uint32(targets[start]), 1]
        else:
            low, high, leaving, least, loops = 0.0, 0.0, 0.0, 1.0, False
            for entry in range(start, end):
                target, p = uint32(targets[entry]), probabilities[entry]
                if target == state:
                    loops = True
                else:
                    low, high, leaving = low + p * bounds[target, 0], high + p * bounds[target, 1], leaving + p
                    least = min(least, bounds[target, 1])
            if leaving == 0:
                low = high = staying
            else:
                if loops:
                    low, high = low / leaving, high / leaving
                rounding = (end - start + 4) * 2 * _EPSILON
                low, high = _inexact(low * (1 - rounding)), 1.0 if least == 1 else _inexact(high * (1 + rounding))
        if maximise:
            best_low, best_high = max(best_low, low), max(best_high, high)
        else:
            best_low, best_high = min(best_low, low), min(best_high, high)
    return best_low, best_high


@inlined
def _inexact(value: float) -> float:
    return 0.0 if value == 0 else min(max(value, TINY), ALMOST_ONE)


@kernel
def _solve_component(
    mdp: Any, bounds: Any, rank: Any, members: Any, maximise: bool, staying: float, width: float, scratch: Any
) -> bool:
    first_row, first_entry, targets, _ = mdp
    least, most, ratio, rows, has_exit = 1.0, 0.0, 1.0, 0, False
    for state in members:
        for row in range(uint32(first_row[state]), uint32(first_row[state + uint32(1)])):
            rows, loops = rows + 1, True
            for entry in range(uint32(first_entry[row]), uint32(first_entry[row + uint32(1)])):
                target = uint32(targets[entry])
                loops &= target == state
                if rank[target] == SOLVED:
                    low, high, has_exit = bounds[target, 0], bounds[target, 1], True
                    least, most = min(least, low), max(most, high)
                    if high > ratio * low:
                        ratio = high / low
            if loops and maximise == (staying == 1):
                least, most = min(least, staying), max(most, staying)
    if not has_exit:
        least = most = staying
    ratio += max(1 + width - ratio, 0) * _SHARE_OF_WIDTH
    for state in members:
        bounds[state, 0], bounds[state, 1] = least, most
    is_level = least == most or (most < 1 and most <= least * ratio)
    if is_level and (maximise != (staying == 1) or least == most == staying):  # then nothing is gained by staying
        return True
    if not is_level and len(members) > max(_SMALL, len(rank) // 2):  # giving up on most of the MDP loses little
        return False
    if rows == len(members):
        if not is_level and rows <= _MOST_ELIMINATED:
            return _eliminate(mdp, bounds, rank, members, scratch)
    elif not _must_leave(mdp, rank, members):
        return False
    return is_level or _iterate(mdp, bounds, members, maximise, staying, ratio)


@kernel
def _must_leave(mdp: Any, rank: Any, members: Any) -> bool:
    """Whether a few sweeps show that no policy can move among the members for ever."""
    first_row, first_entry, targets, _ = mdp
    waiting, count, work = members.copy(), len(members), 32 * len(members)
    while count:
        kept = 0
        for state in waiting[:count]:
            can_stay = False
            for row in range(uint32(first_row[state]), uint32(first_row[state + uint32(1)])):
                leaves, moves = False, False
                for entry in range(uint32(first_entry[row]), uint32(first_entry[row + uint32(1)])):
                    leaves |= rank[uint32(targets[entry])] == SOLVED
                    moves |= uint32(targets[entry]) != state
                if can_stay := moves and not leaves:
                    break
            if can_stay:
                waiting[kept], kept = state, kept + 1
            else:
                rank[state] = SOLVED
        if kept == count or (work := work - kept) < 0:
            rank[members] = UNSEEN
            return False
        count = kept
        for i in range(count // 2):  # the next sweep goes the other way
            waiting[i], waiting[count - 1 - i] = waiting[count - 1 - i], waiting[i]
    for state in members:
        rank[state] = UNSEEN
    return True


@kernel
def _iterate(mdp: Any, bounds: Any, members: Any, maximise: bool, staying: float, ratio: float) -> bool:
    """Narrows the bounds to this `ratio`, unless they close so slowly that policy iteration would be quicker."""
    first_row, first_entry, targets, probabilities = mdp
    patience = 3 + _SMALL // len(members)
    shrunk, sweeps, are_exact = np.inf, 0, False
    while sweeps < patience:
        gap, is_close, has_changed = 0.0, True, False
        for state in members:
            low, high = _backed_up(first_row, first_entry, targets, probabilities, bounds, state, maximise, staying)
            low, high = max(low, bounds[state, 0]), min(high, bounds[state, 1])
            has_changed |= ((low == 0) != (bounds[state, 0] == 0)) | ((high == 1) != (bounds[state, 1] == 1))
            bounds[state, 0], bounds[state, 1] = low, high
            gap, is_close = gap + (high - low), is_close & (high <= low * ratio)
        if is_close and are_exact:
            return True
        if not (are_exact or has_changed):  # with no end component, a 0 or a 1 that lasts a sweep is the value
            are_exact = True
            for state in members:
                if bounds[state, 0] == 0 or bounds[state, 1] == 1:
                    bounds[state, 0] = bounds[state, 1] = 0.0 if bounds[state, 0] == 0 else 1.0
        shrunk, sweeps = (gap, 0) if gap < shrunk / 8 else (shrunk, sweeps + 1)
    return False


@kernel
def _eliminate(mdp: Any, bounds: Any, rank: Any, members: Any, table: Any) -> bool:
    """For a chain whose exits differ. Nothing is subtracted, so each value has a small relative error."""
    first_row, first_entry, targets, probabilities = mdp
    size, longest = len(members), 0
    low, high, out = size, size + 1, size + 2  # the columns for what leaves
    for i in range(size):
        rank[members[i]] = i
    for i in range(size):
        row = first_row[members[i]]
        longest = max(longest, first_entry[row + 1] - first_entry[row])
        for j in range(uint32(out + 1)):
            table[i, j] = 0.0
        for entry in range(uint32(first_entry[row]), uint32(first_entry[row + 1])):
            target, p = uint32(targets[entry]), probabilities[entry]
            if rank[target] == SOLVED:
                table[i, low] += p * bounds[target, 0]
                table[i, high] += p * bounds[target, 1]
                table[i, out] += p
            else:
                table[i, rank[target]] += p
    for i in range(size):
        for k in range(i):
            through = table[i, k]
            if through > 0:
                for j in range(uint32(k + 1), uint32(out + 1)):
                    table[i, j] += through * table[k, j]
        leaving = table[i, out]
        for j in range(uint32(i + 1), uint32(size)):
            leaving += table[i, j]
        if leaving < TINY:
            return False
        for j in range(uint32(i + 1), uint32(out + 1)):
            table[i, j] *= 1 / leaving
    rounding = 4 * size * (size + longest + 4) * _EPSILON
    for i in range(size - 1, -1, -1):
        for j in range(uint32(i + 1), uint32(size)):
            if table[i, j] > 0:
                table[i, low] += table[i, j] * table[j, low]
                table[i, high] += table[i, j] * table[j, high]
        bounds[members[i], 0] = _inexact(max(table[i, low] * (1 - rounding), TINY))
        bounds[members[i], 1] = _inexact(max(table[i, high] * (1 + rounding), TINY))
    return True
