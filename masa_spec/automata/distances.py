"""How far each state of a DFA is from a verdict, for shaping rewards and guiding searches."""

import math
from collections import deque

import numpy as np

from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.ir.properties import Verdict


def distances_to(dfa: SymbolicDFA, verdict: Verdict) -> list[float]:
    """For each state, the fewest positions that lead to `verdict`."""
    parents = dfa.parents()
    distance = [math.inf] * len(parents)
    queue = deque((0, ~q) for q, own in enumerate(dfa.verdicts) if own is verdict)
    while queue:
        steps, at = queue.popleft()
        if distance[at] == math.inf:
            distance[at] = steps
            queue.extendleft((steps, parent) for parent in parents[at] if parent >= 0)
            queue.extend((steps + 1, parent) for parent in parents[at] if parent < 0)
    return distance[len(dfa.level) :][::-1]


def distances_to_acceptance(dfa: SymbolicDFA) -> np.ndarray:
    """From each state to acceptance, where a step counts the labels that it needs, and at least 1.

    Counting plain steps would put every stage of `F (a & F b)` one step away, by the label set `{a, b}`.
    """
    from scipy.sparse import csr_array  # which compiling must not wait for
    from scipy.sparse.csgraph import dijkstra

    states, nodes = len(dfa), len(dfa.level)

    def places(references: list[int], copy: int) -> np.ndarray:
        """States come first, then the nodes before any label has held in this step, then the nodes after."""
        at = np.array(references, int)
        return np.where(at < 0, ~at, states + copy * nodes + at)

    first, later = states + np.arange(nodes), states + nodes + np.arange(nodes)
    edges = [
        (np.arange(states), places(dfa.roots, 0), 1),
        (first, places(dfa.low, 0), 0), (first, places(dfa.high, 1), 0),
        (later, places(dfa.low, 1), 0), (later, places(dfa.high, 1), 1),
    ]  # fmt: skip
    sources, targets = (np.concatenate([edge[side] for edge in edges], dtype=np.int32) for side in (0, 1))
    lengths = np.concatenate([np.full(len(starts), length) for starts, _, length in edges])
    backwards = csr_array((lengths, (targets, sources)), (states + 2 * nodes,) * 2)
    return dijkstra(backwards, indices=np.flatnonzero(dfa.satisfied), min_only=True)[:states]
