"""Slippery grids with scattered hazards, as sparse matrices."""

import numpy as np
from scipy.sparse import csr_array

MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]
# The chance of each move, for the action that intends the first.
SLIPS = {"any way": [0.9, 0.1 / 3, 0.1 / 3, 0.1 / 3], "sideways": [0.8, 0.1, 0.0, 0.1]}


def slippery_grid(side: int, slip: str, hazards: float, seed: int = 0) -> tuple[list[csr_array], dict[str, np.ndarray]]:
    """From one corner to the goal in the other. Hazards and the goal are absorbing."""
    states = np.arange(side * side, dtype=np.int32)
    goal, hazard = states == states[-1], np.random.default_rng(seed).random(len(states)) < hazards
    hazard[[0, -1]] = False
    row, column = np.divmod(states, side)
    targets = [np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1) for down, right in MOVES]
    ends = np.concatenate([np.where(goal | hazard, states, target) for target in targets])
    transitions = []
    for action in range(len(MOVES)):
        chances = np.repeat(np.roll(SLIPS[slip], action), len(states))
        transitions.append(csr_array((chances, (np.tile(states, len(MOVES)), ends)), shape=(len(states),) * 2))
        transitions[-1].eliminate_zeros()
    return transitions, {"goal": goal, "hazard": hazard}
