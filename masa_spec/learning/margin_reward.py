"""A dense reward from robustness."""

from typing import Any

import gymnasium as gym

from masa_spec.arguments import number_between
from masa_spec.diagnostics import UsageError
from masa_spec.learning.requirements import chosen, constraints, monitored_in
from masa_spec.runtime.info import Info
from masa_spec.wrappers.options import Names
from masa_spec.wrappers.single import Step
from masa_spec.wrappers.stack import refuse_recomputed_rewards


class RobustnessReward(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `scale` times the change in each property's robustness, clipped to [-clip, clip], to each reward.

    So an episode's payments add up to its last margin, less its first. It needs `attach(..., robustness=True)`.
    """

    keeps_dynamics = True

    def __init__(self, env: gym.Env, clip: float = 1.0, scale: float = 1.0, properties: Names | None = None) -> None:
        self._monitored = monitored_in(env, "RobustnessReward", changes_rewards=True)
        if not self._monitored.options.robustness:
            raise UsageError("RobustnessReward needs the margins: write ms.attach(env, spec, robustness=True)")
        gym.utils.RecordConstructorArgs.__init__(self, clip=clip, scale=scale, properties=properties)
        gym.Wrapper.__init__(self, env)
        refuse_recomputed_rewards(self, "RobustnessReward")
        self._clip, self._scale = number_between("clip", clip, 1e-30, 1e30), number_between("scale", scale, 0, 1e30)
        spec, self.rescales, self._paid = self._monitored.masa_spec, ("reward",), 0.0
        wanted = "RobustnessReward needs a property that is no query"
        self._names = [prop.name for prop in chosen(spec, properties, constraints(spec), wanted)]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        result = self.env.reset(seed=seed, options=options)
        self._paid = self._total()
        return result

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        before, self._paid = self._paid, self._total()
        return obs, float(reward) + self._paid - before, terminated, truncated, info

    def _total(self) -> float:
        margins = (self._monitored.monitor[name].robustness for name in self._names)
        return self._scale * sum(min(max(margin, -self._clip), self._clip) for margin in margins)
