"""Makes a table by trying every action on copies of a deterministic simulator."""

import copy
import math
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from masa_spec import envs
from masa_spec.analysis.model_checking.env_tables import Outcomes, Table, columns_of
from masa_spec.analysis.model_checking.progress import counting_bar
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.labelling import NOT_SUPPLIED, LabelFn, LabelFunction, supplied_labels
from masa_spec.runtime.vocabulary import label_set
from masa_spec.util.text import shorten
from masa_spec.wrappers.stack import time_limits, wrapper_chain

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_TIMED_REWARDS = (
    "the environment's rewards depend on more than `state_fn` shows, such as the time: add that to `state_fn`, or "
    "explore it under a reward wrapper that leaves it out"
)


class _Arrival(NamedTuple):
    env: Any
    key: tuple[Hashable, bool]  # the state, and whether the episode has terminated
    obs: Any
    labels: Any
    reward: float


class Explorer:
    """Breadth-first. A state that is entered later, or looks different, is tried again, to check `state_fn`."""

    def __init__(self, env: Any, label_fn: LabelFn | None, state_fn: Callable[[Any], Hashable], most: int) -> None:
        self._env = envs.make(env) if isinstance(env, str) else env
        space = getattr(self._env, "action_space", None)
        if not isinstance(space, gym.spaces.Discrete) or space.start:
            raise UsageError(f"exploring tries every action, so it needs a Discrete space of them from 0, not {space}")
        if not callable(state_fn):
            raise UsageError(f"state_fn={state_fn!r} is not a function")
        self._actions, self._state_fn, self._most = range(space.n), state_fn, most
        self._label_fn = None if label_fn is None else LabelFunction(label_fn)
        # Toy-text environments draw a number even where their table has one outcome.
        table = getattr(self._env.unwrapped, "P", None)
        self._is_certain = isinstance(table, Mapping) and all(
            sum(p > 0 for p, *_ in outcomes) == 1 for row in table.values() for outcomes in row.values()
        )
        self.numbers: dict[tuple[Hashable, bool], int] = {}
        self.observations: Callable[[], Any] = partial(_batched, [])
        self._firsts: list[tuple[int, Any, Any]] = []  # for each state, the depth, obs and labels of its first arrival
        self._tried: set[tuple[int, bool, int]] = set()
        self._shows_state = True

    def explore(self, seed: int) -> Table:
        env = self._copy(self._env, {})
        obs, info = env.reset(seed=seed)
        for layer in wrapper_chain(env):  # or each copy would make its own, unseen
            layer.action_space.seed(seed)
            layer.observation_space.seed(seed)
        outside = _generators_outside(env)
        shared_draws, no_rewards = _shared_generators(outside), ""
        waiting, steps = deque([(0, self._arrival(env, obs, info, None, 0.0, False))]), dict[int, list[Any]]()
        self._number(waiting[0][1], 0)
        self._is_new_way(waiting[0][1], 0)
        with counting_bar("Exploring") as show:
            while waiting:
                depth, before = waiting.popleft()
                arrivals = [self._step(before, action, depth + 1) for action in self._actions]
                if _shared_generators(outside) != shared_draws:
                    raise _not_deterministic(before)
                found = [(arrival.key, arrival.reward) for arrival in arrivals]
                known = steps.setdefault(self.numbers[before.key], found)
                if [key for key, _ in known] != [key for key, _ in found]:
                    raise _hidden_state(f"an action leads from {_shown(before)} to different states")
                no_rewards = no_rewards if known == found else _TIMED_REWARDS
                for arrival in arrivals:
                    self._number(arrival, depth + 1)
                    if known is found and self._is_new_way(arrival, depth + 1):
                        waiting.append((depth + 1, arrival))
                show(len(steps), len(steps) + len(waiting))
        if self._shows_state:
            self.observations = partial(_batched, [obs for _, obs, _ in self._firsts])
        outcomes = Outcomes.of(
            (state, action, 1.0, self.numbers[key], reward, key[1])
            for state, found in steps.items()
            for action, (key, reward) in enumerate(found)
        )
        labels, signals = columns_of([labels for *_, labels in self._firsts])
        terminal = np.array([ended for _, ended in self.numbers])
        return Table(outcomes, len(self._actions), 0, terminal, labels, signals, self._horizon(), no_rewards)

    def _horizon(self) -> int | None:
        own = getattr(self._env.unwrapped, "max_steps", None)  # MiniGrid's time limit
        return min([*time_limits(self._env), *([own] if isinstance(own, int) else [])], default=None)

    def _step(self, before: _Arrival, action: int, depth: int) -> _Arrival:
        copies: dict[int, Any] = {}
        env = self._copy(before.env, copies)
        if self._state_fn(env) != before.key[0]:
            raise UsageError(f"a copy of the environment in {_shown(before)} is in another state: use `evaluate`")
        generators = [part for part in copies.values() if isinstance(part, _GENERATORS)]
        if self._is_certain:
            generators = [part for part in generators if part is not env.unwrapped.np_random]
        draws = pickle.dumps(generators)
        obs, reward, terminated, truncated, info = env.step(action)
        if pickle.dumps(generators) != draws:
            raise _not_deterministic(before)
        if truncated and not terminated and depth < (self._horizon() or math.inf):
            raise UsageError(
                f"a step from {_shown(before)} truncates the episode at position {depth}, which a model cannot show: "
                "leave that to a `TimeLimit` around the environment, or have it terminate"
            )
        return self._arrival(env, obs, info, action, float(reward), bool(terminated))

    def _copy(self, env: Any, copies: dict[int, Any]) -> Any:
        if self._is_certain:
            copies[id(env.unwrapped.P)] = env.unwrapped.P
        try:
            return copy.deepcopy(env, copies)
        except (TypeError, copy.Error) as error:
            raise UsageError(f"exploring needs an environment that can be copied: {error}") from error

    def _arrival(self, env: Any, obs: Any, info: Any, action: int | None, reward: float, ended: bool) -> _Arrival:
        try:
            hash(state := self._state_fn(env))
        except TypeError as error:
            raise UsageError(f"state_fn must give something hashable, such as a tuple or bytes: {error}") from error
        given = supplied_labels(self._label_fn, obs, info, action, env)
        labels = dict(given) if isinstance(given, Mapping) else label_set(() if given is NOT_SUPPLIED else given)
        return _Arrival(env, (state, ended), obs, labels, reward)

    def _number(self, arrival: _Arrival, depth: int) -> None:
        number = self.numbers.setdefault(arrival.key, len(self.numbers))
        if number == self._most:
            raise UsageError(f"the environment has over {self._most:,} states: raise `max_states`, or use `evaluate`")
        if number == len(self._firsts):
            self._firsts.append((depth, arrival.obs, arrival.labels))
        _, obs, labels = self._firsts[number]
        if labels != arrival.labels:
            raise _hidden_state(f"{_shown(arrival)} has different labels on different visits")
        self._shows_state = self._shows_state and data_equivalence(obs, arrival.obs, exact=True)

    def _is_new_way(self, arrival: _Arrival, depth: int) -> bool:
        number = self.numbers[arrival.key]
        way = number, depth > self._firsts[number][0], hash(pickle.dumps(arrival.obs))
        is_new = way not in self._tried
        self._tried.add(way)
        return is_new and not arrival.key[1]


def _batched(observations: list[Any]) -> Any:
    if not observations:
        return None
    if isinstance(first := observations[0], Mapping):
        return {key: _batched([obs[key] for obs in observations]) for key in first}
    return (
        tuple(map(_batched, map(list, zip(*observations, strict=True))))
        if isinstance(first, tuple)
        else np.array(observations)
    )


def _generators_outside(env: Any) -> list[Any]:
    """Those of its classes and their modules, which its copies share."""
    kinds = [kind for layer in wrapper_chain(env) for kind in type(layer).__mro__]
    owners = [*kinds, *(sys.modules.get(kind.__module__, kind) for kind in kinds)]
    found = (value for owner in owners for value in vars(owner).values() if isinstance(value, _GENERATORS))
    return [generator for generator in found if not isinstance(generator, random.SystemRandom)]


def _shared_generators(outside: list[Any]) -> tuple[Any, ...]:
    return random.getstate(), pickle.dumps([np.random.get_state(), outside])


def _shown(arrival: _Arrival) -> str:
    return f"the state {shorten(repr(arrival.key[0]))}"


def _hidden_state(problem: str) -> UsageError:
    return UsageError(f"`state_fn` leaves out something that matters: {problem}")


def _not_deterministic(before: _Arrival) -> UsageError:
    return UsageError(
        f"a step from {_shown(before)} draws random numbers, so its copies would miss outcomes: use `Model.from_env` "
        "or `evaluate`, or build a Model"
    )
