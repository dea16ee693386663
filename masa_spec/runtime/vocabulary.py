"""Checks the label sets that arrive at run time."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from masa_spec.automata.alphabet import Alphabet
from masa_spec.diagnostics import LabelError, SpecWarning
from masa_spec.ir.nodes import labels_in
from masa_spec.ir.properties import Module
from masa_spec.syntax.words import written
from masa_spec.util.threads import cached_property
from masa_spec.wording import closest, fold, listed, mistyped, near_misses, printable, shorten, unseen_difference

Labels = Iterable[str] | Mapping[str, Any]

NO_LABELS: frozenset[str] = frozenset()

_PLAIN = (list, tuple, set, frozenset)  # tested first, because a test for Mapping takes 200 ns


def label_set(labels: Any) -> frozenset[str]:
    """The labels that hold, from an iterable of names or a mapping from names to truth values."""
    if type(labels) not in _PLAIN and isinstance(labels, Mapping):
        return frozenset(name for name, value in labels.items() if _truth(name, value))
    if isinstance(labels, str | bytes):
        raise LabelError(
            f"a label set cannot be the bare string {shorten(repr(labels))}: write {{{shorten(repr(labels))}}}"
        )
    if labels is None:
        raise LabelError("the label set is None: for no labels give an empty set (does a `label_fn` lack a `return`?)")
    try:
        names = frozenset(labels)
    except TypeError:
        raise LabelError(f"a label set is a collection of strings, not {shorten(repr(labels))}") from None
    _check_strings(names)
    return names


def check_slips(others: Collection[Any], by_fold: Mapping[str, str]) -> None:
    """Labels that nothing looks for may pass, unless one is a slip for a label that something does look for."""
    _check_strings(others)
    for name in sorted(others):
        if (meant := by_fold.get(fold(name))) is not None:
            how = unseen_difference(name, meant) or "case, spaces, `-` or `_`"
            raise LabelError(
                f"label `{name}` differs from `{meant}` only in {how}: spell both the same way {_or_declare(name)}"
            )


def suspected_typo(read: Iterable[str], seen: Collection[str], known: Collection[str]) -> str:
    """After many steps, a label that never held beside an undeclared twin that did. Empty if there is none."""
    undeclared = [name for name in seen if name not in known]
    for name in read:
        if name not in seen and (twin := mistyped(name, undeclared)):
            return f"`{name}` never held, and undeclared `{twin}` did: fix the spelling {_or_declare(twin)}"
    return ""


def _or_declare(name: str) -> str:
    return f"or, if it is another label, declare it (`labels {written(name)}`)"


def _check_strings(names: Iterable[Any]) -> None:
    if odd := [repr(name) for name in names if not isinstance(name, str)]:
        raise LabelError(f"a label is a string, not {shorten(min(odd))}")


def _truth(name: Any, value: Any) -> bool:
    try:
        if value == 0 or value == 1:
            return bool(value)
    except (ValueError, RuntimeError):  # an array of several
        pass
    raise LabelError(f"the value of label `{name}` is {shorten(repr(value))}, not true or false")


class Vocabulary:
    """Turns label sets into letters: sums of the alphabet's bits."""

    def __init__(self, module: Module, alphabet: Alphabet) -> None:
        self.module, self.alphabet = module, alphabet
        self.declared = tuple(name for name in module.labels if name not in module.definitions)
        self._known, self._passed = frozenset(module.labels), set(module.labels)
        self._by_fold = {fold(name): name for name in module.labels} if module.open else {}

    def label_set(self, labels: Any) -> frozenset[str]:
        """Also checks the names that a mapping holds to be false."""
        if type(labels) not in _PLAIN and isinstance(labels, Mapping) and not labels.keys() <= self._known:
            self.check_names(labels)
        return label_set(labels)

    def check_names(self, names: Iterable[Any]) -> None:
        others = [name for name in names if name not in self._known]
        if self.module.open:
            check_slips(others, self._by_fold)
            for name in sorted(others):
                if meant := mistyped(name, (twin for miss in near_misses(name) for twin in self._near.get(miss, ()))):
                    self._warn(name, meant)
        elif others:
            _check_strings(others)
            raise LabelError(self._undeclared(min(others)))

    def check_not_defined(self, supplied: Iterable[str]) -> None:
        if clash := self.module.definitions.keys() & supplied:
            raise LabelError(f"label `{min(clash)}` is defined in the spec, so it cannot be supplied too: rename one")

    def letter(self, labels: frozenset[str]) -> int:
        if not labels <= self._passed:
            self.check_names(labels)
            self._passed.update(labels if len(self._passed) < 100_000 else ())
        letter = sum(map(self.alphabet.bit.__getitem__, labels & self._known))
        if self.alphabet.constraints and (problem := self.infeasibility(letter)):
            raise LabelError(problem)
        return letter

    def infeasibility(self, letter: int) -> str:
        """Why no position can have this letter; empty if one can."""
        alphabet, source = self.alphabet, self.module.source
        broken = next((c for c in alphabet.constraints if not alphabet.holds(c.diagram, letter)), None)
        if broken is None:
            return ""
        for (formula, span), diagram in zip(self.module.assumptions, alphabet.assumptions, strict=True):
            if not alphabet.holds(diagram, letter):
                return (
                    f"the labels {self._shown(labels_in(formula), letter)} break `assume {source.quote(span)}` "
                    f"({source.name}, line {source.line_of(span)})"
                )
        return (
            f"the labels {self._shown(broken.labels, letter)} are infeasible: "
            f"no readings make just these true among {listed(broken.labels)}"
        )

    @cached_property
    def _near(self) -> dict[str, list[str]]:
        near: dict[str, list[str]] = {}
        for name in self.declared:
            for miss in near_misses(name):
                near.setdefault(miss, []).append(name)
        return near

    def _warn(self, name: str, meant: str) -> None:
        """The language lets it pass, so this cannot be an error."""
        message = (
            f"undeclared label `{name}` is a letter away from `{meant}` in {self.module.source.name}: "
            f"fix the spelling {_or_declare(name)}"
        )
        warnings.warn(printable(message), SpecWarning, stacklevel=2)

    def _shown(self, names: Iterable[str], letter: int) -> str:
        return shorten("{" + ", ".join(written(name) for name in names if letter & self.alphabet.bit[name]) + "}", 200)

    def _undeclared(self, name: str) -> str:
        nearest = closest(name, self.module.labels, cutoff=0)
        hint = ""
        if nearest is not None:
            aside = f", which differs only in {how}" if (how := unseen_difference(name, nearest)) else ""
            hint = f" The closest declared label is `{nearest}`{aside}: if it is meant, fix the spelling."
        return (
            f"label `{shorten(name)}` is not declared in {self.module.source.name}.{hint} To let it pass, "
            f"declare it (`labels {written(shorten(name))}`), or allow all others with `labels ...`"
        )
