"""Where the labels of a position come from."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from masa_spec.diagnostics import LabelError, UsageError, listed
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.spec import Spec

_EXTRAS = ("info", "action", "env")
_RESCALERS = {
    "obs": ("NormalizeObservation", "RescaleObservation"),
    "reward": ("NormalizeReward",),
}


class LabelFunction:
    """Calls a user's function with the observation, and with whichever of `info`, `action` and `env` it names."""

    def __init__(self, function: Callable[..., Any], what: str = "label_fn") -> None:
        if not callable(function):
            raise UsageError(f"{what}={function!r} is not a function")
        try:
            names = list(inspect.signature(function).parameters)
        except ValueError:  # a built-in, such as a list's __getitem__
            names = ["obs"]
        self.function = function
        self.extras = [name for name in _EXTRAS if name in names]
        self.takes_obs = not names or names[0] not in _EXTRAS

    def __call__(self, obs: Any, info: Any, action: Any, env: Any) -> Any:
        if not self.extras:
            return self.function(obs)
        known = {"info": info, "action": action, "env": env}
        return self.function(*[obs] * self.takes_obs, **{name: known[name] for name in self.extras})


def no_label_source(vocabulary: Vocabulary) -> LabelError:
    return LabelError(
        f"the spec declares the labels {listed(vocabulary.declared)}, but nothing supplies them: "
        'pass a `label_fn`, or have the environment put them in info["labels"] at reset and on every step'
    )


def check_not_defined(vocabulary: Vocabulary, labels: Any) -> None:
    if clash := vocabulary.module.definitions.keys() & labels:
        raise LabelError(f"label `{min(clash)}` is defined in the spec, so it cannot be supplied as well: rename one")


def check_raw_readings(env: Any, spec: Spec | None, label_fn: LabelFunction | None) -> None:
    """A threshold on a normalised number means something else, and may never be crossed."""
    read = set(spec.reader.sources if spec else ()) | ({"obs"} if label_fn and label_fn.takes_obs else set())
    for layer in layers(env):
        names = {kind.__name__ for kind in type(layer).__mro__}
        for source in read & _RESCALERS.keys():
            if names.intersection(_RESCALERS[source]) or source in getattr(type(layer), "normalises", _nothing)(layer):
                raise UsageError(
                    f"the labels would read `{source}` after {type(layer).__name__} has changed it: "
                    "attach first, and normalise outside"
                )


def _nothing(layer: Any) -> tuple[str, ...]:
    return ()


def layers(env: Any) -> Iterator[Any]:
    """`env` and all that it wraps. A synchronous vector environment is followed into its first member."""
    while env is not None:
        yield env
        members = vars(env).get("envs") if isinstance(env, gym.vector.VectorEnv) else None
        env = members[0] if members else vars(env).get("env")
