"""Checks the label sets that arrive at run time."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from typing import Any

from masa_spec.automata.alphabet import Alphabet
from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Op, Reading, labels_in, postorder
from masa_spec.ir.predicates import SUPPLIED, is_declared
from masa_spec.ir.properties import Module
from masa_spec.runtime.predicates.fetching import Input, fetch_one
from masa_spec.runtime.predicates.outputs import Extras
from masa_spec.runtime.predicates.readers import Predicates
from masa_spec.runtime.spelling import Spelling, check_strings
from masa_spec.syntax.keywords import written
from masa_spec.util.text import closest, listed, shorten, unseen_difference
from masa_spec.util.threads import cached_property

Labels = Iterable[str] | Mapping[str, Any]

Trace = list[frozenset[str]]

NO_LABELS: frozenset[str] = frozenset()

_PLAIN = (list, tuple, set, frozenset)  # tested first, because a test for Mapping takes 200 ns


def label_set(labels: Any) -> frozenset[str]:
    """The labels that hold, from an iterable of names or a mapping from names to truth values."""
    if type(labels) not in _PLAIN and isinstance(labels, Mapping):
        return frozenset(name for name, value in labels.items() if _truth(name, value))
    if isinstance(labels, str | bytes):
        shown = shorten(repr(labels))
        raise LabelError(f"a label set cannot be the bare string {shown}: write {{{shown}}}")
    if labels is None:
        raise LabelError("the label set is None: for no labels give an empty set (does a `label_fn` lack a `return`?)")
    try:
        names = frozenset(labels)
    except TypeError:
        raise LabelError(f"a label set is a collection of strings, not {shorten(repr(labels))}") from None
    check_strings(names)
    return names


def _truth(name: Any, value: Any) -> bool:
    try:
        if value == 0 or value == 1:
            return bool(value)
    except (ValueError, RuntimeError):  # an array of several
        pass
    raise LabelError(f"the value of label `{name}` is {shorten(repr(value))}, not true or false")


class Vocabulary:
    """Turns label sets into letters: sums of the alphabet's bits."""

    def __init__(self, module: Module, alphabet: Alphabet, extras: Extras = Extras.NONE) -> None:
        self.module, self.alphabet, self._extras = module, alphabet, extras
        self.declared = tuple(name for name in module.labels if name not in module.definitions)
        self.declared_signals = tuple(name for name, signal in module.signals.items() if is_declared(signal))
        self.hidden = frozenset(module.hidden)
        self.spelling = Spelling(alphabet.labels, self.declared, f" in {module.source.name}")
        self._known = self.spelling.known
        #: Whether the spec works out any label or signal from readings.
        self.defines = bool(module.definitions or module.signals)

    @cached_property
    def predicates(self) -> Predicates:
        return Predicates(self.module, self._extras)

    @cached_property
    def with_margins(self) -> "Vocabulary":
        """Its readers give each defined label's robustness among the signals."""
        return Vocabulary(self.module, self.alphabet, Extras.MARGINS)

    @cached_property
    def with_sides(self) -> "Vocabulary":
        return Vocabulary(self.module, self.alphabet, Extras.SIDES)

    def with_label(self, name: str) -> "Vocabulary":
        module = replace(self.module, labels=(*self.module.labels, name))
        return Vocabulary(module, Alphabet(module))

    def with_free_labels(self, labels: Iterable[str]) -> "Vocabulary":
        """With just these labels, of which any set is feasible."""
        module = replace(self.module, labels=tuple(labels), definitions={}, assumptions=(), missing={})
        return Vocabulary(module, Alphabet(module))

    def label_set(self, labels: Any) -> frozenset[str]:
        """The labels that hold. The names that a mapping holds to be false are checked here, since they are dropped."""
        if type(labels) is set or type(labels) is frozenset:  # `letter` checks their names
            return frozenset(labels)
        if type(labels) not in _PLAIN and isinstance(labels, Mapping) and not labels.keys() <= self._known:
            labels = {name: value for name, value in labels.items() if name not in self.declared_signals}
            self.check_names(labels)
        return label_set(labels)

    def signals_in(self, supplied: Any) -> dict[str, Any]:
        """The declared signals in a mapping of labels and signals. None is one that is left out."""
        names = self.declared_signals if isinstance(supplied, Mapping) else ()
        return {name: supplied[name] for name in names if supplied.get(name) is not None}

    def labels_follow_from(self, signals: Any, for_budgets: bool) -> bool:
        """Whether the defined labels are worked out from these `signals`, which may also be given `for_budgets`."""
        given = self._compared_signals & self.signals_in(signals).keys()
        if not given or self.predicates.sources == {SUPPLIED}:
            return bool(given)
        if not for_budgets:
            problem = "the spec has other readings too, so labels are taken as given"
            raise LabelError(f"the signal `{min(given)}` would be ignored: {problem}. Use `observe`")
        return False

    @cached_property
    def _compared_signals(self) -> frozenset[str]:
        signals = (node.value for node in postorder(self.module.definitions.values()) if node.op is Op.SIGNAL)
        return frozenset(signals).intersection(self.declared_signals)

    def numbers_in(self, supplied: Any, may_lack: bool) -> dict[str, float]:
        """As `signals_in`, checked. Only position 0 `may_lack` any."""
        given = self.signals_in(supplied)
        readings = (Reading(SUPPLIED, (name,)) for name in (given if may_lack else self.declared_signals))
        return {str(own.steps[0]): fetch_one(given, Input(own, False, "", None)) for own in readings}

    def check_names(self, names: Iterable[Any]) -> None:
        if self.module.open:
            self.spelling.check(names)
        elif others := [name for name in names if name not in self._known]:
            check_strings(others)
            raise LabelError(self._undeclared(min(others)))

    def check_not_defined(self, supplied: Iterable[str]) -> None:
        if clash := self.module.definitions.keys() & supplied:
            raise LabelError(f"label `{min(clash)}` is defined in the spec, so it cannot be supplied too: rename one")

    def letter(self, labels: frozenset[str], early: int | None = None) -> int:
        """`early` is the position, if a reading may be missing there."""
        if not labels <= self.spelling.passed:
            self.check_names(labels)
        letter = sum(map(self.alphabet.bit.__getitem__, labels & self._known))
        problem = self.infeasibility(letter) if self.alphabet.constraints else ""
        if problem and (early is None or not self.alphabet.is_feasible_early(letter, early)):
            raise LabelError(problem)
        return letter

    def infeasibility(self, letter: int, unknown: Set[str] = frozenset()) -> str:
        """Why no position can have this letter; empty if one can, or if that may depend on `unknown` labels."""
        alphabet = self.alphabet
        groups = (group for group in alphabet.constraints if not unknown or unknown.isdisjoint(group.labels))
        broken = next((group for group in groups if not alphabet.holds(group.diagram, letter)), None)
        if broken is None:
            return ""
        for (formula, span), diagram in zip(self.module.assumptions, alphabet.steady.assumptions, strict=True):
            if not alphabet.holds(diagram, letter):
                shown = self._shown(labels_in(formula), letter)
                return f"the labels {shown} break `assume {span.quote()}` ({span.source.name}, line {span.line})"
        shown = self._shown(broken.labels, letter)
        return f"the labels {shown} are infeasible: no readings make just these true among {listed(broken.labels)}"

    def _shown(self, names: Iterable[str], letter: int) -> str:
        return shorten("{" + ", ".join(written(name) for name in names if letter & self.alphabet.bit[name]) + "}", 200)

    def _undeclared(self, name: str) -> str:
        if name in self.declared_signals:
            return f"`{name}` is a signal, so it needs a number: give a mapping, as in {{{name!r}: 0.5}}"
        nearest = closest(name, self.module.labels + self.declared_signals, cutoff=0)
        hint = ""
        if nearest is not None:
            aside = f", which differs only in {how}" if (how := unseen_difference(name, nearest)) else ""
            hint = f" The closest declared label is `{nearest}`{aside}: if it is meant, fix the spelling."
        return (
            f"label `{shorten(name)}` is not declared in {self.module.source.name}.{hint} To let it pass, "
            f"declare it (`labels {written(shorten(name))}`), or allow all others with `labels ...`"
        )
