"""Reads the tabular environments of MASA-Safe-RL.

Their tables have only probabilities. Rewards and endings are in `step`, so a copy is made to take every transition.
"""

import copy
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.analysis.model_checking.env_tables import Outcome, Outcomes
from masa_spec.diagnostics import UsageError


class _LoadedDie:
    """Stands in for the environment's generator."""

    target = 0

    def choice(self, *_: Any, **__: Any) -> int:
        return self.target


def has_table(base: Any) -> bool:
    return getattr(base, "has_transition_matrix", False) or getattr(base, "has_successor_states_dict", False)


def read(base: Any) -> tuple[Outcomes, np.ndarray]:
    """The outcomes, and the distribution of the first state."""
    if not isinstance(base.observation_space, gym.spaces.Discrete) or not hasattr(base, "_start_state"):
        raise _unreadable(base)
    starts = np.asarray(getattr(base, "_start_states", [base._start_state]))
    outcomes = Outcomes.of(_outcomes(base))
    rows = outcomes.sources * base.action_space.n + outcomes.actions
    totals = np.bincount(rows, outcomes.probabilities)[rows]
    outcomes.probabilities[:] /= np.where(np.abs(totals - 1) < 1e-5, totals, 1)  # some are stored as float32
    return outcomes, np.bincount(starts, minlength=base.observation_space.n) / len(starts)


def _outcomes(base: Any) -> Iterator[Outcome]:
    probe, die = copy.copy(base), _LoadedDie()
    probe.render_mode, probe.np_random = None, die
    for state, action, target, probability in _transitions(base):
        probe._state, die.target = state, target
        obs, reward, terminated, *_ = probe.step(action)
        if obs != target:
            raise _unreadable(base)
        yield state, action, probability, target, reward, terminated


def _transitions(base: Any) -> Iterator[tuple[int, int, int, float]]:
    if base.has_transition_matrix:
        matrix = base.get_transition_matrix()
        targets, states, actions = np.nonzero(matrix)
        yield from zip(
            states.tolist(), actions.tolist(), targets.tolist(), matrix[targets, states, actions], strict=True
        )
        return
    successors, probabilities = base.get_successor_states_dict()
    for (state, action), chances in probabilities.items():
        yield from ((state, action, target, p) for target, p in zip(successors[state], chances, strict=True) if p)


def _unreadable(base: Any) -> UsageError:
    return UsageError(f"the table of {base} is not over the states that it shows: build a Model yourself")
