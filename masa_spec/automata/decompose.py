"""Splits a rule into conjuncts, and keeps their automata apart wherever that gives the same verdicts.

The rule is satisfied when all of these *components* are, so only `VIOLATED` is in doubt: each may be able to go on
while no continuation suits them all. That cannot happen among components that share no labels, nor among those that
can be finished one after another without harm to the rest, if one label set, read for ever, then satisfies that rest.
"""

from collections.abc import Sequence

from masa_spec.automata import verdicts
from masa_spec.automata.bdd import FALSE, Bdd, TooLarge
from masa_spec.automata.construction import Construction
from masa_spec.automata.context import BuildContext
from masa_spec.automata.growth import bounds_of
from masa_spec.automata.product import Product, count_states, smallest
from masa_spec.automata.rewriting import conjuncts, is_always, looking_back, sharing_registers
from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.ir.missing import is_hidden, visible_name
from masa_spec.ir.nodes import Node, always, conjunction, labels_in, negation
from masa_spec.ir.properties import Verdict
from masa_spec.util.groups import connected


def exact_components(context: BuildContext, built: dict[Node, SymbolicDFA | None]) -> list[SymbolicDFA]:
    """`built` gets each conjunct's automaton, or None if that is too large."""
    rule, groups = context.rule, related(conjuncts(context.rule.formula), context)
    order = sorted(range(len(groups)), key=lambda i: difficulty(*groups[i]), reverse=True) if groups[1:] else [0]
    by_group = {i: _dfas(groups[i], context, built) for i in order}
    components = [dfa for i in range(len(groups)) for dfa in by_group[i]]
    # A task's components also share the episode's length.
    if rule.finite and components[1:] and not all(map(verdicts.accepts_at_every_long_length, components)):
        components = [Product(components, context, difficulty(rule.formula)[1]).dfa]
    return [judged(within_limit(component, context), context) for component in components]


def judged(dfa: SymbolicDFA, context: BuildContext) -> SymbolicDFA:
    if context.rule.probability is None:
        return dfa
    return verdicts.judged_by_repetition(dfa, context.new_manager([])[0], _hidden(context))


def _hidden(context: BuildContext) -> list[tuple[int, int]]:
    """The level of each hidden label, and of the label that it is about."""
    return [(context.levels[name], context.levels[visible_name(name)]) for name in context.atoms if is_hidden(name)]


def difficulty(*formulas: Node) -> tuple[int, int]:
    """The longest delay, then the longest bound. Built in this order, what is past the limit is refused soonest."""
    return bounds_of(*formulas)[:2]


def related(formulas: list[Node], context: BuildContext) -> list[list[Node]]:
    """Groups that share no labels. Invariants are joined, as any number of them take two states together."""
    if len(formulas) == 1:
        return [formulas]
    groups: list[list[Node]] = []
    lone_invariants: list[Node] = []
    for group in connected(formulas, lambda formula: map(context.alphabet.tie, labels_in(formula))):
        invariants = [formula for formula in group if _is_invariant(formula)]
        if others := [formula for formula in group if not _is_invariant(formula)]:
            groups.append(joined(invariants) + others)
        else:
            lone_invariants += invariants
    return [*groups, joined(lone_invariants)] if lone_invariants else groups


def _is_invariant(formula: Node) -> bool:
    return is_always(formula) and not formula.args[0].args[1].temporal


def joined(invariants: list[Node]) -> list[Node]:
    return [always(conjunction(negation(formula.args[0].args[1]) for formula in invariants))] if invariants else []


def _dfas(formulas: list[Node], context: BuildContext, built: dict[Node, SymbolicDFA | None]) -> list[SymbolicDFA]:
    dfas = []
    for formula in formulas:
        built[formula] = None
        built[formula] = dfa = conjunct_dfa(prepared(formula, context), context, context.explored)
        dfas.append(dfa)
    if dfas[1:] and not _can_all_be_satisfied(dfas, context, labels_in(*formulas)):
        return [Product(dfas, context, difficulty(*formulas)[1]).dfa]
    return dfas


def prepared(formula: Node, context: BuildContext) -> Node:
    return sharing_registers(formula if context.rule.recovering else looking_back(formula))


def conjunct_dfa(formula: Node, context: BuildContext, limit: int) -> SymbolicDFA:
    labels = context.atoms if formula is context.rule.formula else labels_in(formula)
    bdd, care = context.new_manager(labels, context.work * limit // context.explored)
    early = [
        context.alphabet.feasible(labels, bdd, context.levels, at) for at in range(context.alphabet.warm_up(labels))
    ]
    forecast = context.forecast(bdd, bounds_of(formula))
    return Construction(formula, bdd, context.levels, care, early).dfa(context.rule, limit, forecast)


def _can_all_be_satisfied(dfas: Sequence[SymbolicDFA], context: BuildContext, labels: Sequence[str]) -> bool:
    """From any states of which none is violated."""
    bdd, care = context.new_manager(labels)
    try:
        while not _one_label_set_suits_all(dfas, bdd, care, context.rule.finite):
            harmless = bdd.conjoin([care, *(verdicts.harmless(dfa, bdd) for dfa in dfas)])
            rest = [dfa for dfa in dfas if not verdicts.can_be_finished(dfa, bdd, harmless)]
            if len(rest) == len(dfas):
                return False
            dfas = rest
    except TooLarge:
        return False
    return True


def _one_label_set_suits_all(dfas: Sequence[SymbolicDFA], bdd: Bdd, care: int, finite: bool) -> bool:
    for dfa in dfas:
        suits = verdicts.repeating_stays_satisfied(dfa, bdd)
        if finite:
            suits = verdicts.repeating_into(dfa, bdd, suits)
        needed = {f for f, verdict in zip(suits, dfa.verdicts, strict=True) if verdict is not Verdict.VIOLATED}
        care = bdd.and_(care, bdd.conjoin(list(needed)))
        if care == FALSE:
            return False
    return True


def within_limit(dfa: SymbolicDFA, context: BuildContext) -> SymbolicDFA:
    """Verdicts need no minimal automaton, so one is made here only to count its states."""
    if len(dfa) > context.max_states:
        dfa, _ = smallest(dfa, context.rule.finite)
    if len(dfa) > context.max_states and count_states(dfa, context.rule.finite) > context.max_states:
        raise TooLarge
    return dfa
