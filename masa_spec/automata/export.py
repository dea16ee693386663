"""A minimal automaton as Graphviz DOT and as Hanoi Omega-Automata (HOA) text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from masa_spec.automata.bdd import TRUE
from masa_spec.automata.canonical import Canonical
from masa_spec.automata.guards import Guards
from masa_spec.automata.workshop import Workshop
from masa_spec.ir.properties import Rule, Verdict
from masa_spec.syntax.words import written
from masa_spec.wording import printable

_COLOURS = {Verdict.PENDING: "white", Verdict.SATISFIED: "palegreen", Verdict.VIOLATED: "lightpink"}


class Edge(NamedTuple):
    guard: str
    target: int
    costs: bool  # only in a recovering rule


def to_dot(canonical: Canonical, workshop: Workshop) -> str:
    lines = [
        f"digraph {_dot_string(workshop.rule.name)} {{",
        "  rankdir=LR;",
        "  node [shape=circle, style=filled];",
        "  start [shape=point];",
        "  start -> 0;",
    ]
    names = [written(name) for name in workshop.order]
    for state, edges in enumerate(edges_of(canonical, workshop, names, "true", disjoint=False)):
        shape = ", shape=doublecircle" if is_accepting(canonical, workshop.rule, state) else ""
        lines.append(f"  {state} [fillcolor={_COLOURS[canonical.verdict(state)]}{shape}];")
        for guard, target, costs in edges:
            style = ", color=red" * costs
            lines.append(f"  {state} -> {target} [label={_dot_string(guard + ' / cost 1' * costs)}{style}];")
    return "\n".join([*lines, "}", ""])


def to_hoa(canonical: Canonical, workshop: Workshop) -> str:
    rule, labels = workshop.rule, sorted(workshop.labels, key=workshop.alphabet.bit.__getitem__)
    index = {name: str(i) for i, name in enumerate(labels)}
    lines = [
        "HOA: v1",
        f"name: {_hoa_string(rule.name)}",
        'tool: "masa-spec"',
        f"meaning: {_hoa_string(_meaning(rule))}",
        f"States: {canonical.size}",
        "Start: 0",
        " ".join([f"AP: {len(labels)}", *map(_hoa_string, labels)]),
        "acc-name: co-Buchi\nAcceptance: 1 Fin(0)" if rule.recovering else "acc-name: Buchi\nAcceptance: 1 Inf(0)",
        f"properties: explicit-labels {'trans' if rule.recovering else 'state'}-acc deterministic complete",
        "--BODY--",
    ]
    names = [index.get(name, "") for name in workshop.order]
    for state, edges in enumerate(edges_of(canonical, workshop, names, "t", disjoint=True)):
        name = "" if rule.recovering else f' "{canonical.verdict(state).name}"'
        lines.append(f"State: {state}{name}{' {0}' * is_accepting(canonical, rule, state)}")
        lines += [f"[{guard}] {target}{' {0}' * costs}" for guard, target, costs in edges]
    return "\n".join([*lines, "--END--", ""])


def _meaning(rule: Rule) -> str:
    if rule.recovering:
        meaning = "Each transition in set 0 is a violation, and costs 1."
    elif rule.finite:
        meaning = "Read finite words: an episode satisfies the task if it ends in a state of set 0."
    elif rule.negated:
        meaning = "Set 0 holds the satisfied states: an infinite word is accepted if it reaches one."
    else:
        meaning = "Set 0 holds the states that are not violated: an infinite word is accepted if it stays in them."
    return meaning + " Where an infeasible label set leads has no meaning."


def is_accepting(canonical: Canonical, rule: Rule, state: int) -> bool:
    if rule.finite:
        return canonical.machine.satisfied[canonical.members[state]]
    verdict = canonical.verdict(state)
    return not rule.recovering and (verdict is Verdict.SATISFIED if rule.negated else verdict is not Verdict.VIOLATED)


def edges_of(
    canonical: Canonical, workshop: Workshop, names: Sequence[str], true: str, disjoint: bool
) -> Iterator[list[Edge]]:
    """Guards may take in infeasible label sets to be shorter. If `disjoint`, each of those is in exactly one."""
    machine, recovering = canonical.machine, workshop.rule.recovering
    bdd, care = workshop.bench(workshop.labels)
    guards, conditions = Guards(bdd, names, true), machine.conditions(bdd, range(len(workshop.order)))
    for member in canonical.members:
        edges, free = [], TRUE
        targets = sorted(conditions[machine.roots[member]].items(), key=lambda item: canonical.numbers[item[0]])
        for target, condition in targets:
            least, most = bdd.both(condition, care), bdd.both(bdd.either(condition, care ^ 1), free)
            guard, taken = guards.between(free if disjoint and target == targets[-1][0] else least, most)
            free = bdd.both(free, taken ^ 1) if disjoint else TRUE
            edges.append(
                Edge(guard, canonical.numbers[target], recovering and machine.verdicts[target] is Verdict.VIOLATED)
            )
        yield edges


def _hoa_string(text: str) -> str:
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _dot_string(text: str) -> str:
    """Graphviz reads backslash escapes and HTML entities inside quotes."""
    return _hoa_string(text.replace("&", "&amp;").replace(" &amp; ", " & "))
