"""`attach` for a Gymnasium vector environment and a set of tasks."""

import numbers
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.batch.batch_labelling import BatchLabeller
from masa_spec.runtime.info import IS_SUCCESS, TASK, Info, mask_of
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.runtime.task_sets.task_table import VOID
from masa_spec.tasks import Tasks
from masa_spec.wrappers import vector_infos
from masa_spec.wrappers.stack import check_no_spec_inside
from masa_spec.wrappers.task_choice import GOAL, Sampler, TaskChooser, goal_space, split_options
from masa_spec.wrappers.vector import AttachedVectorEnv
from masa_spec.wrappers.vector_monitor import in_environment


class TaskMembers:
    """Each member's task, as `TaskEnv` follows one. `wanted` has the task for its next start, or None to draw one."""

    def __init__(
        self, env: Any, tasks: Tasks, labeller: BatchLabeller, obs_type: str | None, sample: Sampler | None
    ) -> None:
        size, space = env.num_envs, goal_space(tasks, env.single_observation_space, obs_type)
        self.space, self._labeller = None if obs_type is None else space, labeller
        self.choosers, self.wanted = [TaskChooser(tasks, sample) for _ in range(size)], list[Any]([None] * size)
        self._engine, self.state = tasks.engine(NUMPY), tasks.initial_state(np.zeros(size, int))
        self.ended = self._nobody = self._has_won = self._has_lost = np.zeros(size, bool)
        self._carried = np.zeros(size)

    def start(self, obs: Any, infos: Info, rows: np.ndarray) -> Info:
        added, paid = self._read(Position(obs, infos, None, None, self._nobody, self._nobody), rows, rows)
        self._carried, self.ended = np.where(rows, paid, self._carried), self.ended & ~rows
        return vector_infos.only(added, rows)

    def arrive(self, position: Position, fresh: np.ndarray) -> tuple[Info, Any, Any, np.ndarray | None]:
        added, paid = self._read(position, fresh, None)
        rewards = position.reward + np.where(fresh, 0.0, paid + self._carried)
        self._carried, is_over = np.where(fresh, paid, 0.0), self.state.done & ~fresh
        last = np.logical_or(position.terminated, position.truncated)
        self.ended, stopped = last | is_over, is_over & ~last
        if self.ended.any():
            added |= vector_infos.only({IS_SUCCESS: self._has_won & ~self._has_lost}, self.ended)
        return added, rewards, position.terminated | is_over, stopped if stopped.any() else None

    def observe(self, obs: Any) -> Any:
        return obs if self.space is None else {"orig": obs, GOAL: self._engine.features(self.state.states)}

    def failing_if_ended(self, rows: np.ndarray) -> list[str]:
        return []

    def _read(self, position: Position, fresh: np.ndarray, active: np.ndarray | None) -> tuple[Info, np.ndarray]:
        engine, state, everybody = self._engine, self.state, ~self._nobody
        if fresh.any():
            ids = state.ids.copy()
            for row in np.flatnonzero(fresh).tolist():
                ids[row], self.wanted[row] = self.choosers[row].choose(self.wanted[row]), None
            state = engine.reset(state, fresh, ids)
        labels, _ = self._labeller(position, fresh, active, in_environment)
        rows = everybody if active is None else active
        stepped, paid, _ = engine.step(state, engine.letters_of(labels, rows, in_environment))
        self.state = stepped if active is None else engine.chosen(active, stepped, state)
        self._has_won = self._has_won & ~fresh | (paid > 0) & rows
        self._has_lost = self._has_lost & ~fresh | (paid < 0) & rows
        return {TASK: self.state.ids.copy(), mask_of(TASK): everybody}, paid


class TaskVectorEnv(AttachedVectorEnv):
    """Made by `attach`. `state` is that of the pure steps of `tasks`."""

    _monitors: TaskMembers

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        tasks: Tasks,
        label_fn: LabelFn | None = None,
        obs_type: str | None = None,
        sample: Sampler | None = None,
        batch_label_fn: LabelFn | None = None,
    ) -> None:
        def follow(labeller: BatchLabeller) -> TaskMembers:
            return TaskMembers(env, tasks, labeller, obs_type, sample)

        check_no_spec_inside(env)
        can_end = not tasks.repeat or (tasks.verdicts[VOID + 1 :] == Verdict.VIOLATED).any()
        super().__init__(
            env, tasks, tasks.vocabulary, label_fn, batch_label_fn, "tasks that end" if can_end else "", follow
        )
        self.tasks, self.rescales = tasks, ("reward",)

    @property
    def state(self) -> Any:
        return self._monitors.state

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        (wanted, options), size = split_options(options), self.num_envs
        if np.shape(wanted) not in ((), (size,)):
            raise UsageError(
                f'options["task"] has the shape {np.shape(wanted)}: give one id, or one for each of {size}'
            )
        mask = (options or {}).get("reset_mask", np.ones(size, bool))
        seeds = range(int(seed), int(seed) + size) if isinstance(seed, numbers.Integral) else seed or [None] * size
        for row, own in enumerate(np.broadcast_to(np.array(wanted), size).tolist()):
            if mask[row]:
                self._monitors.choosers[row].seed(seeds[row])
                self._monitors.wanted[row] = own
        return super().reset(seed=seed, options=options)
