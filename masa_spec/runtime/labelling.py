"""Calling a user's `label_fn`."""

import inspect
from collections.abc import Callable
from typing import Any

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.wording import listed

_EXTRAS = ("info", "action", "env")


class LabelFunction:
    """Calls a user's function with the observation, and with whichever of `info`, `action` and `env` it names."""

    def __init__(self, function: Callable[..., Any], what: str = "label_fn") -> None:
        if not callable(function):
            raise UsageError(f"{what}={function!r} is not a function")
        try:
            signature = inspect.signature(function)
            names = list(signature.parameters)
        except ValueError:  # a built-in, such as a list's __getitem__
            signature, names = None, ["obs"]
        self.function = function
        self.extras = [name for name in _EXTRAS if name in names]
        self.takes_obs = not names or names[0] not in _EXTRAS
        try:
            if signature is not None:
                signature.bind(*[None] * self.takes_obs, **dict.fromkeys(self.extras))
        except TypeError:
            raise UsageError(f"{what}{signature} must take `obs` first, and may also name {listed(_EXTRAS)}") from None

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
