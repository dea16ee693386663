"""A few numbers for each state of an automaton, which tell apart all the states that have different futures.

Trained policies depend on these numbers: docs/environments.md defines them, and they never change.
"""

import numpy as np

from masa_spec.automata.distances import distances_to, distances_to_acceptance
from masa_spec.automata.product import smallest
from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.ir.properties import Rule, Verdict


def embedding(component: SymbolicDFA, rule: Rule) -> np.ndarray:
    """float32[states, k]: the columns of each of its conjuncts in turn."""
    blocks = [_of_conjunct(dfa, rule)[states] for dfa, states in component.factors_at(range(len(component)))]
    for block in blocks if component.factors else ():  # a violated product no longer knows its conjuncts' states
        block[np.equal(component.verdicts, Verdict.VIOLATED)] = [-1] + [0] * (block.shape[1] - 1)
    return np.hstack(blocks, dtype=np.float32)


def binary_digits(numbers: np.ndarray) -> np.ndarray:
    """As few columns as the largest needs, the lowest digit first."""
    return numbers[:, None] >> np.arange(int(numbers.max(initial=0)).bit_length()) & 1


def _of_conjunct(whole: SymbolicDFA, rule: Rule) -> np.ndarray:
    dfa, rename = smallest(whole, rule.finite)
    twins = np.array([dfa.twin(state) for state in range(len(dfa))])
    pending = np.flatnonzero(np.equal(dfa.verdicts, Verdict.PENDING) & (twins == np.arange(len(dfa))))
    measures = [distances_to(dfa, Verdict.VIOLATED), *([distances_to_acceptance(dfa)] if rule.finite else [])]
    columns = _standing(dfa, rule)[:, None]
    for distances in measures:
        wider = np.column_stack([columns, _shares(np.array(distances), pending)])
        if len(np.unique(wider[pending], axis=0)) > len(np.unique(columns[pending], axis=0)):
            columns = wider
    ranks = np.zeros(len(dfa), int)
    ranks[pending] = _ranks_among_equals(columns[pending])
    return np.hstack([columns, binary_digits(ranks)])[twins[rename]]


def _standing(dfa: SymbolicDFA, rule: Rule) -> np.ndarray:
    owes = np.logical_not(dfa.satisfied) if rule.finite else np.array([dfa.owes(state) for state in range(len(dfa))])
    verdicts = np.array(dfa.verdicts)
    return np.select([verdicts == Verdict.VIOLATED, verdicts == Verdict.SATISFIED, owes], [-1, 1, 0], 0.5)


def _shares(distances: np.ndarray, pending: np.ndarray) -> np.ndarray:
    """Of the longest. One that is infinite counts as a step longer than that."""
    finite = np.isfinite(distances[pending])
    longest = max(distances[pending][finite].max(initial=0) + (not finite.all()), 1)
    return (np.minimum(distances, longest) / longest).astype(np.float32)


def _ranks_among_equals(rows: np.ndarray) -> np.ndarray:
    groups = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(rows), int)
    ranks[order] = np.arange(len(rows)) - np.searchsorted(groups[order], groups[order])
    return ranks
