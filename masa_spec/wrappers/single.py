"""`attach` for one Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from masa_spec.runtime.monitor import Monitor
from masa_spec.spec import Spec
from masa_spec.wrappers.episode import Episode, Info, NoEpisodeError, Step
from masa_spec.wrappers.labelling import LabelFunction, check_raw_readings
from masa_spec.wrappers.options import Options


class MonitoredEnv(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Made by `attach`. `monitor` is the live monitor, and `masa_spec` the spec."""

    def __init__(
        self,
        env: gym.Env,
        spec: Spec,
        label_fn: Callable[..., Any] | None = None,
        obs_type: str | None = None,
        **options: Any,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, spec=spec, label_fn=label_fn, obs_type=obs_type, **options
        )
        gym.Wrapper.__init__(self, env)
        labeller = None if label_fn is None else LabelFunction(label_fn)
        check_raw_readings(env, spec, labeller)
        self.masa_spec = spec
        self._episode = Episode(env, spec, labeller, obs_type, env.observation_space, Options(spec.program, options))
        self.observation_space = self._episode.space

    @property
    def monitor(self) -> Monitor:
        return self._episode.monitor

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._episode.running = False
        return self._episode.start(*self.env.reset(seed=seed, options=options))

    def step(self, action: Any) -> Step:
        episode = self._episode
        if not episode.running:
            raise NoEpisodeError
        result: Any = self.env.step(action)
        try:
            obs, reward, terminated, truncated, info = result
        except ValueError:  # Safety-Gymnasium's six values
            obs, reward, cost, terminated, truncated, info = result
            info = {**info, "cost": cost}
        return episode.step(action, obs, reward, terminated, truncated, info)
