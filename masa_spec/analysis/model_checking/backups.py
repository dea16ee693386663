"""One step back through a model. A value is 0 or 1 only if it is exactly that."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32

from masa_spec.analysis.model_checking.mdp import ALMOST_ONE, MDP, TINY
from masa_spec.runtime.jit import kernel

_TILE = 128  # states


class Tiles(NamedTuple):
    """A model whose actions mostly share their successors, laid out for vector instructions: 3 times as fast.

    Tile t has the slots from `first_slot[t]` on. A slot has one successor for each state of the tile, and each action's
    probability of it.
    """

    first_slot: np.ndarray
    targets: np.ndarray
    probabilities: np.ndarray


def tiles_of(rows: MDP) -> Tiles | None:
    """A model's tiles, or None if they would be mostly zeros."""
    slots, counts = _slots(tuple(rows))
    first_slot = np.append(0, np.maximum.reduceat(counts, np.arange(0, rows.size, _TILE)).cumsum())
    actions = int(np.diff(rows.first_row).max())
    if first_slot[-1] * _TILE * actions > 2 * len(rows.targets):
        return None
    targets = np.zeros((first_slot[-1], _TILE), np.uint32)
    probabilities = np.zeros((first_slot[-1], actions, _TILE))
    _fill(tuple(rows), slots, first_slot, targets, probabilities)
    return Tiles(first_slot, targets, probabilities)


@kernel
def _slots(rows: Any) -> tuple[Any, Any]:
    """For each entry, its successor's place among its state's; and how many each state has."""
    first_row, first_entry, targets, _ = rows
    size = len(first_row) - 1
    slots, counts = np.empty(len(targets), np.int32), np.zeros(size, np.int32)
    seen_from, place = np.full(size, -1, np.int32), np.empty(size, np.int32)
    for state in range(size):
        for entry in range(first_entry[first_row[state]], first_entry[first_row[state + 1]]):
            if seen_from[targets[entry]] != state:
                seen_from[targets[entry]], place[targets[entry]] = state, counts[state]
                counts[state] += 1
            slots[entry] = place[targets[entry]]
    return slots, counts


@kernel
def _fill(rows: Any, slots: Any, first_slot: Any, tile_targets: Any, tile_probabilities: Any) -> None:
    first_row, first_entry, targets, probabilities = rows
    for state in range(len(first_row) - 1):
        tile_targets[first_slot[state // _TILE] : first_slot[state // _TILE + 1], state % _TILE] = state  # if unused
        for action in range(tile_probabilities.shape[1]):
            row = min(first_row[state] + action, first_row[state + 1] - 1)  # a state with fewer repeats its last
            for entry in range(first_entry[row], first_entry[row + 1]):
                slot = first_slot[state // _TILE] + slots[entry]
                tile_targets[slot, state % _TILE] = targets[entry]
                tile_probabilities[slot, action, state % _TILE] += probabilities[entry]


@kernel
def _exactly(q_value: float, shortfall: float) -> float:
    """`shortfall` is 1 - `q_value`, added up on its own so that rounding cannot hide it."""
    return 1.0 if shortfall == 0 else 0.0 if q_value == 0 else min(max(q_value, TINY), ALMOST_ONE)


@kernel
def back_up(rows: Any, arrivals: Any, maximise: bool, values: Any, policy: Any, actions: Any) -> None:
    first_row, first_entry, targets, probabilities = rows
    for state in range(uint32(len(values))):
        for row in range(uint32(first_row[state]), uint32(first_row[state + uint32(1)])):
            q_value = shortfall = 0.0
            for entry in range(uint32(first_entry[row]), uint32(first_entry[row + uint32(1)])):
                arrival = arrivals[uint32(targets[entry])]
                q_value += probabilities[entry] * arrival
                shortfall += probabilities[entry] * (1 - arrival)
            q_value = _exactly(q_value, shortfall)
            if row == first_row[state] or (q_value > values[state] if maximise else q_value < values[state]):
                values[state] = q_value
                if policy is not None:
                    policy[state] = actions[row]


@kernel
def back_up_tiles(tiles: Any, arrivals: Any, maximise: bool, values: Any) -> None:
    first_slot, targets, probabilities = tiles
    reached = np.empty((np.diff(first_slot).max(), _TILE))
    q_value, shortfall, best = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    for tile in range(len(first_slot) - 1):
        first, slots, start = first_slot[tile], first_slot[tile + 1] - first_slot[tile], tile * _TILE
        varied, common = False, arrivals[targets[first, 0]]
        for slot in range(slots):
            for i in range(_TILE):
                reached[slot, i] = arrivals[targets[first + slot, i]]
            for i in range(_TILE):
                varied |= reached[slot, i] != common
        best[:] = (0.0 if maximise else 1.0) if varied else common
        for action in range(probabilities.shape[1] if varied else 0):
            q_value[:], shortfall[:] = 0.0, 0.0
            for slot in range(slots):
                for i in range(_TILE):
                    q_value[i] += probabilities[first + slot, action, i] * reached[slot, i]
                    shortfall[i] += probabilities[first + slot, action, i] * (1 - reached[slot, i])
            for i in range(_TILE):
                exact = _exactly(q_value[i], shortfall[i])
                best[i] = max(best[i], exact) if maximise else min(best[i], exact)
        for i in range(min(_TILE, len(values) - start)):
            values[start + i] = best[i]
