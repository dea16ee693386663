"""What single and vector environments with a set of tasks share: the choice of task, and the observation."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.info import TASK, Info
from masa_spec.tasks import Tasks
from masa_spec.util.text import shorten

GOAL = "goal"
Sampler = Callable[[np.random.Generator], int]


class TaskChooser:
    """For one environment. It has its own generator, so that a seed does to the environment what it did before."""

    def __init__(self, tasks: Tasks, sample: Sampler | None) -> None:
        if sample is not None and not callable(sample):
            raise UsageError(f"sample={shorten(repr(sample))} is not a function from a numpy Generator to an index")
        self._count, self._sample, self._rng = len(tasks), sample, np.random.default_rng()

    def seed(self, seed: int | None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])

    def choose(self, wanted: Any = None) -> int:
        if wanted is None:
            wanted = self._rng.integers(self._count) if self._sample is None else self._sample(self._rng)
        if not isinstance(wanted, numbers.Integral) or isinstance(wanted, bool) or not 0 <= int(wanted) < self._count:
            raise UsageError(f"there is no task {shorten(str(wanted))}: the ids go from 0 to {self._count - 1}")
        return int(wanted)


def split_options(options: Info | None) -> tuple[Any, Info | None]:
    """The task that `reset` is asked for, and the options that are the environment's own."""
    if options is None or TASK not in options:
        return None, options
    return options[TASK], {key: value for key, value in options.items() if key != TASK} or None


def check_obs_type(obs_type: Any) -> None:
    if obs_type not in (None, GOAL):
        raise UsageError(f'obs_type={obs_type!r} is for a Spec: a set of tasks takes "{GOAL}", or None')


def goal_space(tasks: Tasks, original: spaces.Space, obs_type: Any) -> spaces.Space:
    check_obs_type(obs_type)
    if obs_type is None:
        return original
    return spaces.Dict({"orig": original, GOAL: spaces.Box(0, 1, (len(tasks.letters), 3))})
