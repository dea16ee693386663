"""Merges the states that no continuation tells apart.

This is partition refinement (Hopcroft, "An n log n algorithm for minimizing states in a finite automaton", 1971): when
a block splits, its largest piece keeps its name, and only the diagram nodes above the renamed states are looked at
again. A chain of n states takes O(n), not n rounds over all.
"""

import sys
from collections.abc import Hashable, Sequence

from masa_spec.automata.bdd import Bdd
from masa_spec.automata.symbolic_dfa import Link, SymbolicDFA, explore


def minimise(dfa: SymbolicDFA, outputs: Sequence[Hashable]) -> tuple[SymbolicDFA, list[int]]:
    """The smallest DFA whose states still give `outputs`, and each old state's new number (-1 if unreachable)."""
    if dfa.steady is not None:
        outputs = [(output, dfa.steady[state] == state) for state, output in enumerate(outputs)]
    block = _coarsest_partition(dfa, outputs)
    member = {name: state for state, name in enumerate(block)}
    bdd = Bdd(sys.maxsize)
    leaves = [bdd.leaf(member[name]) for name in block]
    diagrams = dfa.diagrams(bdd, leaves)

    def link(targets: list[int] | None) -> Link | None:
        return None if targets is None else lambda leaf: leaves[targets[bdd.payload[leaf]]]

    links = link(dfa.restarts), link(dfa.steady)
    smallest, states = explore(bdd, leaves[0], lambda leaf: diagrams[bdd.payload[leaf]], len(dfa), *links)
    smallest.verdicts = [dfa.verdicts[bdd.payload[leaf]] for leaf in states]
    smallest.satisfied = [dfa.satisfied[bdd.payload[leaf]] for leaf in states]
    smallest.owing = dfa.owing and [dfa.owing[bdd.payload[leaf]] for leaf in states]
    smallest.factors = dfa.factors and dfa.factors_at([bdd.payload[leaf] for leaf in states])
    number = {leaf: state for state, leaf in enumerate(states)}
    return smallest, [number.get(leaf, -1) for leaf in leaves]


def _coarsest_partition(dfa: SymbolicDFA, outputs: Sequence[Hashable]) -> list[int]:
    level, low, high, roots = dfa.level, dfa.low, dfa.high, dfa.roots
    parents = dfa.parents()
    linked_to: dict[int, list[int]] = {}
    early = [(state, twin) for state, twin in enumerate(dfa.steady or ()) if twin != state]
    for state, target in [*enumerate(dfa.restarts or ()), *early]:
        linked_to.setdefault(target, []).append(~state)
    for target, states in linked_to.items():
        parents[~target] += tuple(states)
    names: dict[Hashable, int] = {}
    block = [names.setdefault(output, len(names)) for output in outputs]
    members: list[set[int]] = [set() for _ in names]
    for state, name in enumerate(block):
        members[name].add(state)
    # For each reference, a number that is equal for those that lead to the same blocks.
    meaning = [0] * len(level) + [~name for name in reversed(block)]
    meanings: dict[tuple[int, int, int], int] = {}
    renamed = list(range(len(dfa)))
    while renamed:
        stale = {parent for state in renamed for parent in parents[~state]}
        nodes = [node for node in stale if node >= 0]
        for node in nodes:
            for parent in parents[node]:
                if parent not in stale:
                    stale.add(parent)
                    if parent >= 0:
                        nodes.append(parent)
        for node in sorted(nodes):
            left, right = meaning[low[node]], meaning[high[node]]
            meaning[node] = left if left == right else meanings.setdefault((level[node], left, right), len(meanings))
        splits: dict[int, dict[Hashable, list[int]]] = {}
        for state in [~reference for reference in stale if reference < 0]:
            if len(members[block[state]]) > 1:
                signature: Hashable = meaning[roots[state]]
                if dfa.restarts is not None:
                    signature = signature, block[dfa.restarts[state]]
                if dfa.steady is not None and dfa.steady[state] != state:
                    signature = signature, block[dfa.steady[state]]
                splits.setdefault(block[state], {}).setdefault(signature, []).append(state)
        renamed = []
        for name, by_signature in splits.items():
            for piece in _smaller_pieces(members, name, list(by_signature.values())):
                for state in piece:
                    block[state] = len(members)
                    meaning[~state] = ~len(members)
                members.append(set(piece))
                renamed += piece
    return block


def _smaller_pieces(members: list[set[int]], name: int, pieces: list[list[int]]) -> list[list[int]]:
    """Splits `pieces` off a block. The largest of them and the rest keeps the block's name; gives the others."""
    rest = members[name]
    rest.difference_update(*pieces)
    pieces.sort(key=len)
    if len(pieces[-1]) > len(rest):
        members[name] = set(pieces.pop())
        if rest:
            pieces.append(list(rest))
    return pieces
