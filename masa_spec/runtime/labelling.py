"""Where the labels of a position come from."""

import inspect
from collections.abc import Callable
from typing import Any

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.info import LABELS
from masa_spec.runtime.predicates.scalar_reader import Previous, Readout, ScalarReader
from masa_spec.runtime.vocabulary import NO_LABELS, Vocabulary
from masa_spec.util.text import listed
from masa_spec.util.threads import cached_property

_EXTRAS = ("info", "action", "env")
NOT_SUPPLIED = object()

LabelFn = Callable[..., Any]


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
                signature.bind(*self._leading(None), **dict.fromkeys(self.extras))
        except TypeError:
            raise UsageError(f"{what}{signature} must take `obs` first, and may also name {listed(_EXTRAS)}") from None

    def __call__(self, obs: Any, info: Any, action: Any, env: Any) -> Any:
        if not self.extras:
            return self.function(obs)
        known = {"info": info, "action": action, "env": env}
        return self.function(*self._leading(obs), **{name: known[name] for name in self.extras})

    def _leading(self, obs: Any) -> tuple[Any, ...]:
        return (obs,) if self.takes_obs else ()


def supplied_labels(function: LabelFunction | None, obs: Any, info: Any, action: Any, env: Any) -> Any:
    """What the user's function gives, or else what the environment reported, or else `NOT_SUPPLIED`."""
    return info.get(LABELS, NOT_SUPPLIED) if function is None else function(obs, info, action, env)


class Labeller:
    """Resolves a position's labels and signals: the declared ones are supplied, and the spec defines the rest."""

    def __init__(self, vocabulary: Vocabulary, function: LabelFunction | None) -> None:
        self.vocabulary, self.function, self.defines = vocabulary, function, vocabulary.defines
        declares = vocabulary.declared or vocabulary.declared_signals
        #: Whether any labels or signals come from outside the spec.
        self.is_supplied = function is not None or bool(declares) or vocabulary.module.open
        self._only_info = self.is_supplied and function is None and not self.defines
        #: The latest step's declared signals.
        self.signals: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Labeller, (self.vocabulary, self.function), {"signals": self.signals}

    @cached_property
    def sole_reader(self) -> ScalarReader | None:
        """The spec's reader, if nothing is supplied."""
        return self.vocabulary.predicates.scalar if self.defines and not self.is_supplied else None

    def shortcuts(self) -> tuple[Callable[..., Any] | None, Callable[..., Readout] | None]:
        """A plain `label_fn(obs)`, or the spec's reader, if that alone does the work of `at_step`."""
        if self.function is not None and not self.function.extras and not self.defines:
            return self.function.function, None
        return None, None if self.sole_reader is None else self.sole_reader.read

    def at_reset(self, given: Any, obs: Any, info: Any, terminated: bool = False, truncated: bool = False) -> Readout:
        labels = self.declared(given)
        if not self.defines:
            return labels, None, None
        reader = self.vocabulary.predicates.scalar
        defined, signals, memory = reader.read_first(obs, info, terminated, truncated, self._for_reader(given, labels))
        return labels | defined, signals, memory

    def at_step(
        self,
        env: Any,
        previous: Previous,
        obs: Any,
        info: Any,
        action: Any,
        reward: Any,
        terminated: bool,
        truncated: bool,
    ) -> Readout:
        if self._only_info and type(labels := info.get(LABELS)) is frozenset:  # saves a fifth of such a step
            return labels, None, None
        return self.read(self.given(env, obs, info, action), previous, obs, info, action, reward, terminated, truncated)

    def read(self, given: Any, previous: Previous, *readings: Any) -> Readout:
        """For a position after the first. `readings` are `obs`, `info`, `action`, `reward` and the two ends."""
        labels = self.declared(given)
        if not self.defines:
            return labels, None, None
        reader = self.vocabulary.predicates.scalar
        defined, signals, previous = reader.read(*readings, self._for_reader(given, labels), previous)
        return labels | defined, signals, previous

    def given(self, env: Any, obs: Any, info: Any, action: Any) -> Any:
        """What the user's function or the environment supplies."""
        return supplied_labels(self.function, obs, info, action, env) if self.is_supplied else NOT_SUPPLIED

    def declared(self, given: Any) -> frozenset[str]:
        vocabulary = self.vocabulary
        if given is NOT_SUPPLIED:
            if vocabulary.declared:
                raise LabelError(
                    f"the spec declares the labels {listed(vocabulary.declared)}, but nothing supplies them: "
                    'pass a `label_fn`, or have the environment put them in info["labels"] at reset and on every step'
                )
            return NO_LABELS
        labels = vocabulary.label_set(given)
        if self.defines:
            vocabulary.check_not_defined(labels)
        return labels

    def _for_reader(self, given: Any, labels: frozenset[str]) -> Any:
        if not self.vocabulary.declared_signals:
            return labels
        self.signals = signals = self.vocabulary.signals_in(given)
        return dict.fromkeys(labels, True) | signals
