"""Gauss-Seidel sweeps that lift values towards the greatest that a policy can attain.

The values are probabilities of winning, from 0 to 1, or probabilities of losing with a minus sign, from -1 to 0.
Either way `values[-2]`, that of the winning end, is the highest.
"""

from typing import Any

import numpy as np
from numba import uint32

from masa_spec.runtime.jit import kernel


@kernel
def improve(mdp: Any, values: Any, policy: Any, gain: float, slack: float, order: Any) -> float:
    """Lifts each value that a row's Q-value, times `gain - slack`, would beat. Returns the largest lift."""
    first_row, first_entry, targets, probabilities = mdp
    largest, top, bottom = -1.0, values[-2], values[-1]
    for state in order:
        best, best_row, present = bottom, policy[state], bottom
        for row in range(uint32(first_row[state]), uint32(first_row[state + 1])):
            q_value = 0.0
            for entry in range(uint32(first_entry[row]), uint32(first_entry[row + 1])):
                q_value += probabilities[entry] * values[uint32(targets[entry])]
            present = q_value if row == policy[state] else present
            best, best_row = max(best, q_value), row if q_value > best else best_row
        if best > present * (1 + slack / 2):  # a tie keeps the row, or the policy would learn to linger
            policy[state] = best_row
        if best * (gain - slack) > values[state] and values[state] < top:
            lifted = min(best * gain, top)
            largest, values[state] = max(largest, lifted - values[state]), lifted
    return largest


@kernel
def evaluate_policy(mdp: Any, values: Any, policy: Any, gain: float, order: Any, sweeps: int) -> None:
    """Lifts values towards those of `policy`, at a fraction of the cost of looking at every row."""
    _, first_entry, targets, probabilities = mdp
    first = np.zeros(len(policy) + 1, np.uint32)
    for at, state in enumerate(order):
        first[at + 1] = first[at] + first_entry[policy[state] + 1] - first_entry[policy[state]]
    own_targets, own_probabilities = np.empty(first[-1], np.uint32), np.empty(first[-1])
    for at, state in enumerate(order):
        for i in range(first[at + 1] - first[at]):
            entry = first_entry[policy[state]] + i
            own_targets[first[at] + i], own_probabilities[first[at] + i] = targets[entry], probabilities[entry] * gain
    top = values[-2]
    for _ in range(sweeps):
        for at in range(uint32(len(order))):
            q_value = 0.0
            for entry in range(first[at], first[at + uint32(1)]):
                q_value += own_probabilities[entry] * values[own_targets[entry]]
            values[order[at]] = max(values[order[at]], min(q_value, top))


@kernel
def downstream_first(mdp: Any, policy: Any) -> Any:
    """The states, each after its likeliest successor where that can be, so that one sweep carries a value far."""
    _, first_entry, targets, probabilities = mdp
    size = len(policy)
    likeliest, waiting = np.empty(size, np.int32), np.zeros(size + 2, np.int32)
    for state, row in enumerate(policy):
        best = first_entry[row]
        for entry in range(best + 1, first_entry[row + 1]):
            best = entry if probabilities[entry] > probabilities[best] else best
        likeliest[state] = targets[best]
    # By the number of likeliest moves from an end, or from a cycle of them.
    depth, path = np.full(size + 2, -1, np.int32), np.empty(size, np.int32)
    depth[size:] = 0
    for state in range(size):
        length, at = 0, state
        while depth[at] < 0:
            path[length], depth[at], at = at, 0, likeliest[at]
            length += 1
        for i in range(length - 1, -1, -1):
            depth[path[i]] = depth[likeliest[path[i]]] + 1
            waiting[depth[path[i]] + 1] += 1
    places, order = np.cumsum(waiting), np.empty(size, np.uint32)
    for state in range(size):
        order[places[depth[state]]] = state
        places[depth[state]] += 1
    return order


@kernel
def justify(mdp: Any, values: Any, policy: Any, rounding: float, gain: float) -> bool:
    """Lowers each value that its row in `policy` does not surely earn. True if there was none."""
    _, first_entry, targets, probabilities = mdp
    justified = True
    for state, row in enumerate(policy):
        q_value = 0.0
        for entry in range(first_entry[row], first_entry[row + 1]):
            q_value += probabilities[entry] * values[targets[entry]]
        if max(q_value - abs(q_value) * rounding, values[-1]) < values[state]:
            values[state], justified = max(q_value * gain, values[-1]), False
    return justified


@kernel
def plateaus(mdp: Any, values: Any, flat: float) -> Any:
    """For each state, the first of those linked to it by moves that change the value by a share under `flat`."""
    first_row, first_entry, targets, _ = mdp
    leader: Any = np.arange(len(first_row) - 1)
    for state in range(len(leader)):
        for target in targets[first_entry[first_row[state]] : first_entry[first_row[state + 1]]]:
            if target < len(leader) and abs(values[state] - values[target]) < flat * abs(values[state]):
                a, b = state, int(target)
                while leader[a] != a:
                    leader[a] = leader[leader[a]]
                    a = leader[a]
                while leader[b] != b:
                    leader[b] = leader[leader[b]]
                    b = leader[b]
                leader[max(a, b)] = min(a, b)
    for state in range(len(leader)):
        leader[state] = leader[leader[state]]
    return leader
