"""Reads the table `P` of Gymnasium's toy-text environments, and of the bundled grids."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from masa_spec import envs
from masa_spec.diagnostics import UsageError
from masa_spec.envs.grid import GridWorld
from masa_spec.runtime.arrays import first_true
from masa_spec.runtime.labelling import LabelFn, LabelFunction
from masa_spec.runtime.vocabulary import label_set
from masa_spec.wrappers.stack import keeps_dynamics, time_limits, wrapper_chain


def read_table(env: Any, label_fn: LabelFn | None) -> tuple[Any, ...]:
    """The arguments of `Model`, with the horizon and the signals last."""
    env = envs.make(env) if isinstance(env, str) else env
    base = getattr(env, "unwrapped", env)
    if not hasattr(base, "P") or not hasattr(base, "initial_state_distrib"):
        raise UsageError(f"{base} has no table `P` and `initial_state_distrib`: use `evaluate`, or build a Model")
    if getattr(base, "fickle_passenger", False):
        raise UsageError("the table `P` leaves out the fickle passenger, so it is no model of this environment")
    for layer in wrapper_chain(env):
        if layer is not base and not keeps_dynamics(layer):
            raise UsageError(
                f"the table `P` leaves out what {type(layer).__name__} does, so it may not be this environment's: "
                "build a Model yourself or, if the bare environment is meant, pass `env.unwrapped`"
            )
    size, actions = len(base.P), len(base.P[0])
    moves = [(s, a, t, p, ends) for s in range(size) for a in range(actions) for p, t, _, ends in base.P[s][a] if p]
    sources, taken, targets, probabilities, ends = map(np.array, zip(*moves, strict=True))
    by_action = [taken == action for action in range(actions)]
    transitions = [csr_array((probabilities[own], (sources[own], targets[own])), (size, size)) for own in by_action]
    initial, ends = np.asarray(base.initial_state_distrib), ends.astype(bool)
    terminal = np.isin(np.arange(size), targets[ends])
    running = _running_states(initial > 0, sources[~ends], targets[~ends])
    if (state := first_true(running & np.isin(np.arange(size), targets[ends & running[sources]]))) is not None:
        raise UsageError(f"entering state {state} ends some episodes and not others: give their ends their own state")
    labels, signals = _labels(base, size, label_fn)
    return transitions, labels, initial, terminal & ~running, min(time_limits(env), default=None), signals


def _running_states(starts: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Those that an episode can be in without having ended."""
    size = len(starts)
    sources, targets = np.append(sources, np.full(starts.sum(), size)), np.append(targets, np.flatnonzero(starts))
    reached = breadth_first_order(csr_array((np.ones(len(sources)), (sources, targets)), (size + 1,) * 2), size)[0]
    return np.isin(np.arange(size), reached)


def _labels(base: Any, size: int, label_fn: LabelFn | None) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """And the signals: any number that a mapping has in every state. One that is always 0 or 1 is a label too."""
    signals: dict[str, np.ndarray] = {}
    if label_fn is None:
        sets = base.labels if isinstance(base, GridWorld) else []
    elif LabelFunction(label_fn).extras:
        raise UsageError("a model's labels depend on the state alone, so its label_fn takes only `obs`")
    else:
        given = [label_fn(state) for state in range(size)]
        if all(isinstance(own, Mapping) for own in given):
            numeric = (name for name in given[0] if all(isinstance(own.get(name), Real | np.bool_) for own in given))
            signals = {name: np.array([own[name] for own in given], float) for name in numeric}
            others = {name for name, column in signals.items() if not np.isin(column, (0, 1)).all()}
            given = [{name: value for name, value in own.items() if name not in others} for own in given]
        sets = list(map(label_set, given))
    return {name: np.array([name in labels for labels in sets]) for name in sorted(frozenset().union(*sets))}, signals
