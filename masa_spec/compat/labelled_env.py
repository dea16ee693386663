"""An environment that reports its labels."""

from typing import Any

import gymnasium as gym

from masa_spec.runtime.info import Info
from masa_spec.runtime.labelling import LabelFn, LabelFunction
from masa_spec.runtime.vocabulary import NO_LABELS, label_set
from masa_spec.wrappers.single import Step
from masa_spec.wrappers.stack import check_raw_readings


class LabelledEnv(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `info["labels"]`, a frozenset, at reset and on every step."""

    keeps_dynamics = True

    def __init__(self, env: gym.Env, label_fn: LabelFn) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, label_fn=label_fn)
        gym.Wrapper.__init__(self, env)
        self.label_fn, self._labeller = label_fn, LabelFunction(label_fn)
        self._call = None if self._labeller.extras else label_fn
        self._checked: set[str] = set()
        check_raw_readings(env, None, self._labeller)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, {**info, "labels": self.labels_of(obs, info, None)}

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        labels = self.labels_of(obs, info, action)
        return obs, reward, terminated, truncated, {**info, "labels": labels} if info else {"labels": labels}

    def labels_of(self, obs: Any, info: Info, action: Any) -> frozenset[str]:
        labels = self._call(obs) if self._call is not None else self._labeller(obs, info, action, self.env)
        if type(labels) is set:
            if not labels:
                return NO_LABELS
            labels = frozenset(labels)
        if type(labels) is not frozenset or not labels <= self._checked:
            labels = label_set(labels)
            if len(self._checked) < 10_000:
                self._checked.update(labels)
        return labels
