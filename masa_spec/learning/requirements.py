"""What the learning wrappers ask of the environment inside, and which properties they take."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.runtime.info import EPISODE_SPEC
from masa_spec.runtime.interface import Property
from masa_spec.spec import Spec
from masa_spec.util.text import listed, shorten
from masa_spec.wrappers.options import Names, Options, names_of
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
    if backwards := [prop.name for prop in picked if prop.asks_for_failures]:
        raise UsageError(
            f"`{backwards[0]}` asks for its budget to be exceeded in some episodes, which no penalty or shield brings "
            "about: write it as `P>=p [ sum(c) <= LIMIT ]`, or leave it out of `properties`"
        )
    return picked


def constraints(spec: Spec) -> list[Property]:
    """The properties to keep to: not the queries, and not the rules that a budget counts, since it allows for them."""
    return [p for p in spec.properties.values() if p.name not in spec.budgeted and not p.is_query]


def kept_by_shield(spec: Spec, names: Names | None) -> list[Property]:
    possible = [prop for prop in constraints(spec) if not prop.is_expectation]
    default = [prop for prop in possible if not prop.is_task] or possible
    kept = chosen(spec, names, default, "Shield needs a property that is neither a query nor an `E[...]` budget")
    for prop in kept:
        if prop.is_query or prop.is_expectation:
            raise UsageError(
                f"no shield can keep `{prop.name}`, which is a query or bounds an expectation: "
                "name the others in `properties`, and leave this one to Lagrangian"
            )
    return kept


def check_not_cut_short(kept: list[Property], spec: Spec, options: Options) -> None:
    sure = {prop.name for prop in kept if not prop.allowed_failures}
    stopping = set(options.ending_violations) - sure | set(options.ending_tasks)
    fragile = [prop.name for prop in kept if prop.can_fail_at_end() or spec.select(prop.name).has_deadlines]
    if exposed := [name for name in fragile if stopping - {name}]:
        raise UsageError(f"the terminate_on options could end an episode and so fail {listed(exposed)}: drop them")


def allowed_risk(prop: Property) -> float:
    risk = float(prop.allowed_failures or 0)
    return risk * (1 - 2e-8) if prop.bound is not None and prop.bound.is_strict else risk


def why_impossible(kept: list[Property], risks: np.ndarray, allowed: np.ndarray) -> str:
    best = "the safest violates " if len(kept) == 1 else "the best balance violates "
    shortfalls = [
        f"`{prop.name}` with probability {risk:.6g}, where {limit:.6g} is allowed"
        for prop, risk, limit in zip(kept, risks, allowed, strict=True)
        if risk > limit
    ]
    return (
        f"no policy can keep {listed(prop.name for prop in kept)} in this model: {best}{' and '.join(shortfalls)}. "
        "Allow some risk with a `pctl` bound, give its path a deadline such as `G<=100`, or name fewer `properties`"
    )
