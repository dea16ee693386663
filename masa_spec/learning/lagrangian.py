"""Takes adaptive penalties from the reward, so that an unconstrained learner keeps to the spec."""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.learning.multipliers import Multipliers, Penalised, charge, shared_multipliers
from masa_spec.learning.requirements import monitored_in, specs_of_members
from masa_spec.runtime.batch.batch_labelling import row_of
from masa_spec.runtime.info import COSTS, EPISODE_SPEC, EPISODE_VALUES, Info
from masa_spec.wrappers.single import Step
from masa_spec.wrappers.stack import refuse_recomputed_rewards, wrapper_chain
from masa_spec.wrappers.vector import MonitoredVectorEnv


class Lagrangian(gym.Wrapper, Penalised, gym.utils.RecordConstructorArgs):
    """Adapts a penalty for each property after every episode, whose last `info` has them as `penalties`.

    `env` may also be a Gymnasium vector environment or a Stable-Baselines3 `VecEnv`, whose members then share the
    penalties. docs/learning.md has the options: `properties`, `rate`, `margin`, `tolerance` and `penalties`.
    """

    keeps_dynamics = True

    def __new__(cls, env: Any = None, **options: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return VectorLagrangian(env, **options)
        if (sb3 := sys.modules.get("stable_baselines3.common.vec_env")) and isinstance(env, sb3.VecEnv):
            from masa_spec.learning.sb3 import VecLagrangian  # which needs that library

            return VecLagrangian(env, **options)
        return super().__new__(cls)

    def __init__(self, env: gym.Env, **options: Any) -> None:
        self._monitored = monitored = monitored_in(env, "Lagrangian", changes_rewards=True)
        gym.utils.RecordConstructorArgs.__init__(self, **options)
        gym.Wrapper.__init__(self, env)
        self.multipliers = Multipliers(monitored.masa_spec, **options)
        self._tally = self.multipliers.tally()
        refuse_recomputed_rewards(self, "Lagrangian")

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        monitor = self._monitored.monitor
        if monitor.position > 0 and not monitor.ended:  # cut short from outside, it still counts
            self.multipliers.update(monitor.finished().summary(), self._tally)
        self._tally = self.multipliers.tally()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._tally.add(float(reward), info[COSTS])
        penalty = charge(self.multipliers.penalties, info[COSTS])
        if terminated or truncated:
            info = info | {"penalties": self.multipliers.update(info, self._tally)}
        return obs, reward - penalty, terminated, truncated, info

    def penalty(self, costs: Mapping[str, float], info: Info) -> float:
        """What the latest step, which gave `info`, would have been charged for these costs."""
        return charge(info.get("penalties", self.multipliers.penalties), costs)


class VectorLagrangian(gym.vector.VectorWrapper, Penalised):
    """Made by `Lagrangian`."""

    def __init__(self, env: gym.vector.VectorEnv, **options: Any) -> None:
        specs = [layer.masa_spec for layer in wrapper_chain(env) if isinstance(layer, MonitoredVectorEnv)]
        if hasattr(base := env.unwrapped, "call") and not specs:
            specs = specs_of_members(base.call, "Lagrangian", changes_rewards=True)
        if not specs:
            raise UsageError("Lagrangian needs an environment with a spec: write Lagrangian(ms.attach(envs, spec))")
        super().__init__(env)
        self.multipliers = shared_multipliers(specs, options)
        self._tally = self.multipliers.tally(partial(np.zeros, self.num_envs))
        self._resetting = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        rows = np.array((options or {}).get("reset_mask", True))
        result = self.env.reset(seed=seed, options=options)
        self._tally.clear(rows)
        self._resetting[rows] = False
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        ended, last = terminated | truncated, infos.get("final_info", infos)
        penalties, stepped = self.multipliers.penalties, ~self._resetting  # in the NEXT_STEP mode, a reset is no step
        costs = {name: np.where(ended, last[COSTS][name], infos[COSTS][name]) for name in penalties}
        charges = np.where(stepped, charge(penalties, costs), 0.0)
        self._tally.add(rewards, costs, stepped)
        self._resetting = ended & (last is infos)
        summaries = {key: value for key, value in last.items() if key.lstrip("_") in (EPISODE_SPEC, EPISODE_VALUES)}
        for row in np.flatnonzero(ended).tolist():
            self.multipliers.update(row_of(summaries, row), self._tally.of_row(row))
        self._tally.clear(ended)
        return obs, rewards - charges, terminated, truncated, infos
