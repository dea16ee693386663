"""What lies inside a wrapped environment, and whether a spec can read through it."""

import math
import numbers
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import gymnasium as gym

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.labelling import LabelFunction
from masa_spec.spec import Spec
from masa_spec.tasks import Tasks
from masa_spec.wrappers.gymnasium_internals import max_episode_steps, member_class_names

_RESCALERS = {"obs": ("NormalizeObservation", "RescaleObservation"), "reward": ("NormalizeReward", "ClipReward")}
_KEEP_DYNAMICS = {
    "stable_baselines3": ("Monitor",),
    "gymnasium": (
        "Env", "Wrapper", "RewardWrapper", "ObservationWrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker",
        "RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering", "NormalizeReward",
    ),
}  # fmt: skip
# Read one by one: `vars(env)` would slow every later use of the environment's attributes, here by 130 ns a step.
_MARKS = ("rescales", "hides_labels", "masa_spec")


def check_raw_readings(env: Any, spec: Spec | Tasks | None, label_fn: LabelFunction | None) -> None:
    """A threshold on a normalised number means something else, and may never be crossed."""
    read = set(spec.vocabulary.predicates.sources if spec else ())
    if label_fn is not None and label_fn.takes_obs:
        read.add("obs")
    for source in sorted(read & _RESCALERS.keys()):
        for kinds, marks in _described(env):
            if set(kinds).intersection(_RESCALERS[source]) or source in marks.get("rescales", ()):
                advice = "attach first, and change it outside"
                raise UsageError(f"the labels would read `{source}` after {kinds[0]} has changed it: {advice}")


def check_labels_survive(env: Any, spec: Spec | Tasks) -> None:
    """An inner spec that only defines labels replaces the environment's `info["labels"]` with its own."""
    for inner in (marks["masa_spec"] for _, marks in _described(env) if marks.get("hides_labels")):
        if lost := [name for name in spec.vocabulary.declared if name not in inner.labels]:
            raise UsageError(
                f"the spec that is already attached hides the environment's labels, so `{lost[0]}` would never hold: "
                "put all the properties in one spec, or pass a `label_fn`"
            )


def check_no_spec_inside(env: Any) -> None:
    """It would not see the episodes that a task ends, and so never settle them."""
    if any("masa_spec" in marks for _, marks in _described(env)):
        raise UsageError("this environment has a spec already: attach the tasks first, and the spec outside")


def check_period(env: Any, spec: Spec | Tasks) -> None:
    """With another length of step, every duration in the spec would mean something else."""
    if spec.module.period is None:
        return
    period = float(spec.module.period)
    for dt in _step_lengths(env):
        if isinstance(dt, numbers.Real) and not math.isclose(dt, period, rel_tol=1e-4):
            raise UsageError(
                f"the spec's period is {period:g} s, but the environment's `dt` is {float(dt):g} s: write "
                f"`period {1000 * float(dt):g}ms` or, if a wrapper changes the length of a step, give it its own `dt`"
            )


def _step_lengths(env: Any) -> list[Any]:
    """The outermost `dt` of an environment, or of each of its members."""
    for layer in wrapper_chain(env):
        if hasattr(layer, "dt"):
            return [layer.dt]
        if isinstance(layer, gym.vector.SyncVectorEnv):
            return [dt for member in layer.envs for dt in _step_lengths(member)]
        if isinstance(layer, gym.vector.AsyncVectorEnv):
            return list(layer.get_attr("dt")) if all(layer.call("has_wrapper_attr", "dt")) else []
    return []


def refuse_recomputed_rewards(wrapper: gym.Wrapper, cause: str) -> None:
    """Hindsight replay asks a goal environment for its rewards again, and would get them without `wrapper`'s part."""
    if wrapper.env.has_wrapper_attr("compute_reward"):
        wrapper.compute_reward = partial(cannot_recompute, cause)  # type: ignore[attr-defined]


def cannot_recompute(cause: str, *_: Any, **__: Any) -> NoReturn:
    raise UsageError(
        f"`compute_reward`, which hindsight replay (HER) calls, would leave out what {cause} adds to the reward. "
        'Instead, subtract info["cost"] in a wrapper of your own, in both `step` and `compute_reward`, and give '
        "the replay buffer copy_info_dict=True"
    )


def _described(env: Any) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Each layer's class names and attributes. Those in another process can only be asked."""
    for layer in wrapper_chain(env):
        marks = {name: getattr(layer, name) for name in _MARKS if hasattr(layer, name)}
        yield [kind.__name__ for kind in type(layer).__mro__], marks
        if isinstance(layer, gym.vector.AsyncVectorEnv):
            yield from (([name], {}) for name in member_class_names(layer))
            marks = {name: layer.get_attr(name) for name in _MARKS if all(layer.call("has_wrapper_attr", name))}
            for own in zip(*marks.values(), strict=True):
                yield ["a member's wrapper"], dict(zip(marks, own, strict=True))


def keeps_dynamics(wrapper: Any) -> bool:
    """Whether a wrapper is known to leave the states, actions and ends of episodes as they are, a time limit aside."""
    if type(wrapper) is gym.wrappers.FlattenObservation:  # a one-hot vector, which cannot pass for a state's number
        return True
    return all(_keeps_dynamics(wrapper, owner) for owner in _owners(wrapper, "step", "reset", "observation"))


def _keeps_dynamics(wrapper: Any, owner: type) -> bool:
    if "keeps_dynamics" in vars(owner):  # one of this package's, which says so itself
        return wrapper.keeps_dynamics
    return owner.__name__ in _KEEP_DYNAMICS.get(owner.__module__.partition(".")[0], ())


def is_stateless(wrapper: gym.vector.VectorWrapper) -> bool:
    """Whether a vector wrapper is known to keep nothing from one step to the next."""
    return all(owner.__module__ == gym.vector.VectorWrapper.__module__ for owner in _owners(wrapper, "step", "reset"))


def _owners(wrapper: Any, *methods: str) -> list[type]:
    """The classes that define any of a wrapper's `methods`."""
    return [kind for kind in type(wrapper).__mro__ if not vars(kind).keys().isdisjoint(methods)]


def time_limits(env: Any) -> list[int]:
    return [max_episode_steps(layer) for layer in wrapper_chain(env) if isinstance(layer, gym.wrappers.TimeLimit)]


def wrapper_chain(env: Any) -> Iterator[Any]:
    """`env` and all that it wraps. A synchronous vector environment is followed into each member in turn."""
    while env is not None:
        yield env
        if isinstance(env, gym.vector.SyncVectorEnv):
            for member in env.envs:
                yield from wrapper_chain(member)
        env = getattr(env, "env", None)
