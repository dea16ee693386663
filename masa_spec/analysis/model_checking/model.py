"""A tabular model of an environment."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse

from masa_spec.analysis.model_checking.mdp import MDP, TINY
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.arrays import first_true
from masa_spec.runtime.jit import kernel
from masa_spec.runtime.labelling import LabelFn
from masa_spec.util.threads import cached_property


class Model:
    """`transitions` has a matrix [S, S] for each action, and `labels` maps each name to bool[S].

    `initial` is a state or a distribution. An episode ends in a `terminal` state (bool[S]), and stays there.
    `horizon` is the environment's time limit, which `verify` uses unless it is given another. `signals` maps
    the names of declared signals to float[S].
    """

    def __init__(
        self,
        transitions: Sequence[Any],
        labels: Mapping[str, Any],
        initial: Any = 0,
        terminal: Any = None,
        *,
        horizon: int | None = None,
        signals: Mapping[str, Any] | None = None,
    ) -> None:
        self.horizon = checked_horizon(horizon)
        matrices = _matrices(transitions)
        self.num_states, self.num_actions = matrices[0].shape[0], len(matrices)
        if not isinstance(labels, Mapping):
            raise UsageError("labels must map each name to a bool array, with one item for each state")
        self.labels = {name: self._truths(f"label `{name}`", column) for name, column in labels.items()}
        self.signals = {name: np.array(column, float) for name, column in (signals or {}).items()}
        if odd := [name for name, column in self.signals.items() if column.shape != (self.num_states,)]:
            raise UsageError(f"signal `{odd[0]}` must be float[{self.num_states}]")
        self.terminal = self._truths("terminal", np.zeros(self.num_states, bool) if terminal is None else terminal)
        self.initial = self._start(initial)
        first_entry = np.zeros(self.num_states * self.num_actions + 1, np.int64)
        for action, matrix in enumerate(matrices):
            first_entry[1 + action :: self.num_actions] = np.where(self.terminal, 1, np.diff(matrix.indptr))
        if (entries := first_entry.cumsum(out=first_entry)[-1]) >= 1 << 30:
            raise UsageError(f"the model has {entries:,} transitions, which is past the limit of 2^30")
        first_row = np.arange(0, len(first_entry), self.num_actions, dtype=np.int32)
        self.rows = MDP(first_row, first_entry.astype(np.int32), np.empty(entries, np.int32), np.empty(entries))
        for action, matrix in enumerate(matrices):
            tolerance = 1e-5 if matrix.dtype.itemsize < 8 else 1e-9
            arrays = matrix.indptr, matrix.indices, matrix.data.astype(float, copy=False)
            if (state := _copy_rows(*arrays, self.terminal, tolerance, tuple(self.rows), action)) >= 0:
                row = matrix[[state]].data
                problem = f"sum to {row.sum():.12g}, not 1" if (row >= 0).all() else f"include {row.min()}"
                raise UsageError(f"the probabilities for state {state} and action {action} {problem}")

    @classmethod
    def from_env(cls, env: Any, label_fn: LabelFn | None = None) -> "Model":
        """From a bundled grid, or any environment with a toy-text table `P`. `env` may be an id.

        Its time limit becomes the model's `horizon`.
        """
        from masa_spec.analysis.model_checking.toy_text import read_table  # which loads Gymnasium

        *arguments, horizon, signals = read_table(env, label_fn)
        return cls(*arguments, horizon=horizon, signals=signals)

    def __repr__(self) -> str:
        return f"<Model: {self.num_states:,} states, {self.num_actions} actions, labels {', '.join(self.labels)}>"

    @cached_property
    def entered(self) -> np.ndarray:
        """Whether a start or a transition leads to each state."""
        entered = self.initial > 0
        entered[self.rows.targets] = True
        return entered

    def stacked(self) -> csr_array:
        """Row `A * s + a` is for action a in state s."""
        shape = self.num_states * self.num_actions, self.num_states
        return csr_array((self.rows.probabilities, self.rows.targets, self.rows.first_entry), shape)

    def matrix(self, action: int) -> csr_array:
        return self.stacked()[action :: self.num_actions]

    def induced_chain(self, policy: Any, labels: Mapping[str, Any]) -> "Model":
        """The Markov chain that a policy leaves: int[S], or float[S, A]."""
        policy, size, actions = np.asarray(policy), self.num_states, self.num_actions
        if policy.shape == (size,) and policy.dtype.kind in "iu":
            if (state := first_true((policy < 0) | (policy >= actions))) is not None:
                raise UsageError(f"the policy takes action {policy[state]} in state {state}, and there are {actions}")
            policy = policy[:, None] == np.arange(actions)
        if policy.shape != (size, actions) or policy.dtype.kind not in "biuf":
            found = f"{policy.dtype}{list(policy.shape)}"
            raise UsageError(f"a policy is int[{size}] or float[{size}, {actions}], not {found}")
        totals = policy.sum(axis=1, dtype=float)
        if (state := first_true(~(np.abs(totals - 1) < 1e-5) | (policy < 0).any(axis=1))) is not None:
            raise UsageError(f"the policy for state {state} is {policy[state]}, which is not a distribution")
        weights = np.where(policy > 0, np.maximum(policy / totals[:, None], TINY), 0)
        chain = sum(diags_array(weights[:, action]) @ self.matrix(action) for action in range(actions))
        return Model([chain], labels, self.initial, self.terminal)

    def _truths(self, what: str, column: Any) -> np.ndarray:
        column = np.array(column)
        if column.shape != (self.num_states,) or column.dtype != bool:
            raise UsageError(f"{what} must be bool[{self.num_states}], not {column.dtype}{list(column.shape)}")
        return column

    def _start(self, initial: Any) -> np.ndarray:
        if isinstance(initial, numbers.Integral) and 0 <= int(initial) < self.num_states:
            return (np.arange(self.num_states) == initial).astype(float)
        initial = np.asarray(initial)
        if initial.shape != (self.num_states,) or not (initial.min() >= 0 and abs(initial.sum() - 1) < 1e-5):
            raise UsageError(f"initial must be one of the {self.num_states} states, or a distribution over them")
        return initial / initial.sum(dtype=float)


def checked_horizon(horizon: Any) -> int | None:
    """None for no time limit, which may also be written `math.inf`."""
    if horizon is None or horizon == math.inf:
        return None
    if not isinstance(horizon, numbers.Real) or horizon < 0 or horizon % 1 != 0:
        raise UsageError(f"horizon={horizon!r} is not a number of steps")
    return int(float(horizon))


def _matrices(transitions: Any) -> list[csr_array]:
    if issparse(transitions) or not len(transitions) or any(np.ndim(matrix) != 2 for matrix in transitions):
        raise UsageError("transitions must be a list with a matrix [S, S] for each action, even if there is only one")
    matrices = [csr_array(matrix) for matrix in transitions]
    for action, matrix in enumerate(matrices):
        if matrix.shape != (matrices[0].shape[0],) * 2 or not matrix.shape[0]:
            raise UsageError(f"action {action}'s matrix has the shape {matrix.shape}; all must be square and alike")
        if not matrix.data.all():  # a stored zero is no move
            matrices[action] = matrix.copy()
            matrices[action].eliminate_zeros()
    return matrices


@kernel
def _copy_rows(
    first: Any, targets: Any, probabilities: Any, terminal: Any, tolerance: float, rows: Any, action: int
) -> int:
    """Gives the first state whose row is no distribution, or -1."""
    first_row, first_entry, new_targets, new_probabilities = rows
    for state in range(len(terminal)):
        at, own = first_entry[first_row[state] + action], probabilities[first[state] : first[state + 1]]
        total = own.sum()
        if terminal[state]:
            new_targets[at], new_probabilities[at] = state, 1.0
        elif not abs(total - 1) <= tolerance or own.min() < 0:
            return state
        else:
            for i in range(len(own)):
                new_targets[at + i], new_probabilities[at + i] = targets[first[state] + i], max(own[i] / total, TINY)
    return -1
