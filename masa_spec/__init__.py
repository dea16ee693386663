"""Safety rules, tasks and budgets for reinforcement learning, compiled to fast monitors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from masa_spec.analysis.drawing import draw
    from masa_spec.analysis.evaluation import evaluate
    from masa_spec.analysis.exact.model import Model
    from masa_spec.analysis.exact.verification import verify
    from masa_spec.analysis.explaining import explain
    from masa_spec.analysis.lints import lint
    from masa_spec.analysis.recorded import run_log
    from masa_spec.analysis.relations import equivalent, implies
    from masa_spec.constraints.dfa import DFA
    from masa_spec.constraints.guards import And, Atom, Implies, Neg, Or, Truth
    from masa_spec.constraints.labelled_env import LabelledEnv
    from masa_spec.constraints.make import make_env
    from masa_spec.diagnostics import LabelError, MasaError, SpecError, SpecWarning, UsageError
    from masa_spec.ir.properties import Verdict
    from masa_spec.runtime.monitor import Monitor
    from masa_spec.spec import Spec, compile, load
    from masa_spec.wrappers.attaching import attach

__all__ = [
    "DFA",
    "And",
    "Atom",
    "Implies",
    "LabelError",
    "LabelledEnv",
    "MasaError",
    "Model",
    "Monitor",
    "Neg",
    "Or",
    "Spec",
    "SpecError",
    "SpecWarning",
    "Truth",
    "UsageError",
    "Verdict",
    "attach",
    "compile",
    "draw",
    "equivalent",
    "evaluate",
    "explain",
    "implies",
    "lint",
    "load",
    "make_env",
    "run_log",
    "verify",
]

# Names are imported on first use, so that compiling a spec never waits for Gymnasium.
_HOMES = {
    "analysis.evaluation": "evaluate",
    "analysis.exact.model": "Model",
    "analysis.exact.verification": "verify",
    "analysis.drawing": "draw",
    "analysis.explaining": "explain",
    "analysis.lints": "lint",
    "analysis.relations": "equivalent implies",
    "analysis.recorded": "run_log",
    "constraints.dfa": "DFA",
    "constraints.guards": "And Atom Implies Neg Or Truth",
    "constraints.labelled_env": "LabelledEnv",
    "constraints.make": "make_env",
    "diagnostics": "LabelError MasaError SpecError SpecWarning UsageError",
    "ir.properties": "Verdict",
    "runtime.monitor": "Monitor",
    "spec": "Spec compile load",
    "wrappers.attaching": "attach",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            value = globals()[name] = getattr(import_module(f"masa_spec.{module}"), name)
            return value
    if name in ("envs", "learning", "testing", "wrappers"):
        return import_module(f"masa_spec.{name}")
    raise AttributeError(f"module 'masa_spec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
