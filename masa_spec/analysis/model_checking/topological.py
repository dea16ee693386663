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
from masa_spec.analysis.model_checking.strong_components import SOLVED, UNSEEN, solve_components
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.jit import kernel

LOSE, WIN = -2, -1
_MOST_TRANSITIONS = 200_000_000
_WORTH_TILING = 20  # steps
_MOST_ALONE, _TINY_SHARE = 8, 1 / 256  # components, each of which costs a pass over the model; and of the states left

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
    if not model.has_choices:  # with no choices either will do, and a maximum is quicker
        objective = objective._replace(maximise=True)
    moves, letters = objective.moves, objective.letters
    going_on = moves[0, moves[0] >= 0]
    if policy is None and uppers is None and (moves[going_on] == moves[0]).all():
        return _reach([model.rows], objective, width, progress)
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
                    backups.back_up(tuple(model.rows), arrival, objective.maximise, result[0], actions, model.actions)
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
    error = len(components) * model.rounding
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
    if (twins := model.twins) is not None:  # copies of a state share their pairs, so that a policy treats them alike
        member, state = np.nonzero(occurs)
        occurs = np.zeros(occurs.shape, bool)
        occurs[member, twins[state]] = True
    if (entries := int(occurs.sum(axis=0) @ np.diff(model.rows.first_entry[model.rows.first_row]))) > _MOST_TRANSITIONS:
        raise UsageError(
            f"{len(members):,} automaton states that lead to each other make {entries:,} transitions with this model, "
            f"past the limit of {_MOST_TRANSITIONS:,}: use shorter deadlines, or bound the whole path"
        )
    numbers = _numbered(occurs) if twins is None else _numbered(occurs)[:, twins]
    inner = own[objective.moves[members]][:, objective.letters]
    arrivals = np.where(inner >= 0, np.take_along_axis(numbers, np.maximum(inner, 0), axis=0), -1)
    mdps = [MDP(*_pair_up(tuple(model.rows), occurs, arrivals, exits))]
    if policy is None:
        letters = np.append(np.zeros(mdps[0].size, np.int32), np.array([1, 2], np.int32))
        lower, upper = _reach(mdps, Objective(np.array([[0, WIN, LOSE]]), letters, *objective[2:]), width, progress)
        return lower[numbers], upper[numbers]
    first_row = mdps[0].first_row
    bounds = reachability.solve(mdps, objective.maximise, objective.staying_wins, width, progress)
    rows = model.rows.first_row[:-1] + (bounds.policy - first_row[:-1])[numbers] * (numbers >= 0)
    policy[members] = np.where(numbers >= 0, model.actions[rows], -1)
    return bounds.lower[numbers], bounds.upper[numbers]


def _numbered(chosen: np.ndarray) -> np.ndarray:
    return np.where(chosen, chosen.cumsum(dtype=np.int32).reshape(chosen.shape) - 1, -1)


def _reach(mdps: list[MDP], objective: Objective, width: float, progress: Progress) -> Pair:
    """For an objective that needs no memory: each letter wins, loses or goes on. The MDP is popped, to free it."""
    mdp, (moves, letters, maximise, staying_wins) = mdps.pop(), objective
    bounds, rank = np.empty((len(letters), 2)), np.empty(len(letters), np.uint32)
    _read_letters(moves[0], letters, bounds, rank)
    lower, upper = bounds.T
    for turn in range(_MOST_ALONE + 1):
        hard = solve_components(tuple(mdp), bounds, rank, maximise, float(staying_wins), width / 2)
        if not len(hard):
            break
        # A tiny component is solved alone, so that the search can go on. Otherwise all that is left goes with it.
        left = rank != SOLVED
        inexact, chosen = ~left & (lower < upper), left
        if is_alone := turn < _MOST_ALONE and len(hard) < _TINY_SHARE * np.count_nonzero(left):
            chosen = np.zeros(len(left), bool)
            chosen[hard] = True
        # They are solved from the lower bounds so far. Scaling those up scales no value up by more.
        ratio = (upper[inexact] / lower[inexact]).max(initial=1)
        mdps.append(MDP(*_pair_up(tuple(mdp), chosen[None], _numbered(chosen)[None], lower.copy()[None])))
        if not is_alone:
            del mdp
        own_width = width / (4 * _MOST_ALONE) if is_alone else max(width - (ratio - 1), width / 4)
        rest = reachability.solve(mdps, maximise, staying_wins, own_width, progress)
        lower[chosen], upper[chosen] = rest.lower[:-2], reachability.widened(rest.upper, rest.upper * ratio)[:-2]
        if not is_alone:
            break
        rank[left] = UNSEEN
        rank[hard] = SOLVED
    return lower, upper


@kernel
def _read_letters(moves: Any, letters: Any, bounds: Any, rank: Any) -> None:
    for state in range(len(letters)):
        target = moves[uint32(letters[state])]
        bounds[state, 0] = bounds[state, 1] = target == WIN
        rank[state] = SOLVED if target < 0 else UNSEEN


@kernel
def _pair_up(rows: Any, occurs: Any, arrivals: Any, exits: Any) -> tuple[Any, ...]:
    """Leaving the component is winning or losing, in proportion to the value of where one lands."""
    first_row, first_entry, targets, probabilities = rows
    size = choices = most = 0
    for member in range(len(occurs)):
        for state in np.flatnonzero(occurs[member]):
            size, choices = size + 1, choices + first_row[state + 1] - first_row[state]
            most += first_entry[first_row[state + 1]] - first_entry[first_row[state]]
    # Pages that are never written take no memory.
    new_targets, new_probabilities = np.empty(most + choices, np.int32), np.empty(most + choices)
    new_rows, new_entries = np.zeros(size + 1, np.int32), np.zeros(choices + 1, np.int32)
    pairs = row_count = count = 0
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
            pairs += 1
            new_rows[pairs] = row_count
    return new_rows, new_entries, new_targets[:count], new_probabilities[:count]
