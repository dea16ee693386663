"""The language's state numbers: breadth-first, trying feasible label sets in ascending order."""

import heapq
from collections.abc import Hashable, Sequence

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.automata.machine import Machine


def number_states(
    machine: Machine, keys: Sequence[Hashable], bdd: Bdd, feasible: int, bits: Sequence[int]
) -> list[int]:
    """Each state's number; states with equal `keys` share one. `bits` is each level's worth in a label set.

    A state's successors are met in order of their least label set by a shortest-path search over its diagram and
    `feasible` together. What one search has seen holds no new state, so each pair of nodes is visited once in all.
    """
    least = {TRUE: 0}

    def least_of(care: int) -> int:
        for node in bdd.bottom_up([care], least):
            sides = (bdd.low[node], 0), (bdd.high[node], bits[bdd.level[node]])
            least[node] = min([least[rest] + worth for rest, worth in sides if rest != FALSE])
        return least[care]

    numbers, queue, seen = {keys[0]: 0}, [0], set()
    for state in queue:
        heap = [(0, machine.roots[state], feasible)]
        while heap:
            letter, at, care = heapq.heappop(heap)
            if (at, care) in seen:
                continue
            seen.add((at, care))
            if at >= 0:
                level = min(machine.level[at], bdd.level[care])
                low, high = (machine.low[at], machine.high[at]) if machine.level[at] == level else (at, at)
                care_low, care_high = bdd.cofactors(care, level)
                if care_low != FALSE:
                    heapq.heappush(heap, (letter, low, care_low))
                if care_high != FALSE:
                    heapq.heappush(heap, (letter + bits[level], high, care_high))
            elif care != TRUE:
                heapq.heappush(heap, (letter + least_of(care), at, TRUE))
            elif keys[~at] not in numbers:
                numbers[keys[~at]] = len(numbers)
                queue.append(~at)
    return [numbers[key] for key in keys]
