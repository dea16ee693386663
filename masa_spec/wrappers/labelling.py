"""Where the labels of a position come from."""

from collections.abc import Callable
from typing import Any

from masa_spec.runtime.labelling import LabelFunction, no_label_source
from masa_spec.runtime.readings import Readout
from masa_spec.spec import Spec


class Labeller:
    """The labels and signals of one position: those that are supplied, and those that the spec defines."""

    def __init__(self, spec: Spec, function: LabelFunction | None, env: Any) -> None:
        self.spec, self.function, self.env = spec, function, env
        self._vocabulary, module = spec.program.vocabulary, spec.program.module
        self.defines = bool(module.definitions or module.signals)
        self.supplied = function is not None or bool(self._vocabulary.declared) or module.open
        self._only_info = self.supplied and function is None and not self.defines

    def shortcuts(self) -> tuple[Callable[..., Any] | None, Callable[..., Readout] | None]:
        """A plain `label_fn(obs)`, or the spec's reader, if that alone does the work of `at_step`."""
        plain = self.function is not None and not self.function.extras and not self.defines
        reads = self.defines and not self.supplied
        return self.function.function if self.function and plain else None, self.spec.reader.read if reads else None

    def at_reset(self, obs: Any, info: Any) -> Readout:
        labels = self.supplied_labels(obs, info, None)
        if not self.defines:
            return labels, None
        defined, signals = self.spec.reader.read_carefully(obs, info, None, None, False, False, stepped=False)
        return labels | defined, signals

    def at_step(self, obs: Any, info: Any, action: Any, reward: Any, terminated: bool, truncated: bool) -> Readout:
        if self._only_info and type(labels := info.get("labels")) is frozenset:  # saves a fifth of such a step
            return labels, None
        labels = self.supplied_labels(obs, info, action)
        if not self.defines:
            return labels, None
        defined, signals = self.spec.reader.read(obs, info, action, reward, terminated, truncated)
        return labels | defined, signals

    def supplied_labels(self, obs: Any, info: Any, action: Any) -> frozenset[str]:
        if self.function is not None:
            labels = self.label_set(self.function(obs, info, action, self.env))
        elif self.supplied and "labels" in info:
            labels = self.label_set(info["labels"])
        elif self._vocabulary.declared:
            raise no_label_source(self._vocabulary)
        else:
            return frozenset()
        if self.defines:
            self._vocabulary.check_not_defined(labels)
        return labels

    def label_set(self, labels: Any) -> frozenset[str]:
        return frozenset(labels) if type(labels) in (set, frozenset) else self._vocabulary.label_set(labels)
