"""What a reader must work out at a position: labels, signals and errors, as expressions over readings alone."""

from collections.abc import Iterator
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple

from masa_spec.ir.missing import Missing, hidden_label
from masa_spec.ir.nodes import (
    CONNECTIVES,
    FALSE,
    NUMBER_OPS,
    Node,
    Op,
    conjunction,
    connected_by,
    constant,
    disjunction,
    label,
    make,
    negation,
    postorder,
    substituted,
)
from masa_spec.ir.predicates import STEPPED
from masa_spec.ir.properties import Module
from masa_spec.ir.ranges import Range
from masa_spec.runtime.predicates.margins import Margins
from masa_spec.runtime.predicates.nans import Nans
from masa_spec.syntax.printer import show
from masa_spec.util.threads import cached_property


class Check(NamedTuple):
    """Where `failed` holds, `number` is NaN or, if there is an `allowed` range, outside it.

    With no `number`, the `owner` is missing where it must not be.
    """

    failed: Node
    owner: str
    number: Node | None = None
    allowed: Range | None = None


class Outputs(NamedTuple):
    labels: dict[str, Node]
    signals: dict[str, Node]
    checks: list[Check]


class Extras(Enum):
    """Signals besides the spec's own: the labels' margins and, for plots, the sides of their comparisons too."""

    NONE = auto()
    MARGINS = auto()
    SIDES = auto()


class Meanings:
    """A module's definitions, with each defined label replaced by its own. `as_sets` is for `labels_of`."""

    def __init__(self, module: Module, as_sets: bool = False, extras: Extras = Extras.NONE) -> None:
        self.module, self._as_sets, self._extras, self._missing = module, as_sets, extras, Missing({})
        self._inlined: dict[Node, Node] = {}
        for name, formula in module.definitions.items():
            self._inlined[label(name)] = self._inline(formula)
        self._labels = {name: self._inlined[label(name)] for name in module.definitions}
        self._signals = {name: self._inline(signal) for name, signal in module.signals.items()}

    def owner(self, name: str) -> str:
        return f"{'' if name in self.module.inline else 'signal ' if name in self._signals else 'label '}`{name}`"

    @cached_property
    def complete(self) -> Outputs:
        """For a position that lacks nothing."""
        return Outputs(self._labels, self._signals | self._margins(None), list(self._range_checks(may_lack=False)))

    @cached_property
    def quick(self) -> Outputs:
        """For any position that has no NaN."""
        missing, labels = self._missing, {}
        for name, formula in self._labels.items():
            if self._as_sets:
                labels[name] = substituted(formula, lambda n: missing.in_label_set(n) if n.op is Op.COMPARE else None)
            else:
                labels[name] = missing.truth(formula).surely
        checks = list(self._range_checks())
        if not self._as_sets:
            for name in self.module.missing:
                labels[hidden_label(name)] = negation(missing.known(self._labels.get(name) or self._signals[name]))
            checks += self._initial_checks()
        signals = {name: missing.or_zero(signal) for name, signal in self._signals.items()}
        return Outputs(labels, signals | self._margins(missing), checks)

    @cached_property
    def careful(self) -> Outputs:
        """With a check for each NaN that matters."""
        nans, module, quick = Nans(self._missing), self.module, self.quick

        def spread(root: Node, inline: Node | None = None) -> Node:
            def replace(node: Node) -> Node | None:
                if node is inline:
                    return nans.on_zeros(node)
                return (
                    nans.spread(node) if node.op in (Op.COMPARE, Op.SIGNAL) else None if node.op is not Op.WAS else node
                )

            return substituted(root, replace)

        checks = [
            Check(nans.is_nan(signal.args[0], signal), self.owner(name), signal.args[0])
            for name, signal in self._signals.items()
        ]
        for name, formula in self._labels.items():
            if name not in module.inline:
                checks += _nan_checks(nans, formula, dict.fromkeys(_comparisons(formula), self.owner(name)))
        for formula in self._contexts():
            names = [atom.value for atom in postorder([formula], connected_by) if atom.op is Op.LABEL]
            owners = {self._labels[name]: self.owner(name) for name in names if name in module.inline}
            checks += _nan_checks(nans, self._inline(formula), owners)
        labels = {
            name: spread(f, self._labels[name] if name in module.inline else None) for name, f in quick.labels.items()
        }
        signals = {name: spread(signal) for name, signal in quick.signals.items() if name in self._signals}
        signals |= self._margins(self._missing, guarded=True)
        distinct = {check.failed: check for check in reversed(checks) if check.failed is not FALSE}
        return Outputs(labels, signals, [*reversed(distinct.values()), *quick.checks])

    def _margins(self, missing: Missing | None, guarded: bool = False) -> dict[str, Node]:
        if self._extras is Extras.NONE:
            return {}
        margins = Margins(set(map(self._inline, self.module.inequalities)), missing, guarded)
        return margins.signals(self._labels, self.module.missing, self._extras is Extras.SIDES)

    def _inline(self, root: Node) -> Node:
        return substituted(root, lambda node: None, self._inlined)

    def _contexts(self) -> list[Node]:
        """The outermost Boolean formulas of each position, in the statements that have inline labels."""
        roots = [context.formula for context in self.module.contexts]
        parts = postorder(roots, lambda node: () if node.op is Op.SIGNAL else node.args)
        roots += [arg for node in parts if node.op not in CONNECTIVES and node.op is not Op.SIGNAL for arg in node.args]
        return [root for root in dict.fromkeys(roots) if root.op not in NUMBER_OPS]

    def _range_checks(self, may_lack: bool = True) -> Iterator[Check]:
        for name, allowed in self.module.ranges.items():
            signal, (least, most) = self._signals[name], (constant(Fraction(end)) for end in allowed)
            outside = disjunction([make(Op.COMPARE, (signal, least), "<"), make(Op.COMPARE, (signal, most), ">")])
            failed = conjunction([outside, self._missing.known(signal)]) if may_lack else outside
            yield Check(failed, self.owner(name), signal, allowed)

    def _initial_checks(self) -> Iterator[Check]:
        for formula, span in self.module.initial:
            undecided = self._missing.truth(self._inline(formula)).undecided
            owner = f"`{span.quote(40)}` ({span.source.name}, line {span.line}) asks of `{show(formula)}`"
            yield Check(conjunction([undecided, negation(STEPPED)]), owner)


def _comparisons(formula: Node) -> list[Node]:
    return [node for node in postorder([formula], connected_by) if node.op is Op.COMPARE]


def _nan_checks(nans: Nans, formula: Node, owners: dict[Node, str]) -> Iterator[Check]:
    for comparison, owner in owners.items():
        for side in comparison.args[:2]:
            if side.op is not Op.SIGNAL:
                yield Check(conjunction([nans.spoilt(formula), nans.is_nan(side, comparison)]), owner, side)
