"""What can be wrong with a planning problem, or with an action in it."""

from unified_planning.exceptions import UPUsageError

from masa_spec.diagnostics import UsageError


class ProblemError(UsageError):
    """A planning problem cannot be read or simulated."""


class InapplicableActionError(UsageError, UPUsageError):
    """An action cannot be applied in the true state, which is as it was."""


class InapplicableActionWarning(UserWarning):
    """An action was refused, which a spec over facts alone takes for standing still."""
