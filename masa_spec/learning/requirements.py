"""What the learning wrappers ask of their arguments and of the environment inside."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.info import EPISODE_SPEC
from masa_spec.runtime.interface import Property
from masa_spec.spec import Spec
from masa_spec.util.text import shorten
from masa_spec.wrappers.options import Names, names_of
from masa_spec.wrappers.single import MonitoredEnv
from masa_spec.wrappers.stack import wrapper_chain


def monitored_in(env: Any, wrapper: str, changes_rewards: bool = False) -> MonitoredEnv:
    if not isinstance(env, gym.Env):
        raise UsageError(
            f"{wrapper} takes one Gymnasium environment, not {shorten(repr(env))}: "
            "in a vector environment, attach to each member and wrap that"
        )
    found = [layer for layer in wrapper_chain(env) if isinstance(layer, MonitoredEnv)]
    if len(found) != 1:
        raise UsageError(f"{wrapper} needs an environment with one spec: write {wrapper}(ms.attach(env, spec))")
    if changes_rewards and env.has_wrapper_attr("replays"):
        raise _misses_replays(wrapper)
    return found[0]


def specs_of_members(call: Callable[..., Sequence[Any]], user: str, changes_rewards: bool = False) -> list[Spec]:
    """`call(method, *arguments)` asks each member of a vector environment."""
    if not all(call("has_wrapper_attr", "masa_spec")):
        raise UsageError(f"{user} needs a spec in every member: make each with ms.attach(env, spec)")
    if changes_rewards and any(call("has_wrapper_attr", "replays")):
        raise _misses_replays(user)
    return list(call("get_wrapper_attr", "masa_spec"))


def _misses_replays(wrapper: str) -> UsageError:
    return UsageError(f"{wrapper} would miss the counterfactual transitions: put Counterfactuals around it instead")


def summary_in(info: Mapping[str, Any]) -> Any:
    """The summary in the `info` of an episode's last step."""
    if EPISODE_SPEC not in info:
        raise UsageError("an episode ended without its monitor knowing: put any time limit inside `attach`")
    return info[EPISODE_SPEC]


def chosen(spec: Spec, names: Names | None, default: Iterable[Property], wanted: str) -> list[Any]:
    """The properties that `names` picks."""
    picked = default if names is None else [spec[name] for name in names_of(spec, "properties", names)]
    if not (picked := list(dict.fromkeys(picked))):
        raise UsageError(f"{wanted}, and there is none")
    return picked


def constraints(spec: Spec) -> list[Property]:
    """The properties to keep to: not the queries, and not the rules that a budget counts, since it allows for them."""
    return [p for p in spec.properties.values() if p.name not in spec.budgeted and not p.is_query]
