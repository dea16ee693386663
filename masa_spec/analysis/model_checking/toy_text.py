"""Reads the table `P` of Gymnasium's toy-text environments and of the bundled grids, or the table of one of MASA's."""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from masa_spec import envs
from masa_spec.analysis.model_checking import masa_tables
from masa_spec.analysis.model_checking.env_tables import Outcomes, Table, columns_of
from masa_spec.diagnostics import UsageError
from masa_spec.envs.grid import GridWorld
from masa_spec.runtime.arrays import first_true
from masa_spec.runtime.labelling import LabelFn, LabelFunction
from masa_spec.wrappers.stack import keeps_dynamics, time_limits, wrapper_chain


def read_table(env: Any, label_fn: LabelFn | None) -> Table:
    env = envs.make(env) if isinstance(env, str) else env
    base = getattr(env, "unwrapped", env)
    is_toy_text = hasattr(base, "P") and hasattr(base, "initial_state_distrib")
    if not is_toy_text and not masa_tables.has_table(base):
        advice = "use `Model.explore` or `evaluate`, or build a Model"
        raise UsageError(f"{base} has no table `P` and `initial_state_distrib`: {advice}")
    if getattr(base, "fickle_passenger", False):
        raise UsageError("the table `P` leaves out the fickle passenger, so it is no model of this environment")
    wrappers = [layer for layer in wrapper_chain(env) if layer is not base]
    for layer in wrappers:
        if not keeps_dynamics(layer):
            raise UsageError(
                f"the table `P` leaves out what {type(layer).__name__} does, so it may not be this environment's: "
                "build a Model yourself or, if the bare environment is meant, pass `env.unwrapped`"
            )
    outcomes, initial = _read_toy_text(base) if is_toy_text else masa_tables.read(base)
    (sources, actions, _, targets, _, ends), size = outcomes, len(initial)
    terminal = np.isin(np.arange(size), targets[ends])
    running = _running_states(initial > 0, sources[~ends], targets[~ends])
    if (state := first_true(running & np.isin(np.arange(size), targets[ends & running[sources]]))) is not None:
        raise UsageError(f"entering state {state} ends some episodes and not others: give their ends their own state")
    labels, signals = columns_of(_labels(base, size, label_fn))
    horizon, no_rewards = min(time_limits(env), default=None), ""
    for layer in filter(_changes_rewards, wrappers):
        no_rewards = (
            f"the table's rewards leave out what {type(layer).__name__} does: make the model from the environment "
            "inside that wrapper, or build a Model with `rewards=`"
        )
    return Table(outcomes, int(actions.max()) + 1, initial, terminal & ~running, labels, signals, horizon, no_rewards)


def _read_toy_text(base: Any) -> tuple[Outcomes, np.ndarray]:
    pairs = ((state, action) for state in range(len(base.P)) for action in range(len(base.P[0])))
    return Outcomes.of((s, a, p, t, r, ends) for s, a in pairs for p, t, r, ends in base.P[s][a]), np.asarray(
        base.initial_state_distrib
    )


def _changes_rewards(wrapper: Any) -> bool:
    """Of the wrappers that keep the dynamics."""
    is_learners = any(kind.__module__.startswith("masa_spec.learning") for kind in type(wrapper).__mro__)
    is_gymnasiums = isinstance(wrapper, gym.RewardWrapper | gym.wrappers.NormalizeReward)
    return is_learners or is_gymnasiums or "reward" in getattr(wrapper, "rescales", ())


def _running_states(starts: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Those that an episode can be in without having ended."""
    size = len(starts)
    sources, targets = np.append(sources, np.full(starts.sum(), size)), np.append(targets, np.flatnonzero(starts))
    reached = breadth_first_order(csr_array((np.ones(len(sources)), (sources, targets)), (size + 1,) * 2), size)[0]
    return np.isin(np.arange(size), reached)


def _labels(base: Any, size: int, label_fn: LabelFn | None) -> list[Any]:
    if label_fn is None:
        return base.labels if isinstance(base, GridWorld) else []
    if LabelFunction(label_fn).extras:
        raise UsageError(
            "a table's label_fn gets the state alone, so it takes only `obs`: define a label on `action` in the spec"
        )
    return [label_fn(state) for state in range(size)]
