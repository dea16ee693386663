"""Signs that a rule does not say what its author meant. These are the cheap ones, which compiling reports."""

from collections.abc import Iterator, Sequence
from typing import Any

from masa_spec.automata.bdd import FALSE, TooLarge
from masa_spec.automata.context import BuildContext
from masa_spec.automata.propositions import label_encoder
from masa_spec.automata.rewriting import conjuncts, is_always, is_eventually
from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.diagnostics import Issue, Span
from masa_spec.ir.nodes import Node, Op, labels_in, negation, postorder, temporal_parts
from masa_spec.ir.properties import Bound, Rule, Verdict

_EMPTY_BOUNDS: dict[Any, bool] = {(">=", 0): True, ("<=", 1): True, ("<", 0): False, (">", 1): False}


def constant_verdict(rule: Rule, components: Sequence[SymbolicDFA]) -> Verdict:
    """The verdict that every episode has from position 0 on; `PENDING` if there is none."""
    firsts = [_first_verdicts(part) for part in components]
    if {Verdict.VIOLATED} in firsts:
        verdict = Verdict.VIOLATED
    else:
        verdict = Verdict.SATISFIED if all(first == {Verdict.SATISFIED} for first in firsts) else Verdict.PENDING
    return verdict.opposite() if rule.negated else verdict


def dead_trigger(name: str, span: Span) -> Issue:
    hint = "check it against the assumptions and the labels' definitions"
    return Issue("dead-trigger", span, f"this can never hold, so `{name}` never asks for what follows it", hint)


def empty_bound(name: str, span: Span, bound: Bound | None) -> Iterator[Issue]:
    if bound is not None and bound[1:] in _EMPTY_BOUNDS:
        if _EMPTY_BOUNDS[bound[1:]]:
            yield Issue("always-holds", span, f"every probability meets the bound of `{name}`")
        else:
            yield Issue("never-holds", span, f"no probability meets the bound of `{name}`")


def _first_verdicts(dfa: SymbolicDFA) -> set[Verdict]:
    references, seen = [dfa.roots[dfa.twin(0)]], set()
    for at in references:
        if at >= 0 and at not in seen:
            seen.add(at)
            references += dfa.low[at], dfa.high[at]
    return {dfa.verdicts[~at] for at in references if at < 0}


def cheap_lints(context: BuildContext, components: Sequence[SymbolicDFA]) -> Iterator[Issue]:
    rule, verdict = context.rule, constant_verdict(context.rule, components)
    if verdict is Verdict.SATISFIED:
        yield Issue("always-holds", rule.span, f"no episode can violate `{rule.name}`, so it checks nothing")
    elif verdict is Verdict.VIOLATED:
        yield Issue("never-holds", rule.span, f"every episode violates `{rule.name}`, at position 0")
    else:
        yield from empty_bound(rule.name, rule.span, rule.probability)
    for trigger in rule.triggers:
        if not trigger.formula.temporal and _is_infeasible(context, trigger.formula):
            yield dead_trigger(rule.name, trigger.span)
        if trigger.ungrouped:
            message = "this `always` stops before the `->`, so it is only the condition"
            hint = "write `always (a -> b)`, or `(always a) -> b` if meant"
            yield Issue("ungrouped", trigger.span, message, hint, trigger.ungrouped)
    eventualities = filter(is_eventually, temporal_parts(rule.formula))
    if rule.finite and any(is_always(node.args[1]) for node in eventualities):
        message = f"in a task, `G F` and `F G` look only at the last step of an episode, and `{rule.name}` has one"
        yield Issue("last-step-only", rule.span, message, "for again and again, give the `F` a bound in a safety rule")
    if rule.recovering and (pieces := conjuncts(rule.formula))[1:] and any(map(_owes, pieces)):
        message = f"when one conjunct of `{rule.name}` is violated, all start anew and forget what they still owed"
        yield Issue("restart-drops", rule.span, message, "make each conjunct a `recovering safety` of its own")


def _is_infeasible(context: BuildContext, formula: Node) -> bool:
    names, levels = labels_in(formula), context.levels
    if (formula.op is Op.LABEL and not context.alphabet.constraints) or not levels.keys() >= set(names):
        return False
    try:
        bdd, care = context.new_manager(names)
        return bdd.and_(label_encoder(bdd, levels)(formula), care) == FALSE
    except TooLarge:
        return False


def _owes(conjunct: Node) -> bool:
    """Whether it can be waiting for something, and not just watching each position."""
    body = negation(conjunct).args[1] if is_always(conjunct) else conjunct
    return any(node.op is Op.UNTIL for node in postorder([body]))
