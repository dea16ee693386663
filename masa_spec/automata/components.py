"""Chooses how a rule runs: on its exact automata or, where those would be too large, conjunct by conjunct on gates."""

from contextlib import suppress

from masa_spec.automata.bdd import TooLarge
from masa_spec.automata.buffers import buffered
from masa_spec.automata.context import BuildContext
from masa_spec.automata.counters import without_past
from masa_spec.automata.decompose import (
    conjunct_dfa,
    difficulty,
    exact_components,
    joined,
    judged,
    prepared,
    related,
    within_limit,
)
from masa_spec.automata.rewriting import conjuncts, is_always
from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.ir.nodes import Node, Op, conjunction, temporal_parts

_SMALL = 2000  # states
_ADVICE = "give each `F`, `G` and `U` beneath a long bound a bound of its own, or split the rule up"
_PCTL_ADVICE = "a `pctl` path with a past operator needs its automaton: use smaller bounds, or a safety rule"


def build_components(context: BuildContext) -> list[SymbolicDFA]:
    rule = context.rule
    is_stuck = rule.probability is not None and _has_past(rule.formula)
    with context.within_limits("the automaton of", _PCTL_ADVICE if is_stuck else _ADVICE):
        built: dict[Node, SymbolicDFA | None] = {}
        with suppress(TooLarge):
            return exact_components(context, built)
        with suppress(TooLarge):
            context.has_automaton = False
            return _apart(context, built)
        context.start(patient=True)  # gates cannot run it, so a forecast must not be what refuses it
        return exact_components(context, {})


def _apart(context: BuildContext, built: dict[Node, SymbolicDFA | None]) -> list[SymbolicDFA]:
    """Every conjunct on its own, and on gates if it is large. If two contradict each other, that shows later."""
    formulas = [formula for group in related(conjuncts(context.rule.formula), context) for formula in group]
    dfas = [
        built[formula] if formula in built else _if_small(prepared(formula, context), context) for formula in formulas
    ]
    dfas = [dfa if dfa is not None and len(dfa) <= context.max_states else None for dfa in dfas]
    if context.rule.recovering and None in dfas:  # a buffer sees only its own violations, and must start anew at any
        others = [formula for formula in formulas if not is_always(formula)]
        return [_on_gates(conjunction([*joined(list(filter(is_always, formulas))), *others]), context)]
    pairs = zip(formulas, dfas, strict=True)
    return [_on_gates(formula, context) if dfa is None else judged(dfa, context) for formula, dfa in pairs]


def _on_gates(formula: Node, context: BuildContext) -> SymbolicDFA:
    if context.rule.probability is not None:
        if _has_past(formula):  # its value would go on changing while the last labels repeat
            raise TooLarge
    elif _has_past(rewritten := prepared(formula, context)):
        formula = without_past(rewritten, context)
        if (dfa := _if_small(formula, context)) is not None:
            return dfa
    return buffered(formula, context)


def _has_past(formula: Node) -> bool:
    return any(node.op is Op.SINCE for node in temporal_parts(formula))


def _if_small(formula: Node, context: BuildContext) -> SymbolicDFA | None:
    """None unless its states are few, or about as many as its longest bound."""
    limit = _SMALL + 2 * difficulty(formula)[1]
    with suppress(TooLarge):
        return within_limit(conjunct_dfa(formula, context, min(limit, context.explored)), context)
    return None
