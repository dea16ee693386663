"""Seeded random specs, episodes and environments, and the list that the cases add themselves to."""

import random
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import masa_spec as ms

SEED = 0
EPISODE = 500  # steps
RULES = (
    "safety {name}: never ({a} & {b})",
    "safety {name}: G ({a} -> F<={k} {b})",
    "recovering safety {name}: G ({a} -> O<={k} {b})",
    "task {name}: F ({a} & F ({b} & F {c}))",
    "reach_avoid {name}: reach {a} avoid ({b} & {c}) within {k}0",
    "pctl {name}: P>=0.9 [ G ({a} -> X !{b}) ]",
)
BUDGETS = (
    "budget {name}: sum({a} + 0.5 * {b}) <= {k}00",
    "budget {name}: sum({a}, window={k}0) <= {k}",
    "budget {name}: E[mean({a})] <= 0.1",
)


class Job(NamedTuple):
    """Each function makes `calls` calls. The time of `bare` is taken from both sides."""

    ours: Callable[[], object]
    peer: Callable[[], object] | None = None
    calls: int = 1
    bare: Callable[[], object] | None = None


class Case(NamedTuple):
    name: str
    size: int
    unit: str
    make: Callable[[int], Any]
    peer: str


CASES: list[Case] = []


def case(name: str, size: int, unit: str, make: Callable[[int], Any], peer: str = "") -> None:
    """`make(size)` gives a `Job`, or just the function to time."""
    CASES.append(Case(name, size, unit, make, peer))


def installed(module: str) -> Any:
    return import_module(module) if find_spec(module.partition(".")[0]) else None


def each(call: Callable[[Any], object], items: Sequence[Any]) -> Job:
    def run() -> None:
        for item in items:
            call(item)

    return Job(run, calls=len(items))


def names(labels: int) -> list[str]:
    return [f"x{i}" for i in range(labels)]


def properties(count: int, labels: int, kinds: Sequence[str] = RULES + BUDGETS) -> str:
    rng, lines = random.Random(SEED), []
    for i in range(count):
        a, b, c = rng.sample(names(labels), 3)
        lines.append(kinds[(i + 1) % len(kinds)].format(name=f"p{i}", a=a, b=b, c=c, k=rng.randint(3, 12)))
    return "\n".join(lines)


def text(count: int, labels: int = 20, kinds: Sequence[str] = RULES + BUDGETS) -> str:
    return f"labels {', '.join(names(labels))}\n{properties(count, labels, kinds)}"


def spec(count: int, labels: int = 20, kinds: Sequence[str] = RULES + BUDGETS) -> ms.Spec:
    return ms.compile(text(count, labels, kinds))


def defining(labels: int, source: str = "obs") -> ms.Spec:
    """Each label is a threshold on a number of its own."""
    definitions = "\n".join(f"label x{i} = abs({source}[{i}]) > 1.7" for i in range(labels))
    return ms.compile(f"{definitions}\nsignal size = norm({source})\n{properties(5, labels)}")


def rows(*shape: int) -> np.ndarray:
    """About one label holds at a position."""
    return np.random.default_rng(SEED).random(shape) < 1 / max(shape[-1], 5)


def trace(length: int, labels: int = 20) -> list[frozenset[str]]:
    return [frozenset(f"x{i}" for i in np.flatnonzero(row)) for row in rows(length, labels)]


class Replay(gym.Env):
    """Shows `observations` in turn, from a new place in each episode."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, observations: Sequence[Any] = range(9973), space: gym.Space | None = None) -> None:
        self.observations, self.at = list(observations), 0
        self.observation_space = gym.spaces.Discrete(len(observations)) if space is None else space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.steps = 0
        return self.observations[self.at], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.at, self.steps = (self.at + 1) % len(self.observations), self.steps + 1
        return self.observations[self.at], 0.0, False, self.steps == EPISODE, {}


def label_fn(labels: int = 20) -> Callable[[int], set[str]]:
    sets = trace(9973, labels)
    return lambda obs: set(sets[obs])


def playing(env: Any, episodes: int = 4, action: Any = 0) -> Callable[[], None]:
    def run() -> None:
        for _ in range(episodes):
            env.reset()
            for _ in range(EPISODE):
                env.step(action)

    return run


def stepping(env: Any, bare: Any, peer: Any = None, action: Any = 0) -> Job:
    """What `env` and `peer` add to a step of `bare`."""
    ours, theirs, plain = (side and playing(side, action=action) for side in (env, peer, bare))
    return Job(ours, theirs, 4 * EPISODE, plain)
