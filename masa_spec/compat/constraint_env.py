"""`make_env`: an environment with one of MASA's constraints, and MASA's `info`."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.arguments import whole_number
from masa_spec.compat.labelled_env import LabelledEnv
from masa_spec.compat.masa_constraints import KINDS, Constraint, LtlSafety
from masa_spec.diagnostics import OptionError, UsageError
from masa_spec.envs import make
from masa_spec.runtime.info import Info
from masa_spec.runtime.labelling import LabelFn
from masa_spec.util.text import did_you_mean, fold, listed
from masa_spec.wrappers.augmenting import StateView, augmenter
from masa_spec.wrappers.single import NoEpisodeError, Step

_NO_BUDGETS = np.zeros(0, np.float32)


def make_env(
    env_id: str,
    constraint: str,
    max_episode_steps: int,
    *,
    label_fn: LabelFn,
    constraint_kwargs: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> "ConstraintEnv":
    """`constraint` is cmdp, prob, pctl, reach_avoid or ltl_safety. Its options are keywords, or `constraint_kwargs`."""
    if twice := options.keys() & (constraint_kwargs or {}).keys():
        raise OptionError(f"`{min(twice)}` is given both as a keyword and in constraint_kwargs")
    steps = whole_number("max_episode_steps", max_episode_steps, least=1)
    options = {**(constraint_kwargs or {}), **options}
    env = make(env_id, max_episode_steps=steps, disable_env_checker=True, **(env_kwargs or {}))
    return ConstraintEnv(env, label_fn, constraint, options)


class ConstraintEnv(LabelledEnv):
    """Made by `make_env`. Adds `labels`, `constraint` and `metrics` to `info`."""

    keeps_dynamics = True

    def __init__(self, env: gym.Env, label_fn: LabelFn, constraint: str, options: Mapping[str, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, label_fn=label_fn, constraint=constraint, options=options
        )
        super().__init__(env, label_fn)
        self.constraint = _build(constraint, options)
        self._running = False
        self._automaton = self.constraint if isinstance(self.constraint, LtlSafety) else None
        self._augmenter = None
        if self._automaton is not None and self._automaton.obs_type is not None:
            sizes = [len(self._automaton.states)]
            self._augmenter = augmenter(self._automaton.obs_type, env.observation_space, sizes, 0)
            self._views = {state: StateView([i], self._augmenter) for i, state in enumerate(self._automaton.states)}
            self.observation_space = self._augmenter.space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._running, self._position, self._return = False, 0, 0.0
        obs, info = super().reset(seed=seed, options=options)
        self.constraint.reset()
        info["constraint"] = self.constraint.update(info["labels"], 0, False)
        self._running = True
        return self._with_automaton(obs, info) if self._automaton else obs, info

    def step(self, action: Any) -> Step:
        if not self._running:
            raise NoEpisodeError
        try:
            obs, reward, terminated, truncated, info = self.env.step(action)
            self._position += 1
            self._return += (paid := float(reward))
            labels = self.labels_of(obs, info, action)
            report = self.constraint.update(labels, self._position, terminated or truncated)
        except BaseException:
            self._running = False  # the constraint has missed a position
            raise
        added: Info = {"labels": labels, "constraint": report, "metrics": {"step": {"reward": paid}}}
        if terminated or truncated:
            added["metrics"]["episode"] = {"ep_reward": self._return, "ep_length": self._position}
            self._running = False
        info = info | added if info else added
        return self._with_automaton(obs, info) if self._automaton else obs, reward, terminated, truncated, info

    def _with_automaton(self, obs: Any, info: Info) -> Any:
        assert self._automaton is not None
        info["automaton_state"] = state = self._automaton.state
        return obs if self._augmenter is None else self._augmenter.one(obs, self._views[state], _NO_BUDGETS)


def _build(name: str, options: Mapping[str, Any]) -> Constraint:
    kind = next((kind for known, kind in KINDS.items() if fold(known) == fold(str(name))), None)
    if kind is None:
        raise UsageError(f"unknown constraint {name!r}; {did_you_mean(name, KINDS)}")
    parameters = inspect.signature(kind).parameters
    for option in options:
        if option not in parameters:
            raise OptionError(f"`{kind.name}` has no option `{option}`; {did_you_mean(option, parameters)}")
    if missing := [p.name for p in parameters.values() if p.default is p.empty and p.name not in options]:
        raise OptionError(f"`{kind.name}` needs {listed(missing)}")
    return kind(**options)
