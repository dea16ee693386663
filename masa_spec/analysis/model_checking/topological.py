"""The probability that a model drives an automaton to its goal, solved one strongly connected component at a time.

See Dai, Mausam, Weld and Goldsmith, "Topological value iteration algorithms", 2011.
"""

from collections import Counter
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numba import uint32
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from masa_spec.analysis.model_checking import backups, reachability
from masa_spec.analysis.model_checking.mdp import MDP, TINY
from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.progress import Progress
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.jit import kernel

LOSE, WIN = -2, -1
_MOST_TRANSITIONS = 200_000_000
_WORTH_TILING = 20  # steps

Pair = tuple[np.ndarray, np.ndarray]  # lower and upper bounds; one array twice while they are the same


class Objective(NamedTuple):
    """`moves[q, letters[s]]` is where the automaton goes on reading state s: to a state, `WIN` or `LOSE`.

    A path that never comes to either loses, unless `staying_wins`.
    """

    moves: np.ndarray
    letters: np.ndarray
    maximise: bool
    staying_wins: bool = False

    def opposite(self) -> "Objective":
        """The objective whose probability is 1 less this one's, under the same policies."""
        moves = np.where(self.moves < 0, WIN + LOSE - self.moves, self.moves)
        return Objective(moves, self.letters, not self.maximise, not self.staying_wins)


def probabilities(
    model: Model, objective: Objective, width: float, progress: Progress, policy: Any = None, uppers: Any = None
) -> Pair:
    """Bounds for each state that the model may start in.

    For each [q, s], once s has been read, `policy` gets an action and `uppers` an upper bound, if they are given.
    """
    if model.num_actions == 1:  # with no choices either will do, and a maximum is quicker
        objective = objective._replace(maximise=True)
    moves, letters = objective.moves, objective.letters
    components = _components(moves)
    cyclic = [bool(members[1:]) or members[0] in moves[members[0]] for members, _ in components]
    width /= max(1, _longest_chain(components, cyclic))
    readers = Counter(target for _, targets in components for target in targets) + Counter(moves[0].tolist())
    entered = np.zeros(moves.shape, bool)  # which letters each state can be entered on
    entered[moves[moves >= 0], np.nonzero(moves >= 0)[1]] = True
    rows_by_letter = [np.flatnonzero(letters == letter).astype(np.uint32) for letter in range(moves.shape[1])]
    values: dict[int, Pair] = {end: (np.full(model.num_states, float(end == WIN)),) * 2 for end in (LOSE, WIN)}

    def arrivals(state: int, side: int) -> np.ndarray:
        """The value of arriving in each model state. Moves within an unsolved component count as 0."""
        targets = moves[state].tolist()
        arrival = values.get(targets[commonest], values[LOSE])[side].copy()
        for rows, target in zip(rows_by_letter, targets, strict=True):
            if target != targets[commonest]:
                arrival[rows] = values.get(target, values[LOSE])[side][rows]
        return arrival

    tiles = backups.tiles_of(model.rows) if policy is None and cyclic.count(False) >= _WORTH_TILING else None
    commonest = int(np.argmax([len(rows) for rows in rows_by_letter]))
    for done, ((members, targets), loops) in enumerate(zip(components, cyclic, strict=True)):
        progress(f"automaton component {done + 1:,} of {len(components):,}")
        sides = (0,) if all(values[target][0] is values[target][1] for target in targets) else (0, 1)
        solved = []
        for side in sides:
            # What the policy attains is the lower bound of a maximum, and the upper bound of a minimum.
            record = policy if side == sides[0 if objective.maximise else -1] else None
            if loops:
                exits = np.stack([arrivals(state, side) for state in members])
                solved.append(_solve_loop(model, objective, members, entered[members], exits, width, progress, record))
            else:
                result, arrival = np.empty((1, model.num_states)), arrivals(members[0], side)
                if tiles is not None:
                    backups.back_up_tiles(tuple(tiles), arrival, objective.maximise, result[0])
                else:
                    actions = None if record is None else record[members[0]]
                    backups.back_up(tuple(model.rows), arrival, objective.maximise, result[0], actions)
                solved.append((result, result))
        for i, state in enumerate(members):
            lower = solved[0][0][i]
            values[state] = lower, lower if solved[0][0] is solved[-1][1] else solved[-1][1][i]
            if uppers is not None:
                uppers[state] = values[state][1]
        for target in targets:
            readers[target] -= 1
            if not readers[target] and target >= 0:
                del values[target]
    lower, upper = arrivals(0, 0), arrivals(0, 1)
    error = len(components) * model.rows.rounding
    return reachability.widened(lower, lower * (1 - error)), reachability.widened(upper, upper * (1 + error))


def _components(moves: np.ndarray) -> list[tuple[list[int], set[int]]]:
    """Each component that state 0 leads to, with the states outside it that it moves to. Those come earlier."""
    sources, targets = np.nonzero(moves >= 0)[0], moves[moves >= 0]
    graph = csr_array((np.ones(len(sources)), (sources, targets)), shape=(len(moves),) * 2)
    component, rows = connected_components(graph, connection="strong")[1].tolist(), moves.tolist()
    members: dict[int, list[int]] = {}
    reached = [target for target in set(rows[0]) if target >= 0]
    seen = set(reached)
    for state in reached:
        members.setdefault(component[state], []).append(state)
        reached += (new := {target for target in rows[state] if target >= 0} - seen)
        seen |= new
    outside = {name: {t for state in own for t in rows[state]}.difference(own) for name, own in members.items()}
    order = TopologicalSorter({name: [component[t] for t in targets if t >= 0] for name, targets in outside.items()})
    return [(members[name], outside[name]) for name in order.static_order()]


def _longest_chain(components: list[tuple[list[int], set[int]]], cyclic: list[bool]) -> int:
    """The most loops on one path, whose errors add up."""
    depth = {LOSE: 0, WIN: 0}
    for (members, targets), loops in zip(components, cyclic, strict=True):
        depth |= dict.fromkeys(members, loops + max((depth[target] for target in targets), default=0))
    return max(depth.values())


def _solve_loop(
    model: Model, objective: Objective, members: list[int], entered: np.ndarray, exits: np.ndarray,
    width: float, progress: Progress, policy: Any,
) -> Pair:  # fmt: skip
    """As one MDP over the pairs (member, model state) that can occur."""
    occurs, own = entered[:, objective.letters], np.full(len(objective.moves) + 2, -1)
    own[members] = np.arange(len(members))
    sizes = np.diff(model.rows.first_entry[:: model.num_actions])
    if (entries := int(occurs.sum(axis=0) @ sizes)) > _MOST_TRANSITIONS:
        raise UsageError(
            f"{len(members):,} automaton states that lead to each other make {entries:,} transitions with this model, "
            f"past the limit of {_MOST_TRANSITIONS:,}: use shorter deadlines, or bound the whole path"
        )
    numbers = np.where(occurs, occurs.cumsum(dtype=np.int32).reshape(occurs.shape) - 1, -1)
    inner = own[objective.moves[members]][:, objective.letters]
    arrivals = np.where(inner >= 0, np.take_along_axis(numbers, np.maximum(inner, 0), axis=0), -1)
    mdps = [MDP(*_pair_up(tuple(model.rows), occurs, arrivals, exits, entries))]
    bounds = reachability.solve(mdps, objective.maximise, objective.staying_wins, width, progress)
    if policy is not None:
        policy[members] = np.where(occurs, bounds.policy[numbers] % model.num_actions, -1)
    return bounds.lower[numbers], bounds.upper[numbers]


@kernel
def _pair_up(rows: Any, occurs: Any, arrivals: Any, exits: Any, most: int) -> tuple[Any, ...]:
    """Leaving the component is winning or losing, in proportion to the value of where one lands."""
    first_row, first_entry, targets, probabilities = rows
    size, actions = occurs.sum(), first_row[1]
    # Pages that are never written take no memory.
    new_targets, new_probabilities = np.empty(most + size * actions, np.int32), np.empty(most + size * actions)
    new_entries, row_count, count = np.zeros(size * actions + 1, np.int32), 0, 0
    for member in range(len(occurs)):
        for state in np.flatnonzero(occurs[member]):
            for row in range(first_row[state], first_row[state + 1]):
                win = lose = 0.0
                for entry in range(first_entry[row], first_entry[row + 1]):
                    target, p = uint32(targets[entry]), probabilities[entry]
                    if arrivals[member, target] >= 0:
                        new_targets[count], new_probabilities[count] = arrivals[member, target], p
                        count += 1
                    else:
                        win, lose = win + p * exits[member, target], lose + p * (1 - exits[member, target])
                for end, p in ((size, win), (size + 1, lose)):
                    if p > 0:
                        new_targets[count], new_probabilities[count] = end, max(p, TINY)
                        count += 1
                row_count += 1
                new_entries[row_count] = count
    return (np.arange(size + 1) * actions).astype(np.int32), new_entries, new_targets[:count], new_probabilities[:count]
