"""Asks a policy for actions, one at a time or in a batch, and checks what it gives."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from masa_spec.analysis.statistical.agents import Agent, action_mask, parameters_of
from masa_spec.analysis.statistical.runner import EpisodeRunner
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.util.text import shorten
from masa_spec.util.threads import ProcessLock

Check = Callable[[Any], Any]

_seeding = ProcessLock()


class SeededPolicy:
    """`act` is the function to call, once `seed` has been. For an agent it is not used."""

    def __init__(self, policy: Agent | Callable[..., Any] | None, space: gym.Space) -> None:
        self._policy, self._space = policy, space
        self._wants_rng = callable(policy) and "rng" in parameters_of(policy)
        self.checked: Check | None = None
        if policy is not None:
            self.checked = _discrete if isinstance(space, gym.spaces.Discrete) else _checked

    def seed(self, episode_seed: int) -> None:
        # The policy's seed is not the environment's, or their draws would go in step.
        policy, space, seed = self._policy, self._space, random.Random(episode_seed).getrandbits(32)
        if policy is None:
            self.act = _at_random(space, seed)
            return
        random.seed(seed)
        np.random.seed(seed)
        if (torch := sys.modules.get("torch")) is not None:
            torch.default_generator.manual_seed(seed)
        if callable(policy):
            self.act = partial(policy, rng=np.random.default_rng([seed, 1])) if self._wants_rng else policy

    @contextmanager
    def playing(self) -> Iterator[None]:
        """`seed` sets the global generators, so threads take turns. They are put back afterwards."""
        if self._policy is None:
            yield
            return
        torch = sys.modules.get("torch")
        with _seeding():
            states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
            try:
                yield
            finally:
                random.setstate(states[0])
                np.random.set_state(states[1])
                if torch:
                    torch.set_rng_state(states[2])


class BatchedPolicy:
    """One call for all environments. Each keeps its row, and a row that has no episode repeats an old observation."""

    def __init__(self, policy: SeededPolicy, agent: Agent | None, env: gym.Env, num_envs: int) -> None:
        self._policy, self._agent, self._rows = policy, agent, num_envs if agent is None else agent.rows_for(num_envs)
        self._observation_space, self._action_space = env.observation_space, env.action_space
        self._batch_space = batch_space(env.action_space, self._rows)
        self._observations, self._state, self._calls = list[Any](), None, 0
        self.checked: Check | None = None  # for each of the latest actions, unless all are known to be sound

    def actions(self, runners: dict[int, EpisodeRunner]) -> list[Any]:
        """An action for every row. `runners` has those that are playing."""
        if not self._observations:
            self._observations = [runners[0].obs] * self._rows
        for row, runner in runners.items():
            self._observations[row] = runner.obs
        obs = self._stacked()
        if self._agent is None:
            return self._split(self._policy.act(obs))
        starts = np.array([row in runners and runners[row].steps == 0 for row in range(self._rows)])
        masks = self._stacked_masks(runners) if self._agent.takes_masks else None
        self._calls = 0 if starts.any() else self._calls + 1
        self._agent.renew_noise(self._calls, self._rows)
        actions, self._state = self._agent.predict(obs, self._state, starts, masks)
        return self._split(actions)

    def _stacked(self) -> Any:
        space = self._observation_space
        if isinstance(space, gym.spaces.Box | gym.spaces.Discrete):  # a quarter of the time of `concatenate`
            return np.array(self._observations, space.dtype)
        empty: Any = create_empty_array(space, self._rows, np.empty)
        return concatenate(space, self._observations, empty)

    def _stacked_masks(self, runners: dict[int, EpisodeRunner]) -> np.ndarray | None:
        masks = {row: action_mask(runner.env, runner.info) for row, runner in runners.items()}
        given = [mask for mask in masks.values() if mask is not None]
        if not given:
            return None
        everything = np.ones_like(given[0])
        return np.array([everything if masks.get(row) is None else masks[row] for row in range(self._rows)], bool)

    def _split(self, actions: Any) -> list[Any]:
        space, rows, self.checked = self._action_space, self._rows, self._policy.checked
        if space.shape is None:
            parts = list(iterate(self._batch_space, actions))
            if len(parts) == rows:
                return parts
        elif (array := np.array(actions)).shape in ((rows, *space.shape), (rows, *space.shape, 1)):
            array = array.reshape(rows, *space.shape)
            if array.dtype != object and not (array != array).any():
                self.checked = None
            return list(array) if space.shape else array.tolist()
        raise UsageError(
            f"with `num_envs`, the policy gets {rows} observations at once and must give an action of {space} for "
            f"each, but it gave {shorten(repr(actions))}"
        )


def _at_random(space: gym.Space, seed: int) -> Callable[[Any], Any]:
    if isinstance(space, gym.spaces.Discrete):  # ten times quicker than the space's own sampling
        draw, first, count = random.Random(seed).random, int(space.start), int(space.n)
        return lambda _: first + int(draw() * count)
    space.seed(seed)
    return lambda _: space.sample()


def _checked(action: Any) -> Any:
    """A NaN compares as false, so an environment that is given one can look safe."""
    if isinstance(action, dict | tuple):
        for part in action.values() if isinstance(action, dict) else action:
            _checked(part)
    elif isinstance(action, float | np.floating | list) or hasattr(action, "ndim"):
        values = np.asarray(action) if isinstance(action, list) else action
        differs = values != values
        if differs is True or (differs is not False and differs.any()):
            raise LabelError(f"the policy gave the action {shorten(repr(action))}, which has a NaN")
    return action


def _discrete(action: Any) -> Any:
    """`agent.predict` gives an array with no axis, which environments with a table cannot look up."""
    if type(action) is int:
        return action
    action = _checked(action)
    return action.item() if getattr(action, "shape", None) in ((), (1,)) else action
