"""A tabular model of an environment."""

import copy
import math
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from masa_spec.analysis.model_checking.env_tables import Table
from masa_spec.analysis.model_checking.mdp import MDP, TINY
from masa_spec.arguments import whole_number
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.arrays import first_true
from masa_spec.runtime.jit import kernel
from masa_spec.runtime.labelling import LabelFn
from masa_spec.util.threads import cached_property

StateFn = Callable[[Any], Hashable]


class Model:
    """`transitions` has a matrix [S, S] for each action, and `labels` maps each name to bool[S].

    `initial` is a state or a distribution. An episode ends in a `terminal` state (bool[S]), and stays there. `rewards`
    is float[S, A], and `available` says which actions each state has, as bool[S, A]. `horizon` is the environment's
    time limit, which `verify` and `solve` use unless they are given another. `signals` maps the names of declared
    signals to float[S].
    """

    #: The reward of each entry of `rows`. If it is None, `no_rewards` says why.
    step_rewards: np.ndarray | None = None
    no_rewards = "the model has no rewards: pass `rewards=`, as float[S, A]"
    #: For an explored model: what tells its states apart, and their numbers by that and by whether they are terminal.
    state_fn: StateFn | None = None
    state_numbers: Mapping[tuple[Hashable, bool], int] | None = None
    #: Gives each state's `obs`, as a batch, or None if it has none. By default that is the state's number.
    observations: Callable[[], Any] | None = None
    #: If some states are copies of others that differ only in their labels: for each, the first with the same rows.
    twins: np.ndarray | None = None

    def __init__(
        self,
        transitions: Sequence[Any],
        labels: Mapping[str, Any],
        initial: Any = 0,
        terminal: Any = None,
        rewards: Any = None,
        available: Any = None,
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
        available = self._available(available)
        #: A row for each state and each action that it has, and the action of each row.
        self.rows = _stacked(matrices, available, self.terminal)
        self.actions = np.broadcast_to(np.arange(len(matrices), dtype=np.int32), available.shape)[available]
        if rewards is not None:
            self.step_rewards = np.repeat(self._rewards(rewards, available), np.diff(self.rows.first_entry))

    @classmethod
    def from_env(cls, env: Any, label_fn: LabelFn | None = None) -> "Model":
        """From a bundled grid, one of MASA's tabular environments, or any with a toy-text table `P`.

        `env` may be an id. Its time limit becomes the model's `horizon`.
        """
        from masa_spec.analysis.model_checking.toy_text import read_table  # which loads Gymnasium

        return cls._of_table(read_table(env, label_fn))

    @classmethod
    def explore(
        cls, env: Any, label_fn: LabelFn | None = None, *, state_fn: StateFn, seed: int = 0, max_states: int = 100_000
    ) -> "Model":
        """By trying every action on copies of a deterministic environment, from `reset(seed=seed)`.

        `state_fn(env)` gives something hashable that tells its states apart. A long run shows its progress.
        """
        from masa_spec.analysis.model_checking.exploring import Explorer  # which loads Gymnasium

        explorer = Explorer(env, label_fn, state_fn, whole_number("max_states", max_states, least=1))
        model = cls._of_table(explorer.explore(seed))
        model.state_fn, model.state_numbers, model.observations = state_fn, explorer.numbers, explorer.observations
        return model

    @classmethod
    def _of_table(cls, table: Table) -> "Model":
        size, actions = len(table.terminal), table.num_actions
        outcomes = table.outcomes.in_order()
        matrices = []
        for own in (outcomes.actions == action for action in range(actions)):  # outcomes with one target stay apart
            first = np.searchsorted(outcomes.sources[own], np.arange(size + 1))
            matrices.append(csr_array((outcomes.probabilities[own], outcomes.targets[own], first), (size, size)))
        model = cls(matrices, table.labels, table.initial, table.terminal, horizon=table.horizon, signals=table.signals)
        if table.no_rewards:
            model.no_rewards = table.no_rewards
        elif (bad := first_true(~np.isfinite(outcomes.rewards))) is not None:
            model.no_rewards = f"the reward in state {outcomes.sources[bad]} is {outcomes.rewards[bad]}"
        else:
            running = np.repeat(~table.terminal, np.diff(model.rows.first_entry[model.rows.first_row]))
            model.step_rewards = np.zeros(len(running))
            model.step_rewards[running] = outcomes.rewards[~table.terminal[outcomes.sources]]
        return model

    def derived(self, rows: MDP, actions: np.ndarray, states: np.ndarray, initial: np.ndarray) -> "Model":
        """A model with other rows and no rewards, each of whose states is labelled as one of these `states` is."""
        model = object.__new__(Model)
        model.rows, model.actions, model.initial, model.horizon = rows, actions, initial, self.horizon
        model.num_states, model.num_actions = rows.size, self.num_actions
        model.terminal, model.no_rewards = self.terminal[states], self.no_rewards
        model.labels = {name: column[states] for name, column in self.labels.items()}
        model.signals = {name: column[states] for name, column in self.signals.items()}
        return model

    def relabelled(self, labels: dict[str, np.ndarray], signals: dict[str, np.ndarray]) -> "Model":
        model = copy.copy(self)
        model.labels, model.signals = labels, signals
        vars(model).update(first_states=self.first_states, rounding=self.rounding, entered=self.entered)
        return model

    def __repr__(self) -> str:
        return f"<Model: {self.num_states:,} states, {self.num_actions} actions, labels {', '.join(self.labels)}>"

    @property
    def has_choices(self) -> bool:
        return len(self.actions) > self.num_states

    @property
    def available(self) -> np.ndarray:
        """Whether each state has each action."""
        return self.by_action(np.ones(len(self.actions), bool))

    @property
    def rewards(self) -> np.ndarray | None:
        """The expected reward of each action in each state."""
        return None if self.step_rewards is None else self.by_action(self.rows.means(self.step_rewards))

    @cached_property
    def entered(self) -> np.ndarray:
        """Whether a start or a transition leads to each state."""
        entered = self.initial > 0
        entered[self.rows.targets] = True
        return entered

    @cached_property
    def first_states(self) -> np.ndarray:
        return np.flatnonzero(self.initial > 0)

    @cached_property
    def rounding(self) -> float:
        return self.rows.rounding

    def by_action(self, amounts: np.ndarray) -> np.ndarray:
        """An amount for each row, as [S, A]. It is 0 for an action that a state lacks."""
        table = np.zeros((self.num_states, self.num_actions), amounts.dtype)
        table[self.rows.owners, self.actions] = amounts
        return table

    def stacked(self) -> csr_array:
        """A row for each state and each action that it has, in that order."""
        return self.rows.matrix(self.num_states)

    def matrix(self, action: int) -> csr_array:
        """The row of a state that lacks the action is empty."""
        rows = np.flatnonzero(self.actions == action)
        shape = self.num_states, len(self.actions)
        return csr_array((np.ones(len(rows)), (self.rows.owners[rows], rows)), shape) @ self.stacked()

    def _truths(self, what: str, column: Any, *axes: int) -> np.ndarray:
        column, shape = np.array(column), [self.num_states, *axes]
        if list(column.shape) != shape or column.dtype != bool:
            raise UsageError(f"{what} must be bool{shape}, not {column.dtype}{list(column.shape)}")
        return column

    def _available(self, available: Any) -> np.ndarray:
        if available is None:
            return np.ones((self.num_states, self.num_actions), bool)
        available = self._truths("available", available, self.num_actions)
        stuck = ~available.any(axis=1)
        if (state := first_true(stuck & ~self.terminal)) is not None:
            raise UsageError(f"state {state} has no available action, and is not terminal")
        available[stuck, 0] = True
        return available

    def _rewards(self, rewards: Any, available: np.ndarray) -> np.ndarray:
        """For each row. Nothing is earned once an episode has ended."""
        rewards = np.asarray(rewards)
        if rewards.shape != available.shape or rewards.dtype.kind not in "biuf":
            raise UsageError(f"rewards must be float{list(available.shape)}, not {rewards.dtype}{list(rewards.shape)}")
        rewards = np.where(self.terminal[:, None], 0.0, rewards.astype(float))
        for state, action in np.argwhere(available & ~np.isfinite(rewards))[:1]:
            raise UsageError(f"the reward for state {state} and action {action} is {rewards[state, action]}")
        return rewards[available]

    def _start(self, initial: Any) -> np.ndarray:
        if isinstance(initial, numbers.Integral) and 0 <= int(initial) < self.num_states:
            return (np.arange(self.num_states) == initial).astype(float)
        initial = np.asarray(initial)
        if initial.shape != (self.num_states,) or not (initial.min() >= 0 and abs(initial.sum() - 1) < 1e-5):
            raise UsageError(f"initial must be one of the {self.num_states} states, or a distribution over them")
        return initial / initial.sum(dtype=float)


def checked_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise UsageError(f"model is a {type(model).__name__}: make one with Model(...) or Model.from_env(...)")
    return model


def checked_discount(discount: Any) -> float:
    if not isinstance(discount, numbers.Real) or not 0 < float(discount) <= 1:
        raise UsageError(f"discount={discount!r} is not a number over 0 and at most 1")
    return float(discount)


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


def _stacked(matrices: list[csr_array], available: np.ndarray, terminal: np.ndarray) -> MDP:
    lengths = np.column_stack([np.where(terminal, 1, np.diff(matrix.indptr)) for matrix in matrices])
    first_entry = np.append(0, lengths[available].cumsum(dtype=np.int64))
    if (entries := first_entry[-1]) >= 1 << 30:
        raise UsageError(f"the model has {entries:,} transitions, which is past the limit of 2^30")
    first_row = np.append(0, available.sum(axis=1).cumsum()).astype(np.int32)
    rows = MDP(first_row, first_entry.astype(np.int32), np.empty(entries, np.int32), np.empty(entries))
    next_row = first_row[:-1].copy()
    for action, matrix in enumerate(matrices):
        tolerance = 1e-5 if matrix.dtype.itemsize < 8 else 1e-9
        arrays = matrix.indptr, matrix.indices, matrix.data.astype(float, copy=False)
        places = np.where(available[:, action], rows.first_entry[next_row], -1)
        if (state := _copy_rows(*arrays, terminal, tolerance, places, rows.targets, rows.probabilities)) >= 0:
            row = matrix[[state]].data
            problem = f"sum to {row.sum():.12g}, not 1" if (row >= 0).all() else f"include {row.min()}"
            raise UsageError(f"the probabilities for state {state} and action {action} {problem}")
        next_row += available[:, action]
    return rows


@kernel
def _copy_rows(
    first: Any, targets: Any, probabilities: Any, terminal: Any, tolerance: float, places: Any, new_targets: Any,
    new_probabilities: Any,
) -> int:  # fmt: skip
    """To each state's place, if it has one. Gives the first state whose row is no distribution, or -1."""
    for state in np.flatnonzero(places >= 0):
        at, own = places[state], probabilities[first[state] : first[state + 1]]
        total = own.sum()
        if terminal[state]:
            new_targets[at], new_probabilities[at] = state, 1.0
        elif not abs(total - 1) <= tolerance or own.min() < 0:
            return int(state)
        else:
            for i in range(len(own)):
                new_targets[at + i], new_probabilities[at + i] = targets[first[state] + i], max(own[i] / total, TINY)
    return -1
