"""Potential-based rewards for progress through a task, which leave the optimal policies as they are.

See Ng, Harada and Russell, "Policy invariance under reward transformations", 1999.
"""

from typing import Any

import gymnasium as gym

from masa_spec.arguments import number_between
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.learning.requirements import chosen, monitored_in
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.wrappers.options import Names
from masa_spec.wrappers.single import Step
from masa_spec.wrappers.stack import refuse_recomputed_rewards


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
        self.gamma, self.rescales = number_between("gamma", gamma, 0, 1), ("reward",)
        refuse_recomputed_rewards(self, "Shaping")
        spec, self._scale = self._monitored.masa_spec, number_between("scale", scale, 0, 1e30)
        tasks = chosen(spec, properties, spec.tasks, "Shaping needs a `task` or `reach_avoid` property")
        if other := next((prop for prop in tasks if not prop.is_task), None):
            raise UsageError(f"properties names `{other.name}`, which is not a `task` or `reach_avoid` property")
        self._shortfalls = {task.name: task.shortfalls() for task in tasks}

    @property
    def potential(self) -> float:
        """The potential of the episode as it now stands."""
        return self.potential_of(self._monitored.monitor)

    def step(self, action: Any) -> Step:
        before = self.potential_of(self._monitored.monitor)
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, float(reward) + self.bonus(before, self._monitored.monitor, terminated), terminated, truncated, info

    def bonus(self, before: float, monitor: Monitor, terminated: bool) -> float:
        """The reward for a step from `before`. Values are bootstrapped at truncation, so the potential stays there."""
        return (0.0 if terminated else self.gamma * self.potential_of(monitor)) - before

    def potential_of(self, monitor: Monitor) -> float:
        """A task's components run side by side, so their distances add up, and no product is built."""
        total = 0.0
        for name, shortfalls in self._shortfalls.items():
            states, verdict, *_ = monitor.state_of(name)
            if verdict is not Verdict.VIOLATED:
                total += self._scale - self._scale * sum(map(list.__getitem__, shortfalls, states))
        return total
