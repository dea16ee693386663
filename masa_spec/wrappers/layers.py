"""What lies inside a wrapped environment, and whether a spec can read through it."""

import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.labelling import LabelFunction
from masa_spec.spec import Spec

_RESCALERS = {
    "obs": ("NormalizeObservation", "RescaleObservation"),
    "reward": ("NormalizeReward", "ClipReward"),
}
# Read one by one: `vars(env)` would slow every later use of the environment's attributes, here by 130 ns a step.
_MARKS = ("rescales", "hides_labels", "masa_spec")


def check_raw_readings(env: Any, spec: Spec | None, label_fn: LabelFunction | None) -> None:
    """A threshold on a normalised number means something else, and may never be crossed."""
    read = set(spec.reader.sources if spec else ()) | ({"obs"} if label_fn and label_fn.takes_obs else set())
    for kinds, marks in _described(env) if read & _RESCALERS.keys() else ():
        for source in read & _RESCALERS.keys():
            if set(kinds).intersection(_RESCALERS[source]) or source in marks.get("rescales", ()):
                raise UsageError(
                    f"the labels would read `{source}` after {kinds[0]} has changed it: "
                    "attach first, and change it outside"
                )


def check_labels_survive(env: Any, spec: Spec) -> None:
    """An inner spec that only defines labels replaces the environment's `info["labels"]` with its own."""
    for inner in (marks["masa_spec"] for _, marks in _described(env) if marks.get("hides_labels")):
        if lost := [name for name in spec.program.vocabulary.declared if name not in inner.labels]:
            raise UsageError(
                f"the spec that is already attached hides the environment's labels, so `{lost[0]}` would never hold: "
                "put all the properties in one spec, or pass a `label_fn`"
            )


def _described(env: Any) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Each layer's class names and attributes. Those in another process can only be asked."""
    for layer in layers(env):
        yield (
            [kind.__name__ for kind in type(layer).__mro__],
            {n: getattr(layer, n) for n in _MARKS if hasattr(layer, n)},
        )
        if isinstance(layer, gym.vector.AsyncVectorEnv):
            yield from (([name], {}) for name in re.findall(r"<(\w+)", layer.call("__str__")[0]))
            names = [n for n in _MARKS if all(layer.call("has_wrapper_attr", n))]
            yield ["a member's wrapper"], {name: layer.get_attr(name)[0] for name in names}


def time_limits(env: Any) -> list[int]:
    return [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]


def layers(env: Any) -> Iterator[Any]:
    """`env` and all that it wraps. A synchronous vector environment is followed into its first member."""
    while env is not None:
        yield env
        members = getattr(env, "envs", None) if isinstance(env, gym.vector.VectorEnv) else None
        env = members[0] if members else getattr(env, "env", None)
