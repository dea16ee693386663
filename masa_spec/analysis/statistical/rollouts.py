"""Plays seeded episodes, and keeps how each property came out."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np

from masa_spec.analysis.statistical.generators import generator_states
from masa_spec.compat.constraint_env import ConstraintEnv
from masa_spec.compat.masa_constraints import Constraint
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.info import LABELS
from masa_spec.runtime.interface import Property
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.spelling import Spelling
from masa_spec.spec import Spec
from masa_spec.util.text import shorten
from masa_spec.util.threads import ProcessLock
from masa_spec.wrappers.making import check_max_steps, make_single
from masa_spec.wrappers.single import MonitoredEnv
from masa_spec.wrappers.stack import time_limits, wrapper_chain

DEFAULT_MAX_STEPS = 1000
_seeding = ProcessLock()


class Outcome(NamedTuple):
    """`undecided`: the episode was truncated while the property was pending. `value` is a budget's, else the cost."""

    satisfied: bool
    undecided: bool
    cost: float
    value: float


class Episode(NamedTuple):
    seed: int
    steps: int
    reward: float
    cut: bool  # by `max_steps`, rather than by the environment
    outcomes: dict[str, Outcome]
    labels: frozenset[str]  # all that held at some position


@dataclass(frozen=True)
class Setup:
    """All that a worker needs. With no `spec`, the environment brings its own monitor."""

    spec: Spec | None
    env: str | Callable[[], gym.Env]
    policy: Callable[..., Any] | None
    label_fn: LabelFn | None
    max_steps: int | None


def episode_seeds(seed: int, count: int) -> list[int]:
    """The first is `seed` itself, so that any episode can be played again alone. Nearby seeds share no others."""
    return [seed, *(np.random.SeedSequence(seed).generate_state(count - 1, np.uint64) >> np.uint64(33)).tolist()]


class RolloutWorker:
    """One environment. `horizon` is the most steps that an episode can have."""

    def __init__(self, setup: Setup) -> None:
        env, self.policy = make_single(setup.env, max_episode_steps=setup.max_steps), setup.policy
        check_max_steps(env, setup.max_steps)
        limits = time_limits(env)
        self.horizon: int = min([*limits, setup.max_steps] if setup.max_steps else limits, default=DEFAULT_MAX_STEPS)
        self._cuts = self.horizon not in limits
        if setup.spec is not None:
            limited = gym.wrappers.TimeLimit(env, self.horizon) if self._cuts else env
            env = MonitoredEnv(limited, setup.spec, setup.label_fn)
        found = [layer for layer in wrapper_chain(env) if isinstance(layer, MonitoredEnv | ConstraintEnv)]
        if not found:
            raise UsageError("with spec=None, the factory's environment must come from attach or make_env")
        if setup.spec is None and found[1:]:
            raise UsageError("this environment has two monitors: put all properties in one spec, or give `spec`")
        self.env, self.monitored = env, found[0]
        self._wants_rng = False
        with suppress(ValueError):  # a built-in has no signature
            self._wants_rng = self.policy is not None and "rng" in inspect.signature(self.policy).parameters

    def __enter__(self) -> "RolloutWorker":
        return self

    def __exit__(self, *error: object) -> None:
        self.env.close()

    def subject(self) -> tuple[Sequence[Property | Constraint], Sequence[str], Spelling]:
        """The properties, the named labels that they read, and the spelling of all that are declared or defined."""
        if isinstance(self.monitored, ConstraintEnv):
            constraint = self.monitored.constraint
            return [constraint], constraint.labels, Spelling(constraint.labels)
        spec = self.monitored.masa_spec
        return (
            list(spec.properties.values()),
            [name for name in spec.labels_read if name not in spec.module.inline],
            spec.vocabulary.spelling,
        )

    def play(self, seeds: Sequence[int]) -> list[Episode]:
        with nullcontext() if self.policy is None else _global_generators_kept():
            return [self._episode(seed) for seed in seeds]

    def starting_point(self, seed: int) -> list[bytes]:
        """An episode's first observation, and the state of every random generator that it could then draw from."""
        with nullcontext() if self.policy is None else _global_generators_kept():
            self._seeded_policy(seed)
            obs, _ = self.env.reset(seed=seed)
            return [cloudpickle.dumps(obs), *generator_states([self.env, self.policy])]

    def _episode(self, seed: int) -> Episode:
        # The policy's seed is not the environment's, or their draws would go in step.
        policy, step = self._seeded_policy(random.Random(seed).getrandbits(32)), self.env.step
        steps, total, terminated, truncated = 0, 0.0, False, False
        try:
            obs, info = self.env.reset(seed=seed)
            seen = set(info.get(LABELS, ()))
            while not (terminated or truncated) and steps < self.horizon:
                steps += 1
                obs, reward, terminated, truncated, info = step(policy(obs))
                total += float(reward)
                seen.update(info.get(LABELS, ()))
        except LabelError as error:
            raise LabelError(f"at position {steps} of the episode with seed {seed}: {error}") from None
        if total != total:
            raise LabelError(f"the rewards of the episode with seed {seed} add up to NaN")
        cut = self._cuts and not terminated and steps == self.horizon
        return Episode(seed, steps, total, cut, self._outcomes(info, bool(terminated)), frozenset(seen))

    def _seeded_policy(self, seed: int) -> Callable[[Any], Any]:
        policy, space = self.policy, self.env.action_space
        if policy is None:
            if isinstance(space, gym.spaces.Discrete):  # ten times quicker than the space's own sampling
                draw, first, count = random.Random(seed).random, int(space.start), int(space.n)
                return lambda _: first + int(draw() * count)
            space.seed(seed)
            return lambda _: space.sample()
        random.seed(seed)
        np.random.seed(seed)
        if (torch := sys.modules.get("torch")) is not None:
            torch.default_generator.manual_seed(seed)
        act = partial(policy, rng=np.random.default_rng([seed, 1])) if self._wants_rng else policy
        checked = _discrete if isinstance(space, gym.spaces.Discrete) else _checked
        return lambda obs: checked(act(obs))

    def _outcomes(self, info: dict[str, Any], terminated: bool) -> dict[str, Outcome]:
        if isinstance(self.monitored, ConstraintEnv):
            metrics = info["constraint"]["episode"]
            cost = float(metrics.get("cum_cost", metrics.get("cum_unsafe", metrics.get("violated"))))
            return {self.monitored.constraint.name: Outcome(bool(metrics["satisfied"]), False, cost, cost)}
        monitor, spec = self.monitored.monitor, self.monitored.masa_spec
        # Only the environment's own end is a state that it stays in.
        terminated &= not any(layer.stopped for layer in wrapper_chain(self.env) if isinstance(layer, MonitoredEnv))
        if not monitor.ended:  # a time limit outside the monitor
            monitor.finish()
        pending = {rule.name for rule in spec.rules if monitor.state_of(rule.name).verdict is Verdict.PENDING}
        outcomes = {}
        for name in spec.names:
            undecided = name in pending and not terminated
            outcomes[name] = Outcome(
                name not in monitor.violated_at, undecided, monitor.cum_cost(name), monitor.value(name)
            )
        return outcomes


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


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Episodes seed them, for policies that draw from them, so threads take turns. They are put back afterwards."""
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
