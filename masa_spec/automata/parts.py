"""Splits a rule into conjuncts, and keeps their automata apart wherever that gives the same verdicts.

The rule is satisfied when all parts are, so only `VIOLATED` is in doubt: each part may be able to go on while no
continuation suits them all. That cannot happen among parts that share no labels, nor among parts that one label set,
read for ever, satisfies from every state that is not yet violated.
"""

from collections.abc import Sequence

from masa_spec.automata.bdd import FALSE, TooLarge
from masa_spec.automata.construction import Construction
from masa_spec.automata.machine import Machine
from masa_spec.automata.product import Product, smallest
from masa_spec.automata.rewriting import conjuncts, looking_back, sharing_registers
from masa_spec.automata.verdicts import (
    accepts_at_every_long_length,
    judged_by_repetition,
    repeating_into,
    repeating_stays_satisfied,
)
from masa_spec.automata.workshop import Workshop
from masa_spec.ir.nodes import TRUE, Node, Op, always, conjunction, labels_in, negation, postorder
from masa_spec.ir.properties import Verdict
from masa_spec.util.groups import connected


def build_parts(workshop: Workshop) -> list[Machine]:
    rule = workshop.rule
    with workshop.within_limits("the automaton of", "use smaller bounds or shorter exact delays, split it up"):
        groups = _related(conjuncts(rule.formula), workshop)
        order = sorted(range(len(groups)), key=lambda i: difficulty(*groups[i]), reverse=True) if groups[1:] else [0]
        built = {i: _machines(groups[i], workshop) for i in order}
        parts = [machine for i in range(len(groups)) for machine in built[i]]
        # A task's parts also share the episode's length.
        if rule.finite and parts[1:] and not all(map(accepts_at_every_long_length, parts)):
            parts = [Product(parts, workshop).machine]
        parts = [_within_limit(part, workshop) for part in parts]
        if rule.probability is not None:
            parts = [judged_by_repetition(part, workshop.bench([])[0], 2 * len(part)) for part in parts]
    return parts


def difficulty(*formulas: Node) -> tuple[int, int]:
    """The longest delay, then the longest bound. Built in this order, what is past the limit is refused soonest."""
    nodes = postorder(formulas, lambda node: node.args if node.temporal else ())
    bounds = [(0, 0), *(node.value for node in nodes if node.op in (Op.UNTIL, Op.SINCE))]
    return max(low for low, _ in bounds), max(high or 0 for _, high in bounds)


def _related(formulas: list[Node], workshop: Workshop) -> list[list[Node]]:
    """Groups that share no labels. Invariants are joined, as any number of them take two states together."""
    if len(formulas) == 1:
        return [formulas]
    groups: list[list[Node]] = []
    lone_invariants: list[Node] = []
    for group in connected(formulas, lambda formula: map(workshop.alphabet.tie, labels_in(formula))):
        invariants = [formula for formula in group if _is_invariant(formula)]
        if others := [formula for formula in group if not _is_invariant(formula)]:
            groups.append(_joined(invariants) + others)
        else:
            lone_invariants += invariants
    return [*groups, _joined(lone_invariants)] if lone_invariants else groups


def _is_invariant(formula: Node) -> bool:
    inner = formula.args[0] if formula.op is Op.NOT else TRUE
    return inner.op is Op.UNTIL and inner.value == (0, None) and inner.args[0] is TRUE and not inner.args[1].temporal


def _joined(invariants: list[Node]) -> list[Node]:
    return [always(conjunction(negation(formula.args[0].args[1]) for formula in invariants))] if invariants else []


def _machines(formulas: list[Node], workshop: Workshop) -> list[Machine]:
    machines = [_machine(formula, workshop) for formula in formulas]
    if machines[1:] and not _one_label_set_suits_all(machines, workshop, labels_in(*formulas)):
        return [Product(machines, workshop).machine]
    return machines


def _machine(formula: Node, workshop: Workshop) -> Machine:
    rule = workshop.rule
    bdd, care = workshop.bench(workshop.labels if formula is rule.formula else labels_in(formula))
    formula = sharing_registers(formula if rule.recovering else looking_back(formula))
    return Construction(formula, bdd, workshop.levels, care).machine(rule.finite, rule.recovering, workshop.explored)


def _one_label_set_suits_all(machines: Sequence[Machine], workshop: Workshop, labels: Sequence[str]) -> bool:
    bdd, care = workshop.bench(labels)
    try:
        for machine in machines:
            suits = repeating_stays_satisfied(machine, bdd)
            if workshop.rule.finite:
                suits = repeating_into(machine, bdd, suits)
            needed = {f for f, verdict in zip(suits, machine.verdicts, strict=True) if verdict is not Verdict.VIOLATED}
            care = bdd.both(care, bdd.all(list(needed)))
            if care == FALSE:
                return False
    except TooLarge:
        return False
    return True


def _within_limit(machine: Machine, workshop: Workshop) -> Machine:
    """Verdicts need no minimal automaton, so one is made here only to count its states."""
    if len(machine) > workshop.max_states:
        machine, _ = smallest(machine, workshop.rule.finite)
    if len(machine) > workshop.max_states:
        raise TooLarge
    return machine
