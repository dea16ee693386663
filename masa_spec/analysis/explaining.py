"""`explain`: why an episode fails a property."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from masa_spec.analysis import curves
from masa_spec.analysis.timeline import Cause, Timeline
from masa_spec.automata.rewriting import conjuncts
from masa_spec.diagnostics import UsageError
from masa_spec.ir.missing import hidden_label, is_hidden
from masa_spec.ir.nodes import FALSE, TRUE, Node, Op, always, conjunction, disjunction, label, make, negation, postorder
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.batch.inputs import stacked
from masa_spec.runtime.batch.padded import PaddedEpisodes, map_readings
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.runtime.predicates.recalling import Consecutive
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.scalar.episodes import Recording, run_episode
from masa_spec.runtime.vocabulary import Labels
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.syntax.printer import show

_EXCUSE = (
    ". To excuse a deadline then, write `!G<=k !b` for `F<=k b`, or `within_unless_ended(k, b)` from `import patterns`"
)
_MARKER = '"marker'  # no spec can write this name


def explain(
    spec: SpecLike,
    trace: Iterable[Labels] | None = None,
    signals: Sequence[Any] | None = None,
    terminated: bool = False,
    *,
    obs: Any = None,
    info: Any = None,
    action: Any = None,
    reward: Any = None,
    labels: Any = None,
) -> Timeline:
    """Runs one whole episode, and finds the cause of each violation. `signals` has a mapping for each position.

    In place of a `trace` of label sets, it takes readings, as `observe_batch` does but with no axis for the episode.
    """
    spec, readings = as_spec(spec), Position(obs, info, action, reward, None, None, labels)
    has_readings = any(part is not None for part in readings)
    if has_readings == (trace is not None) or (has_readings and signals is not None):
        raise UsageError("explain takes either a `trace`, with any `signals`, or readings such as `obs=`")
    if trace is None:
        return explain_recording(spec, _recorded(spec, readings, terminated))
    monitor, read = spec.monitor(), []
    run_episode(monitor, trace, signals, terminated, lambda: read.append((monitor.labels, monitor.signals)))
    return explain_recording(spec, Recording([labels for labels, _ in read], [own for _, own in read], terminated))


def _recorded(spec: Spec, readings: Position, terminated: bool) -> Recording:
    vocabulary, one = spec.vocabulary.with_sides, map_readings(lambda array: np.asarray(array)[None], readings)
    position, first, _ = PaddedEpisodes(vocabulary, one._replace(terminated=terminated), None).rows(slice(None))
    with NUMPY.wide():
        columns, signals = vocabulary.predicates.for_arrays(NUMPY).read(
            position, len(first), first, None, " at position {}".format, Consecutive(NUMPY), nan_is_absent=True
        )
    names = vocabulary.alphabet.labels
    rows = stacked([(columns | position.labels)[name] for name in names], first.shape, NUMPY)
    return Recording.of_rows(names, rows, signals, terminated)


def explain_recording(spec: Spec, recording: Recording) -> Timeline:
    monitor, episode = spec.monitor(), recording.trace
    verdicts: dict[str, list[Verdict]] = {name: [] for name in spec.names}
    causes = {}
    for at in recording.replay(monitor):
        for name, column in verdicts.items():
            column.append(column[-1] if at and column[-1] is not Verdict.PENDING else monitor[name].verdict)
        for rule in spec.rules:
            if monitor.violated_at.get(rule.name) == at:
                owed = monitor.ended and recording.terminated and monitor.state_of(rule.name).owing
                causes[rule.name] = _cause(rule, Recording(episode[: at + 1], None, owed), monitor.ended)
        for budget in spec.budgets:
            if monitor.violated_at.get(budget.name) == at:
                reason = f"its value is {monitor[budget.name].value:.10g}, and its limit {budget.limit:.10g}"
                causes[budget.name] = Cause(at, None, None, reason)
    in_order = sorted((name for name in spec.names if name in causes), key=lambda name: causes[name].violated_at)
    shown = [labels - spec.vocabulary.hidden for labels in episode]
    hidden = (labels & spec.vocabulary.hidden for labels in episode[: spec.module.warm_up])
    missing = [[name for name in spec.labels if hidden_label(name) in own] for own in hidden]
    found = Timeline(
        spec.labels, shown, verdicts, {name: causes[name] for name in in_order}, spec.expectations, missing
    )
    if not curves.has_numbers(spec, recording):
        return found
    return replace(found, signals=curves.signal_curves(spec, recording), margins=curves.margin_curves(spec, recording))


def _cause(rule: RuleProperty, recording: Recording, ended: bool) -> Cause:
    """Runs parts of the rule's formula on the episode up to its violation."""
    trace = recording.trace
    at, vocabulary = len(trace) - 1, rule.vocabulary.with_label(_MARKER)

    def compiled(formula: Node) -> Spec:
        return Spec.of(rule.variant(vocabulary, formula=formula, recovering=False))

    def fails(spec: Spec, marked_to: int = -1) -> bool:
        monitor, marked = spec.monitor(), [own | {_MARKER} if t <= marked_to else own for t, own in enumerate(trace)]
        return any(monitor.violated for _ in recording._replace(trace=marked).replay(monitor, ended))

    if rule.definition.negated:
        whole = _shown(negation(rule.definition.formula))
        return Cause(at, whole, None, f"`{whole}` can no longer hold, or did not by the end")
    failed = next((piece for piece in conjuncts(rule.definition.formula) if fails(compiled(piece))), None)
    if failed is None and recording.terminated:  # a conjunct that could not otherwise fail
        failed = rule.definition.formula
    if failed is None:
        return Cause(at, None, None, "no conjunct has failed yet, but no continuation can satisfy them all")
    text, inner = _shown(failed), negation(failed)
    open_deadline = f"the episode terminated while a deadline of `{text}` was open"
    if inner.op is not Op.UNTIL or inner.args[0] is not TRUE or inner.value[0] == inner.value[1]:
        if recording.terminated:
            return Cause(at, text, None, f"{open_deadline}{_EXCUSE}")
        return Cause(at, text, None, f"`{text}` {'did not hold by the end' if ended else 'can no longer hold'}")
    # The first position at which the body was owed in vain: owe it up to a marked position, and move the mark.
    marked = compiled(always(disjunction([negation(label(_MARKER)), negation(inner.args[1])]), *inner.value[:2]))
    trigger = bisect_left(range(len(trace)), True, key=lambda last: fails(marked, marked_to=last))
    if recording.terminated:
        since = None if trigger == len(trace) else trigger
        return Cause(at, text, since, open_deadline + ("" if since is None else f", from position {since}") + _EXCUSE)
    if trigger == len(trace):
        return Cause(at, text, None, f"`{text}` can no longer hold at a later position")
    return Cause(at, text, trigger, f"`{text}` fails" + (f" for position {trigger}" if trigger < at else ""))


def _shown(formula: Node) -> str:
    """As it was written, without what says how a missing label counts."""
    done: dict[Node, Node] = {}
    for node in postorder([formula]):
        operands = tuple(done[arg] for arg in node.args)
        if node.op is Op.LABEL:
            done[node] = FALSE if is_hidden(node.value) else node
        elif node.op in (Op.NOT, Op.AND):
            done[node] = negation(operands[0]) if node.op is Op.NOT else conjunction(operands)
        else:
            done[node] = make(node.op, operands, node.value)
    return show(done[formula])
