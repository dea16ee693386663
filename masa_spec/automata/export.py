"""A minimal automaton as Graphviz DOT and as Hanoi Omega-Automata (HOA) text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from masa_spec.automata.bdd import TRUE
from masa_spec.automata.covers import CoverWriter
from masa_spec.automata.minimal_dfa import MinimalDFA
from masa_spec.ir.properties import Rule, Verdict
from masa_spec.syntax.keywords import written
from masa_spec.util.text import printable

_COLOURS = {Verdict.PENDING: "white", Verdict.SATISFIED: "palegreen", Verdict.VIOLATED: "lightpink"}


class Edge(NamedTuple):
    guard: str
    target: int
    costs: bool  # only in a recovering rule


def edges(minimal: MinimalDFA) -> list[list[Edge]]:
    """Each state's edges, with guards as a spec would write them."""
    with minimal.context.within_limits("the drawing of", "draw its conjuncts as separate properties"):
        return list(_edges(minimal, [written(name) for name in minimal.context.order], "true", disjoint=False))


def to_dot(minimal: MinimalDFA) -> str:
    lines = [f"digraph {_dot_string(minimal.context.rule.name)} {{", "  rankdir=LR;"]
    lines += ["  node [shape=circle, style=filled];", "  start [shape=point];", "  start -> 0;"]
    for state, outgoing in enumerate(edges(minimal)):
        shape = ", shape=doublecircle" if minimal.is_accepting(state) else ""
        lines.append(f"  {state} [fillcolor={_COLOURS[minimal.verdict(state)]}{shape}];")
        for guard, target, costs in outgoing:
            style = f"label={_dot_string(guard + ' / cost 1')}, color=red" if costs else f"label={_dot_string(guard)}"
            lines.append(f"  {state} -> {target} [{style}];")
    return "\n".join([*lines, "}", ""])


def to_hoa(minimal: MinimalDFA) -> str:
    context, rule = minimal.context, minimal.context.rule
    labels = sorted(context.labels, key=context.alphabet.bit.__getitem__)
    index = {name: str(i) for i, name in enumerate(labels)}
    lines = [
        "HOA: v1",
        f"name: {_hoa_string(rule.name)}",
        'tool: "masa-spec"',
        f"meaning: {_hoa_string(_meaning(rule))}",
        f"States: {minimal.size}",
        "Start: 0",
        " ".join([f"AP: {len(labels)}", *map(_hoa_string, labels)]),
        "acc-name: co-Buchi\nAcceptance: 1 Fin(0)" if rule.recovering else "acc-name: Buchi\nAcceptance: 1 Inf(0)",
        f"properties: explicit-labels {'trans' if rule.recovering else 'state'}-acc deterministic complete",
        "--BODY--",
    ]
    names = [index.get(name, "") for name in context.order]
    with context.within_limits("the HOA text of", "export its conjuncts as separate properties"):
        for state, outgoing in enumerate(_edges(minimal, names, "t", disjoint=True)):
            name = "" if rule.recovering else f' "{minimal.verdict(state).name}"'
            lines.append(f"State: {state}{name}{_marked(minimal.is_accepting(state))}")
            lines += [f"[{guard}] {target}{_marked(costs)}" for guard, target, costs in outgoing]
    return "\n".join([*lines, "--END--", ""])


def _marked(in_set: bool) -> str:
    return " {0}" if in_set else ""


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


def _edges(minimal: MinimalDFA, names: Sequence[str], true: str, disjoint: bool) -> Iterator[list[Edge]]:
    """Guards may take in infeasible label sets to be shorter. If `disjoint`, each of those is in exactly one."""
    context = minimal.context
    dfa, recovering = minimal.dfa, context.rule.recovering
    bdd, care = context.new_manager(context.labels)
    guards, conditions = CoverWriter(bdd, names, true), dfa.conditions(bdd, range(len(context.order)))
    for member in minimal.members:
        edges, free = [], TRUE
        targets = sorted(conditions[dfa.roots[member]].items(), key=lambda item: minimal.numbers[item[0]])
        for target, condition in targets:
            least, most = bdd.and_(condition, care), bdd.and_(bdd.or_(condition, care ^ 1), free)
            guard, taken = guards.between(free if disjoint and target == targets[-1][0] else least, most)
            free = bdd.and_(free, taken ^ 1) if disjoint else TRUE
            edges.append(Edge(guard, minimal.numbers[target], recovering and dfa.verdicts[target] is Verdict.VIOLATED))
        yield edges


def _hoa_string(text: str) -> str:
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _dot_string(text: str) -> str:
    """Graphviz reads backslash escapes and HTML entities inside quotes."""
    return _hoa_string(text.replace("&", "&amp;").replace(" &amp; ", " & "))
