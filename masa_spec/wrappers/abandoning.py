"""The warning for a reset that drops an episode before its failures are reported."""

import warnings
from collections.abc import Sequence

from masa_spec.diagnostics import SpecWarning
from masa_spec.util.text import listed, printable


class AbandonmentWarning:
    """Given once for each environment. `is_due` is whether it still can be."""

    def __init__(self) -> None:
        self.is_due = True

    def warn(self, failing: Sequence[str]) -> None:
        """`failing` are the properties that only the end of the dropped episode would have failed."""
        if failing and self.is_due:
            self.is_due = False
            message = (
                f"reset() dropped an episode that had not ended, and that would have failed {listed(failing)}, so that "
                "failure is never reported. If a time limit cut it short, put the TimeLimit inside `attach`: "
                "ms.attach(TimeLimit(env, steps), spec)"
            )
            warnings.warn(printable(message), SpecWarning, stacklevel=3)
