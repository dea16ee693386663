"""Contingent planning problems from unified-planning, run in closed loop or as Gymnasium environments."""

from masa_spec.diagnostics import MissingLibraryError

try:
    import unified_planning  # noqa: F401
except ImportError as error:
    raise MissingLibraryError(
        f"masa_spec.planning needs unified-planning ({error}): install it with `pip install 'masa-spec[planning]'`"
    ) from error

from masa_spec.planning.closed_loop import ActionSelector, Execution, run_closed_loop
from masa_spec.planning.environment import ContingentEnv
from masa_spec.planning.errors import InapplicableActionError, InapplicableActionWarning, ProblemError
from masa_spec.planning.execution import ExecutionEnvironment, SimulatedExecutionEnvironment
from masa_spec.planning.pddl import read_pddl

__all__ = [
    "ActionSelector",
    "ContingentEnv",
    "Execution",
    "ExecutionEnvironment",
    "InapplicableActionError",
    "InapplicableActionWarning",
    "ProblemError",
    "SimulatedExecutionEnvironment",
    "read_pddl",
    "run_closed_loop",
]
