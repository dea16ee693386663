"""Signs that a property does not say what its author meant. These are the cheap ones, which compiling reports."""

import math
from collections.abc import Iterator
from typing import Any

from masa_spec.automata.bdd import FALSE, TooLarge
from masa_spec.automata.machine import Machine
from masa_spec.automata.propositions import encoder
from masa_spec.automata.rewriting import conjuncts
from masa_spec.diagnostics import Mistake, Span
from masa_spec.ir.nodes import TRUE, Node, Op, labels_in, negation, postorder
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Property
from masa_spec.runtime.rules import RuleProperty

_EMPTY_BOUNDS: dict[Any, bool] = {(">=", 0): True, ("<=", 1): True, ("<", 0): False, (">", 1): False}


def cheap_lints(prop: Property) -> Iterator[Mistake]:
    if isinstance(prop, BudgetProperty):
        yield from _budget_lints(prop)
        return
    yield from prop.definition.warnings
    if not prop.nested:
        yield from _rule_lints(prop)


def constant_verdict(rule: RuleProperty) -> Verdict:
    """The verdict that every episode has from position 0 on; `PENDING` if there is none."""
    firsts = [_first_verdicts(part) for part in rule.parts]
    if {Verdict.VIOLATED} in firsts:
        verdict = Verdict.VIOLATED
    else:
        verdict = Verdict.SATISFIED if all(first == {Verdict.SATISFIED} for first in firsts) else Verdict.PENDING
    return verdict.opposite() if rule.definition.negated else verdict


def dead_trigger(prop: RuleProperty, span: Span) -> Mistake:
    hint = "check it against the assumptions and the labels' definitions"
    return Mistake("dead-trigger", span, f"this can never hold, so `{prop.name}` never asks for what follows it", hint)


def _first_verdicts(machine: Machine) -> set[Verdict]:
    references, seen = [machine.roots[0]], set()
    for at in references:
        if at >= 0 and at not in seen:
            seen.add(at)
            references += machine.low[at], machine.high[at]
    return {machine.verdicts[~at] for at in references if at < 0}


def _rule_lints(prop: RuleProperty) -> Iterator[Mistake]:
    rule, verdict = prop.definition, constant_verdict(prop)
    if verdict is Verdict.SATISFIED:
        yield Mistake("always-holds", rule.span, f"no episode can violate `{rule.name}`, so it checks nothing")
    elif verdict is Verdict.VIOLATED:
        yield Mistake("never-holds", rule.span, f"every episode violates `{rule.name}`, at position 0")
    elif rule.probability is not None and (limit := rule.probability[1:]) in _EMPTY_BOUNDS:
        if _EMPTY_BOUNDS[limit]:
            yield Mistake("always-holds", rule.span, f"every probability meets the bound of `{rule.name}`")
        else:
            yield Mistake("never-holds", rule.span, f"no probability meets the bound of `{rule.name}`")
    for trigger in rule.triggers:
        if not trigger.formula.temporal and _is_infeasible(prop, trigger.formula):
            yield dead_trigger(prop, trigger.span)
        if trigger.ungrouped:
            message = "this `always` stops before the `->`, so it is only the condition"
            yield Mistake("ungrouped", trigger.span, message, "write `always (a -> b)`, or `(always a) -> b` if meant")
    nodes = postorder([rule.formula], lambda node: node.args if node.temporal else ()) if rule.finite else []
    if any(_is_eventually(node) and _is_eventually(negation(node.args[1])) for node in nodes):
        message = f"in a task, `G F` and `F G` look only at the last step of an episode, and `{rule.name}` has one"
        yield Mistake(
            "last-step-only", rule.span, message, "for again and again, give the `F` a bound in a safety rule"
        )
    if rule.recovering and (pieces := conjuncts(rule.formula))[1:] and any(map(_owes, pieces)):
        message = f"when one conjunct of `{rule.name}` is violated, all start anew and forget what they still owed"
        yield Mistake("restart-drops", rule.span, message, "make each conjunct a `recovering safety` of its own")


def _is_infeasible(prop: RuleProperty, formula: Node) -> bool:
    names, levels = labels_in(formula), prop.workshop.levels
    if (formula.op is Op.LABEL and not prop.vocabulary.alphabet.constraints) or not levels.keys() >= set(names):
        return False
    try:
        bdd, care = prop.workshop.bench(names)
        encode = encoder(bdd, lambda node: bdd.variable(levels[node.value]) if node.op is Op.LABEL else None)
        return bdd.both(encode(formula), care) == FALSE
    except TooLarge:
        return False


def _is_eventually(node: Node) -> bool:
    return node.op is Op.UNTIL and node.args[0] is TRUE and node.value == (0, None)


def _owes(conjunct: Node) -> bool:
    """Whether it can be waiting for something, and not just watching each position."""
    body = negation(conjunct).args[1] if _is_eventually(negation(conjunct)) else conjunct
    return any(node.op is Op.UNTIL for node in postorder([body]))


def _budget_lints(prop: BudgetProperty) -> Iterator[Mistake]:
    budget = prop.definition
    if not prop.refunds and (budget.limit < 0 or (budget.limit == 0 and budget.strict)):
        yield Mistake("never-holds", budget.span, f"no episode can keep to `{budget.name}`: its cost is never negative")
        return
    if not prop.exact or (most := prop.greatest_cost()) is None:
        return
    _, most = prop.aggregate.value_range(most, most, math.inf)
    if most < budget.limit or (most == budget.limit and not budget.strict):
        message = f"no episode can exceed `{budget.name}`: its value is at most {float(most):g}"
        yield Mistake("always-holds", budget.span, message, "lower the limit")
