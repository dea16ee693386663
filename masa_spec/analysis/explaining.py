"""`explain`: why an episode fails a property."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

from masa_spec.analysis.timeline import Cause, Timeline
from masa_spec.automata.rewriting import conjuncts
from masa_spec.ir.nodes import TRUE, Node, Op, always, disjunction, label, negation
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.vocabulary import Labels, Trace
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.syntax.printer import show

_MARKER = '"marker'  # no spec can write this name


def explain(spec: SpecLike, trace: Iterable[Labels], signals: Sequence[Any] | None = None) -> Timeline:
    """Runs one whole episode, and finds the cause of each violation. `signals` has a mapping for each position."""
    spec = as_spec(spec)
    episode = [spec.vocabulary.label_set(labels) for labels in trace]
    result, monitor = spec.run(episode, signals), spec.monitor()
    verdicts: dict[str, list[Verdict]] = {name: [] for name in spec.names}
    causes = {}
    for at, labels in enumerate(episode):
        last = at == len(episode) - 1
        monitor.step(labels, last, None if signals is None else signals[at])
        for name, column in verdicts.items():
            column.append(column[-1] if at and column[-1] is not Verdict.PENDING else monitor[name].verdict)
        for rule in spec.rules:
            if result[rule.name].violated_at == at:
                causes[rule.name] = _cause(rule, episode[: at + 1], last)
        for budget in spec.budgets:
            if result[budget.name].violated_at == at:
                reason = f"its value is {monitor[budget.name].value:.10g}, and its limit {budget.limit:.10g}"
                causes[budget.name] = Cause(at, None, None, reason)
    in_order = sorted((name for name in spec.names if name in causes), key=lambda name: causes[name].violated_at)
    return Timeline(spec.labels, episode, verdicts, {name: causes[name] for name in in_order}, spec.expectations)


def _cause(rule: RuleProperty, trace: Trace, ended: bool) -> Cause:
    """Runs parts of the rule's formula on the episode up to its violation."""
    at, vocabulary = len(trace) - 1, rule.vocabulary.with_label(_MARKER)

    def compiled(formula: Node) -> Spec:
        return Spec.of(rule.variant(vocabulary, formula=formula, recovering=False))

    def fails(spec: Spec, marked_to: int = -1) -> bool:
        monitor = spec.monitor()
        for t, labels in enumerate(trace):
            monitor.step(labels | {_MARKER} if t <= marked_to else labels, ended and t == at)
        return monitor.violated

    if rule.definition.negated:
        whole = show(negation(rule.definition.formula))
        return Cause(at, whole, None, f"`{whole}` can no longer hold, or did not by the end")
    failed = next((piece for piece in conjuncts(rule.definition.formula) if fails(compiled(piece))), None)
    if failed is None:
        return Cause(at, None, None, "no conjunct has failed yet, but no continuation can satisfy them all")
    text, inner = show(failed), negation(failed)
    if inner.op is not Op.UNTIL or inner.args[0] is not TRUE or inner.value[0] == inner.value[1]:
        return Cause(at, text, None, f"`{text}` {'did not hold by the end' if ended else 'can no longer hold'}")
    # The first position at which the body was owed in vain: owe it up to a marked position, and move the mark.
    marked = compiled(always(disjunction([negation(label(_MARKER)), negation(inner.args[1])]), *inner.value))
    trigger = bisect_left(range(len(trace)), True, key=lambda last: fails(marked, marked_to=last))
    if trigger == len(trace):
        return Cause(at, text, None, f"`{text}` can no longer hold at a later position")
    return Cause(at, text, trigger, f"`{text}` fails" + (f" for position {trigger}" if trigger < at else ""))
