"""`attach` for one Gymnasium environment and a set of tasks."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.info import IS_SUCCESS, TASK, Info
from masa_spec.runtime.labelling import LabelFn, LabelFunction, Labeller
from masa_spec.runtime.predicates.scalar_reader import Previous
from masa_spec.runtime.task_sets.task_steps import LOST, OPEN, RANK_BITS, UNKNOWN, WON
from masa_spec.tasks import Tasks
from masa_spec.wrappers.single import NoEpisodeError, Step
from masa_spec.wrappers.stack import check_no_spec_inside, check_period, check_raw_readings, refuse_recomputed_rewards
from masa_spec.wrappers.task_choice import GOAL, Sampler, TaskChooser, goal_space, split_options

_CAPACITY = 50_000  # of the cache, in units of roughly 100 bytes


class _Node(dict[frozenset[str], "_Node"]):
    """A task's state, which maps each label set that has been read there to the next."""

    __slots__ = ("entries", "features", "rank")
    entries: tuple[int, ...]
    features: np.ndarray
    rank: int


class TaskEnv(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Made by `attach`. `task` is the episode's index in `tasks`, and `states` its conjuncts' rows in the tables.

    The latest `labels` stay out of `info`, where a spec outside looks for the environment's own.
    """

    def __init__(
        self,
        env: gym.Env,
        tasks: Tasks,
        label_fn: LabelFn | None = None,
        obs_type: str | None = None,
        sample: Sampler | None = None,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, tasks=tasks, label_fn=label_fn, obs_type=obs_type, sample=sample
        )
        gym.Wrapper.__init__(self, env)
        function = None if label_fn is None else LabelFunction(label_fn)
        check_raw_readings(env, tasks, function)
        check_period(env, tasks)
        check_no_spec_inside(env)
        refuse_recomputed_rewards(self, "a task")
        self.tasks, self.obs_type, self.rescales = tasks, obs_type, ("reward",)
        self.observation_space = goal_space(tasks, env.observation_space, obs_type)
        self._labeller, self._chooser = Labeller(tasks.vocabulary, function), TaskChooser(tasks, sample)
        self._engine, self._nodes = tasks.engine(NUMPY), dict[tuple[int, ...], _Node]()
        self._features, self._columns, self._room = dict[int, np.ndarray](), dict[frozenset[str], int](), _CAPACITY
        self._previous: Previous = None
        self._running, self._warm_up = False, tasks.module.warm_up

    def __getstate__(self) -> Info:
        # The nodes are a deep graph, and only a cache.
        ends = {name: self._node_alone(vars(self)[name]) for name in ("_start", "_node") if name in vars(self)}
        return vars(self) | ends | {"_nodes": {}}

    @property
    def states(self) -> np.ndarray:
        return np.array(self._node.entries) >> RANK_BITS

    @property
    def is_success(self) -> bool:
        """Whether the task has paid 1, and never -1."""
        return self._has_won and self._node.rank != LOST

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._running, (wanted, options) = False, split_options(options)
        obs, info = self.env.reset(seed=seed, options=options)
        self._chooser.seed(seed)
        self.task, self._position, self._has_won = self._chooser.choose(wanted), 0, False
        labels, _, self._previous = self._labeller.at_reset(self._labeller.given(self.env, obs, info, None), obs, info)
        self.labels = labels
        self._start = self._node = self._node_at(tuple(self._engine.starts[self.task].tolist()))
        self._node, self._carried, self._is_over = self._following(labels), 0.0, False
        self._carried = self._settle()  # a reset has no reward, so that waits for the first step
        self._running = True
        return self._observed(obs), {**info, TASK: self.task}

    def step(self, action: Any) -> Step:
        if not self._running:
            raise NoEpisodeError
        self._running = False  # until the task has read this position
        obs, reward, terminated, truncated, inner = self.env.step(action)
        labels, _, self._previous = self._labeller.at_step(
            self.env, self._previous, obs, inner, action, reward, terminated, truncated
        )
        self._position, self.labels = self._position + 1, labels
        node = self._node.get(labels)
        node = self._node = self._following(labels) if node is None else node
        info = {**inner, TASK: self.task}
        if node.rank != OPEN or self._carried or terminated or truncated or self._position < self._warm_up:
            reward, self._carried = float(reward) + self._carried + self._settle(), 0.0
            if (terminated := terminated or self._is_over) or truncated:
                info[IS_SUCCESS] = self.is_success
                return self._observed(obs), reward, terminated, truncated, info
        self._running = True
        return self._observed(obs), reward, terminated, truncated, info

    def _observed(self, obs: Any) -> Any:
        return obs if self.obs_type is None else {"orig": obs, GOAL: self._node.features.copy()}

    def _settle(self) -> float:
        """What the latest position pays."""
        rank = self._node.rank
        if rank == OPEN or self._is_over:
            return 0.0
        self._has_won |= rank == WON
        self._is_over = rank == LOST or not self.tasks.repeat
        if not self._is_over:
            self._node = self._start
        return 1.0 if rank == WON else -1.0

    def _following(self, labels: frozenset[str]) -> _Node:
        is_steady = self._position >= self._warm_up
        if (column := self._columns.get(labels)) is None:
            letter = self.tasks.vocabulary.letter(labels, None if is_steady else self._position)
            column = self.tasks.letter_list.places[letter]
        move, width = self._engine.moves.item, self._engine.width
        node = self._node_at(tuple([move((entry >> RANK_BITS) * width + column) for entry in self._node.entries]))
        if is_steady:
            self._columns[labels], self._node[labels] = column, node
            self._room -= 1
        return node

    def _node_at(self, entries: tuple[int, ...]) -> _Node:
        if self._room < 0:
            self._forget()
        if (node := self._nodes.get(entries)) is None:
            node, progress = self._nodes.setdefault(entries, _Node()), 0
            node.entries, node.rank = entries, max([entry & UNKNOWN for entry in entries])
            for entry in entries:  # a whole row as one integer, which is five times as quick as numpy
                progress |= int.from_bytes(self._engine.progress[entry >> RANK_BITS])
            if progress not in self._features:
                self._features[progress] = self._engine.features(np.array(entries) >> RANK_BITS)
                self._room -= 2 + self._engine.width // 8
            node.features = self._features[progress]
            self._room -= 4
        return node

    def _forget(self) -> None:
        for node in self._nodes.values():
            node.clear()
        self._nodes, self._features, self._columns, self._room = {}, {}, {}, _CAPACITY

    @staticmethod
    def _node_alone(node: _Node) -> _Node:
        twin = copy.copy(node)
        twin.clear()
        return twin
