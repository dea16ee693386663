"""What was evaluated, as plain data: enough for someone else to do it again."""

import platform
import sys
from fractions import Fraction
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from masa_spec.analysis.statistical.agents import Agent, action_mask
from masa_spec.analysis.statistical.runner import EpisodeRunner, Setup
from masa_spec.spec import Spec
from masa_spec.util.text import shorten
from masa_spec.wrappers.stack import wrapper_chain

_LIBRARIES = ("gymnasium", "numpy", "mujoco", "jax", "torch", "stable_baselines3", "sb3_contrib")


def provenance(setup: Setup, runner: EpisodeRunner) -> dict[str, Any]:
    return {
        "spec": None if runner.spec is None else _spec(runner.spec),
        "constants": {} if runner.spec is None else _constants(runner.spec),
        "environment": _environment(setup, runner),
        "policy": _policy(setup, runner),
        "versions": _versions(type(runner.env.unwrapped).__module__.partition(".")[0]),
    }


def _spec(spec: Spec) -> dict[str, Any]:
    source = spec.module.source
    return {"name": source.name, "text": source.text, "imports": {s.name: s.text for s in spec.module.imports}}


def _constants(spec: Spec) -> dict[str, int | float | str]:
    """In the form that `consts=` takes."""
    module = spec.module
    durations = {name: f"{_plain(module.consts[name] * (module.period or 1))}s" for name in module.durations}
    return {name: durations.get(name) or _plain(number) for name, number in module.consts.items()}


def _plain(number: Fraction) -> int | float:
    return round(number) if number.denominator == 1 or abs(number) > 2**53 else float(number)


def _environment(setup: Setup, runner: EpisodeRunner) -> dict[str, Any]:
    *wrappers, bare = wrapper_chain(runner.env)
    registered = bare.spec
    return {
        "id": registered.id if registered else None,
        "factory": None if isinstance(setup.env, str) else _name(setup.env),
        "class": _name(bare),
        "arguments": {key: shorten(repr(value), 200) for key, value in registered.kwargs.items()} if registered else {},
        "wrappers": [type(wrapper).__name__ for wrapper in reversed(wrappers)],
        "obs_type": getattr(runner.monitored, "obs_type", None),
        "label_fn": None if setup.label_fn is None else _name(setup.label_fn),
    }


def _policy(setup: Setup, runner: EpisodeRunner) -> dict[str, Any]:
    agent = setup.policy
    if not isinstance(agent, Agent):
        return {"name": "random" if agent is None else _name(agent)}
    described = {"name": _name(agent.model), "deterministic": agent.deterministic}
    described["normalised"] = agent.normaliser is not None
    if agent.takes_masks:
        runner.start(0)
        described["masked"] = action_mask(runner.env, runner.info) is not None
    return described


def _name(item: Any) -> str:
    """Of a function or a class, or else of the object's class."""
    while isinstance(item, partial):
        item = item.func
    return getattr(item, "__qualname__", type(item).__qualname__)


def _versions(environments_package: str) -> dict[str, str]:
    """Of the libraries that are loaded, and could matter."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in (*_LIBRARIES, environments_package)}
    known = {name: str(found) for name, found in loaded.items() if found is not None}
    return {"masa-spec": _own_version(), "python": platform.python_version(), **known}


@cache
def _own_version() -> str:
    return version("masa-spec")
