"""Sets of tasks."""

from functools import partial

import numpy as np

import masa_spec as ms
from masa_spec.envs.letter_world import DECLARATIONS, LETTERS
from masa_spec.learning import partial_order_tasks

from . import workloads
from .workloads import case


def formulas(count: int, **sizes) -> list[str]:
    return partial_order_tasks(LETTERS, count, seed=workloads.SEED, **sizes)


def pure(method: str, episodes: int):
    tasks, rng = ms.Tasks(DECLARATIONS, formulas(500)), np.random.default_rng(workloads.SEED)
    state, labels = (
        tasks.initial_state(np.arange(episodes) % 500),
        np.eye(12, dtype=bool)[rng.integers(12, size=episodes)],
    )
    return partial(tasks.step, state, labels) if method == "step" else partial(tasks.features, state)


def evaluating(count: int):
    tasks = ms.Tasks(DECLARATIONS, formulas(count))
    return partial(ms.evaluate, tasks, partial(ms.envs.make, "letter_world"), obs_type="goal", episodes=50)


case("Tasks", 1000, "tasks", lambda n: partial(ms.Tasks, DECLARATIONS, formulas(n)))
case("Tasks, 200 of them", 3, "stages", lambda n: partial(ms.Tasks, DECLARATIONS, formulas(200, depth=n)))
case("Tasks.step", 256, "episodes", partial(pure, "step"))
case("Tasks.features", 256, "episodes", partial(pure, "features"))
case("evaluate, 50 episodes of tasks", 200, "tasks", evaluating)
