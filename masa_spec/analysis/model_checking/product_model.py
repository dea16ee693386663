"""A model whose states also hold an automaton's, for policies with memory."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.objectives import Columns, distinct_letters
from masa_spec.diagnostics import UsageError
from masa_spec.spec import Spec

_MOST_TRANSITIONS = 50_000_000


def check_size(model: Model, memories: int) -> None:
    if (entries := memories * len(model.rows.targets)) > _MOST_TRANSITIONS:
        raise UsageError(
            f"{memories:,} automaton states make {entries:,} transitions with this model, past the limit of "
            f"{_MOST_TRANSITIONS:,}: take fewer properties at once, or use shorter deadlines"
        )


def product_model(model: Model, moves: np.ndarray, columns: Columns) -> tuple[Model, np.ndarray]:
    """State `S * q + s` is s, with the automaton in q once it has read s. `moves[q, s]` is where reading s leads.

    Also gives the new state in which each old one starts.
    """
    memories, size = moves.shape
    arrivals, matrices = moves * size + np.arange(size), []
    for matrix in map(model.matrix, range(model.num_actions)):
        first = np.append(0, np.tile(np.diff(matrix.indptr), memories).cumsum())
        entries = np.tile(matrix.data, memories), arrivals[:, matrix.indices].ravel(), first
        matrices.append(csr_array(entries, (moves.size, moves.size)))
    labels = {name: np.tile(column, memories) for name, column in columns.items()}
    initial = np.bincount(arrivals[0], model.initial, moves.size)
    return Model(matrices, labels, initial, np.tile(model.terminal, memories)), arrivals[0]


def under_policy(
    spec: Spec, model: Model, columns: Columns, policy: Any, horizon: int | None
) -> tuple[Model, np.ndarray]:
    """The chain that a policy leaves, and its state for each first state.

    The policy may see the automata's states and, with a horizon, the position.
    """
    policy, size, actions = np.asarray(policy), model.num_states, model.num_actions
    if policy.shape in ((size,), (size, actions)):
        return model.induced_chain(policy, columns), np.arange(size)
    rules = spec.rules
    states = math.prod(rule.automaton.num_states for rule in rules)
    timed = horizon is not None and policy.shape == (horizon + 1, states, size) and policy.dtype.kind in "iu"
    if timed:  # one more row stands for having read nothing
        policy = np.concatenate([policy[:1], policy]).ravel()
    elif policy.shape[:2] == (states, size):
        policy = policy.reshape(states * size, *policy.shape[2:])
    elif policy.shape[:1] != (states * size,):
        raise UsageError(
            f"a policy is int[{size}] or float[{size}, {actions}] or, to see the automata's {states} states too, "
            f"int[{states}, {size}] or float[{states}, {size}, {actions}]; not {policy.dtype}{list(policy.shape)}"
        )
    check_size(model, len(policy) // size)
    letters = distinct_letters(spec.labels_read, columns, spec.vocabulary.alphabet.bit, model.terminal)
    joint = np.zeros((1, len(letters.codes)), int)
    for rule in rules:  # mixed-radix with the first lowest, as `obs_type="discrete"` is
        targets = rule.automaton.table(letters.codes).targets
        joint = (targets[:, None] * len(joint) + joint).reshape(-1, len(letters.codes))
    if timed:
        rows = len(policy) // (states * size)
        later = np.minimum(np.arange(1, rows + 1), rows - 1)
        joint = (later[:, None, None] * states + joint).reshape(-1, len(letters.codes))
    larger, starts = product_model(model, joint[:, letters.of_state], columns)
    return larger.induced_chain(policy, larger.labels), starts
