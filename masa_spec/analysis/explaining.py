"""`explain`: why an episode fails a property."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from masa_spec.analysis.behaviours import Trace
from masa_spec.automata.alphabet import Alphabet
from masa_spec.automata.rewriting import conjuncts
from masa_spec.ir.nodes import TRUE, Node, Op, always, disjunction, label, negation
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Program
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.vocabulary import Labels, Vocabulary
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.syntax.printer import show
from masa_spec.syntax.words import written
from masa_spec.wording import printable

_MARKER = '"marker'  # no spec can write this name
_CONTEXT = 8  # positions shown around each that matters


class Cause(NamedTuple):
    """`conjunct` is the part of a rule that failed, and `triggered_at` the position whose demand it did not meet."""

    violated_at: int
    conjunct: str | None
    triggered_at: int | None
    reason: str


@dataclass(frozen=True)
class Timeline:
    """An episode's labels, each property's verdict at each position, and the cause of each violation."""

    labels: tuple[str, ...]
    trace: Trace
    verdicts: dict[str, list[Verdict]]
    causes: dict[str, Cause]
    expectations: tuple[str, ...] = ()

    def shown_positions(self) -> list[int]:
        """All of a short episode; of a long one, its ends and what lies around each cause."""
        places = {
            0,
            len(self.trace) - 1,
            *(at for c in self.causes.values() for at in (c.violated_at, c.triggered_at or 0)),
        }
        near = {at + offset for at in places for offset in range(-_CONTEXT, _CONTEXT + 1)}
        return (
            list(range(len(self.trace)))
            if len(self.trace) <= 5 * _CONTEXT
            else sorted(near & set(range(len(self.trace))))
        )

    def __str__(self) -> str:
        rows, previous = [["", "labels", *self.verdicts]], -1
        for at in self.shown_positions():
            rows += [["...", *[""] * (len(rows[0]) - 1)]] * (at > previous + 1)
            rows.append([str(at), _set(self.trace[at], self.labels), *(self._cell(name, at) for name in self.verdicts)])
            previous = at
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
        reasons = [f"{name} is violated at position {c.violated_at}: {c.reason}." for name, c in self.causes.items()]
        reasons += [f"{name} bounds an expectation, which one episode cannot decide." for name in self.expectations]
        return "\n".join(map(printable, [*lines, "", *(reasons or ["Every property is satisfied."])]))

    def _repr_svg_(self) -> str:
        from masa_spec.analysis import drawing

        return drawing.as_svg(drawing.draw(self))

    def _cell(self, name: str, at: int) -> str:
        cause, verdict = self.causes.get(name), self.verdicts[name][at]
        if cause is not None and at in (cause.violated_at, cause.triggered_at):
            return "VIOLATED" if at == cause.violated_at else "trigger"
        return "." if verdict is Verdict.PENDING else verdict.name.lower()


def explain(spec: SpecLike, trace: Iterable[Labels], signals: Sequence[Any] | None = None) -> Timeline:
    """Runs one whole episode. `signals` has a mapping for each position."""
    spec = as_spec(spec)
    episode = [spec.program.vocabulary.label_set(labels) for labels in trace]
    result, monitor = spec.run(episode, signals), spec.monitor()
    verdicts: dict[str, list[Verdict]] = {name: [] for name in spec.names}
    causes = {}
    for at, labels in enumerate(episode):
        monitor.step(labels, at == len(episode) - 1, None if signals is None else signals[at])
        for name, column in verdicts.items():
            column.append(column[-1] if at and column[-1] is not Verdict.PENDING else monitor[name].verdict)
            if result[name].violated_at == at:
                causes[name] = _cause(spec[name], monitor[name], episode[: at + 1], at == len(episode) - 1)
    return Timeline(spec.labels, episode, verdicts, causes, spec.program.expectations)


def show_trace(trace: Trace, labels: Sequence[str]) -> str:
    """As a `test` statement writes it."""
    runs = ((letter, len(list(run))) for letter, run in groupby(trace))
    return " ".join(_set(letter, labels) + f"*{count}" * (count > 1) for letter, count in runs)


def _set(letter: frozenset[str], labels: Sequence[str]) -> str:
    return "{" + ", ".join(map(written, [n for n in labels if n in letter] + sorted(letter.difference(labels)))) + "}"


def _cause(prop: RuleProperty | BudgetProperty, status: Any, trace: Trace, ended: bool) -> Cause:
    at = len(trace) - 1
    if isinstance(prop, BudgetProperty):
        return Cause(at, None, None, f"its value is {status.value:.10g}, and its limit {prop.limit:.10g}")
    whole, probe = negation(prop.definition.formula) if prop.definition.negated else None, _Probe(prop, trace, ended)
    if whole is not None:
        return Cause(at, show(whole), None, f"`{show(whole)}` can no longer hold, or did not by the end")
    failed = next((piece for piece in conjuncts(prop.definition.formula) if probe.fails(probe.compiled(piece))), None)
    if failed is None:
        return Cause(at, None, None, "no conjunct has failed yet, but no continuation can satisfy them all")
    inner = negation(failed)
    if inner.op is not Op.UNTIL or inner.args[0] is not TRUE or inner.value[0] == inner.value[1]:
        return Cause(
            at, show(failed), None, f"`{show(failed)}` {'did not hold by the end' if ended else 'can no longer hold'}"
        )
    # The first position at which the body was owed in vain: owe it up to a marked position, and move the mark.
    marked = probe.compiled(always(disjunction([negation(label(_MARKER)), negation(inner.args[1])]), *inner.value))
    trigger = bisect_left(range(len(trace)), True, key=lambda last: probe.fails(marked, marked_to=last))
    if trigger == len(trace):
        return Cause(at, show(failed), None, f"`{show(failed)}` can no longer hold at a later position")
    return Cause(at, show(failed), trigger, f"`{show(failed)}` fails" + f" for position {trigger}" * (trigger < at))


class _Probe:
    """Runs parts of a rule's formula on the episode up to its violation."""

    def __init__(self, prop: RuleProperty, trace: Trace, ended: bool) -> None:
        module = replace(prop.vocabulary.module, labels=(*prop.vocabulary.module.labels, _MARKER))
        self.prop, self.trace, self.ended, self.vocabulary = prop, trace, ended, Vocabulary(module, Alphabet(module))

    def compiled(self, formula: Node) -> Spec:
        rule = replace(self.prop.definition, formula=formula, recovering=False)
        return Spec(
            Program(self.vocabulary, [RuleProperty(rule, self.vocabulary, self.prop.workshop.max_states)], [rule.name])
        )

    def fails(self, spec: Spec, marked_to: int = -1) -> bool:
        monitor = spec.monitor()
        for at, labels in enumerate(self.trace):
            monitor.step(labels | {_MARKER} if at <= marked_to else labels, self.ended and at == len(self.trace) - 1)
        return monitor.violated
