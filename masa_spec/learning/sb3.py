"""The parts that need Stable-Baselines3."""

import math
from statistics import fmean
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat
from stable_baselines3.common.vec_env import VecEnvWrapper

from masa_spec.arguments import whole_number
from masa_spec.learning.multipliers import Penalised, charge, shared_multipliers
from masa_spec.learning.requirements import specs_of_members, summary_in
from masa_spec.runtime.info import COSTS, EPISODE_SPEC
from masa_spec.wrappers.stack import cannot_recompute


class SpecCallback(BaseCallback):
    """Logs `violation_rate/NAME` and `cost/NAME` over the last `window` episodes, and a Lagrangian's `penalty/NAME`.

    `episodes` has a record of each: its last `step`, its `episode_spec`, and the `episode` of SB3's `Monitor`.
    """

    def __init__(self, window: int = 100) -> None:
        super().__init__()
        self.window = whole_number("window", window, least=1)
        self.episodes: list[dict[str, Any]] = []

    def _on_training_start(self) -> None:
        specs = specs_of_members(self.training_env.env_method, "SpecCallback")
        self._names = list(dict.fromkeys(name for spec in specs for name in spec.names))
        self._expectations = {name for spec in specs for name in spec.expectations}

    def _on_step(self) -> bool:
        ended = [info for info, done in zip(self.locals["infos"], self.locals["dones"], strict=True) if done]
        if not ended:
            return True
        self.episodes += [
            {"step": self.num_timesteps, EPISODE_SPEC: summary_in(info), "episode": info.get("episode")}
            for info in ended
        ]
        # On every end, since off-policy learners write their logs in the middle of a rollout.
        recent = [episode[EPISODE_SPEC] for episode in self.episodes[-self.window :]]
        for name in self._names:
            if outcomes := [summary[name] for summary in recent if name in summary]:
                self._record("cost", name, fmean(outcome["cum_cost"] for outcome in outcomes))
                if name not in self._expectations:  # no one episode violates those, and a rate of 0 would read as safe
                    self._record("violation_rate", name, fmean(not outcome["satisfied"] for outcome in outcomes))
        for name, penalty in ended[-1].get("penalties", {}).items():
            self._record("penalty", name, penalty)
        return True

    def _record(self, group: str, name: str, value: float) -> None:
        """The terminal's table cuts long keys, and raises if two then match. So there, they get a short one."""
        tables = [output for output in self.logger.output_formats if isinstance(output, HumanOutputFormat)]
        room = min((table.max_length for table in tables), default=math.inf) - len("   ")
        if len(name) <= room:
            self.logger.record(f"{group}/{name}", value)
            return
        ending = f"{name[-int(room) // 3 :]}#{self._names.index(name) + 1}"
        short = f"{name[: max(0, int(room) - len(ending) - 2)]}..{ending}"
        self.logger.record(f"{group}/{name}", value, exclude=("stdout", "log"))
        self.logger.record(f"{group}/{short}", value, exclude=("csv", "json", "tensorboard"))


class VecLagrangian(VecEnvWrapper, Penalised):
    """Made by `Lagrangian`."""

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env)
        specs = specs_of_members(env.env_method, "Lagrangian", changes_rewards=True)
        self.multipliers, self._returns = shared_multipliers(specs, options), np.zeros(env.num_envs)

    def env_method(self, method_name: str, *args: Any, **options: Any) -> Any:
        if method_name == "compute_reward":
            cannot_recompute("Lagrangian")
        return super().env_method(method_name, *args, **options)

    def reset(self) -> Any:
        self._returns[:] = 0
        return self.venv.reset()

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        self._returns += rewards
        charges = np.array([charge(self.multipliers.penalties, info[COSTS]) for info in infos], rewards.dtype)
        for row in np.flatnonzero(dones).tolist():
            infos[row]["penalties"] = self.multipliers.update(infos[row], self._returns[row])
        self._returns[dones] = 0
        return obs, rewards - charges, dones, infos
