"""Rewards for progress through a task, which leave the best policies as they are."""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from masa_spec.automata.machine import Machine
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.learning.arguments import chosen, monitored_in, number_in
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.table import Move
from masa_spec.wrappers.layers import refuse_recomputed_rewards
from masa_spec.wrappers.options import Names
from masa_spec.wrappers.single import Info, Step


class Shaping(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `gamma * potential(after) - potential(before)` to each reward. `gamma` must be the learner's discount.

    A task's potential rises to `scale` as its automaton nears acceptance. It is 0 once the task is violated, and once
    the episode has terminated.
    """

    keeps_dynamics = True

    def __init__(self, env: gym.Env, gamma: float, scale: float = 1.0, properties: Names | None = None) -> None:
        self._monitored = monitored_in(env, "Shaping", changes_rewards=True)
        gym.utils.RecordConstructorArgs.__init__(self, gamma=gamma, scale=scale, properties=properties)
        gym.Wrapper.__init__(self, env)
        self.gamma, self.rescales = number_in("gamma", gamma, 0, 1), ("reward",)
        refuse_recomputed_rewards(self, "Shaping")
        program, scale = self._monitored.masa_spec.program, number_in("scale", scale, 0, 1e30)
        tasks = chosen(program, properties, program.tasks, "Shaping needs a `task` or `reach_avoid` property")
        if other := next((prop for prop in tasks if prop not in program.tasks), None):
            raise UsageError(f"properties names `{other.name}`, which is not a `task` or `reach_avoid` property")
        self._tasks = [(program.index[task.name], _Potential(task, scale)) for task in tasks]

    @property
    def potential(self) -> float:
        """Where the episode now is."""
        return self._potential(self._monitored.monitor.move)

    def step(self, action: Any) -> Step:
        before = self._monitored.monitor.move
        obs, reward, terminated, truncated, info = self.env.step(action)
        bonus = self.bonus(before, self._monitored.monitor.move, terminated, info)
        return obs, float(reward) + bonus, terminated, truncated, info

    def bonus(self, before: Move, after: Move, terminated: bool, info: Info) -> float:
        """What this wrapper adds to a step's reward. A learner looks past a truncation, so the potential stays."""
        return (0.0 if terminated else self.gamma * self._potential(after)) - self._potential(before)

    def _potential(self, move: Move) -> float:
        total = 0.0
        for index, potential in self._tasks:
            if (place := move.places[index]).verdict is not Verdict.VIOLATED:
                total += potential(place.states)
        return total


class _Potential:
    """The parts of a task run side by side, so their distances add up, and no product is built."""

    def __init__(self, task: RuleProperty, scale: float) -> None:
        distances = [_distances(part) for part in task.parts]
        step = scale / (1 + sum(own[np.isfinite(own)].max(initial=0) for own in distances))
        self._scale, self._shortfalls = scale, [(own * step).tolist() for own in distances]

    def __call__(self, states: tuple[int, ...]) -> float:
        return self._scale - sum(map(list.__getitem__, self._shortfalls, states))


def _distances(machine: Machine) -> np.ndarray:
    """From each state to acceptance, where a step counts the labels that it needs, and at least 1.

    Counting plain steps would put every stage of `F (a & F b)` one step away, by the label set `{a, b}`.
    """
    states, nodes = len(machine), len(machine.level)

    def places(references: list[int], copy: int) -> np.ndarray:
        """States come first, then the nodes before any label has held in this step, then the nodes after."""
        at = np.array(references, int)
        return np.where(at < 0, ~at, states + copy * nodes + at)

    first, later = states + np.arange(nodes), states + nodes + np.arange(nodes)
    edges = [
        (np.arange(states), places(machine.roots, 0), 1),
        (first, places(machine.low, 0), 0), (first, places(machine.high, 1), 0),
        (later, places(machine.low, 1), 0), (later, places(machine.high, 1), 1),
    ]  # fmt: skip
    sources, targets = (np.concatenate([edge[side] for edge in edges]) for side in (0, 1))
    lengths = np.concatenate([np.full(len(starts), length) for starts, _, length in edges])
    backwards = csr_array((lengths, (targets, sources)), (states + 2 * nodes,) * 2)
    return dijkstra(backwards, indices=np.flatnonzero(machine.satisfied), min_only=True)[:states]
