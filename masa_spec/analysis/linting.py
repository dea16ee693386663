"""`lint`: the warnings that compiling gives, and those that take a search. A search that would be long is left out."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice

from masa_spec.analysis.state_graph import GraphTooLarge, StateGraph
from masa_spec.automata.rule_lints import dead_trigger
from masa_spec.diagnostics import Diagnostic, Issue, SpecError
from masa_spec.ir.nodes import TRUE, until
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.rules import RuleProperty
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.util.groups import connected
from masa_spec.util.text import listed

_TRANSITIONS_A_SEARCH, _TRANSITIONS_IN_ALL, _MOST_SUBSETS = 10_000, 30_000, 3000


def lint(spec: SpecLike) -> list[Diagnostic]:
    """Everything that looks like a mistake, in the order of the text."""
    spec = as_spec(spec)
    found = [issue for prop in spec.properties.values() for issue in prop.warnings()]
    found += [issue for rule in spec.rules for issue in _dead_temporal_triggers(rule)]
    flagged = {issue.span for issue in found if issue.code in ("always-holds", "never-holds")}
    # Those that every episode is meant to satisfy, and that have finitely many states.
    unflagged = [prop for prop in spec.properties.values() if prop.span not in flagged]
    comparable = [prop for prop in unflagged if prop.bound is None and prop.count_states() < math.inf]
    searcher, tie = _Searcher(spec), spec.vocabulary.alphabet.tie
    for group in connected(comparable, lambda prop: map(tie, prop.labels)):
        if len(group) > 1:
            found += searcher.lints([prop.name for prop in group])
    found.sort(key=lambda issue: (issue.span.order, issue.span.end))
    return [issue.diagnostic("warning") for issue in found]


def _dead_temporal_triggers(rule: RuleProperty) -> Iterator[Issue]:
    """A trigger is dead if every episode fails the task of reaching it."""
    as_task = {"finite": True, "probability": None, "recovering": False, "negated": False, "has_deadlines": False}
    for trigger in rule.definition.triggers:
        if trigger.formula.temporal and not rule.nested:
            with suppress(SpecError):
                task = rule.variant(None, 20_000, formula=until(TRUE, trigger.formula), **as_task)
                if task.constant_verdict() is Verdict.VIOLATED:
                    yield dead_trigger(rule.name, trigger.span)


class _Searcher:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.transitions_left = spec, _TRANSITIONS_IN_ALL

    def lints(self, names: list[str]) -> list[Issue]:
        """From one graph of all the properties or, if that is too large, one for each pair."""
        whole = self._graph(names) if len(names) <= 12 else None
        graphs = [whole] if whole else self._graphs_of_pairs(names)
        conflicts = [issue for graph in graphs if (issue := self._smallest_conflict(graph))]
        return conflicts or [issue for graph in graphs for issue in self._implications(graph)]

    def _graphs_of_pairs(self, names: list[str]) -> list[StateGraph]:
        spec = self.spec
        pairs = ((a, b) for a, b in combinations(names, 2) if not set(spec[a].labels).isdisjoint(spec[b].labels))
        cheapest = sorted(islice(pairs, 300), key=lambda pair: math.prod(spec[name].count_states() for name in pair))
        return [graph for pair in cheapest if (graph := self._graph(pair))]

    def _graph(self, names: Sequence[str]) -> StateGraph | None:
        allowed = min(_TRANSITIONS_A_SEARCH, self.transitions_left)
        if allowed <= 0 or 2 * max(self.spec[name].count_states() for name in names) > _TRANSITIONS_A_SEARCH:
            return None
        try:
            graph = StateGraph(self.spec, names, most=allowed)
        except GraphTooLarge:
            self.transitions_left -= allowed
            return None
        self.transitions_left -= graph.moves.size
        return graph

    def _smallest_conflict(self, graph: StateGraph) -> Issue | None:
        names = graph.spec.names
        subsets = (subset for size in range(2, len(names)) for subset in combinations(names, size))
        for subset in [*islice(subsets, _MOST_SUBSETS), names]:
            if problem := _conflict(graph, subset):
                return Issue("conflict", self.spec[subset[-1]].span, f"{problem} all of {listed(subset)}")
        return None

    def _implications(self, graph: StateGraph) -> Iterator[Issue]:
        """A budget or a recovering rule still adds its own costs, so it is never redundant."""
        outcomes = set(graph.failed[1:])

        def implied(weak: str, strong: str) -> bool:
            return all(strong in failed for failed in outcomes if weak in failed)

        plain = [rule.name for rule in graph.spec.rules if not rule.recovers]
        for earlier, later in combinations(plain, 2):
            for weak, strong in ((later, earlier), (earlier, later)):
                if implied(weak, strong):
                    how = "is satisfied by the same episodes as" if implied(strong, weak) else "follows from"
                    yield Issue("implied", self.spec[weak].span, f"`{weak}` {how} `{strong}`")
                    break


def _conflict(graph: StateGraph, names: Sequence[str]) -> str:
    good = graph.meeting(frozenset(names).isdisjoint)
    if not good.any():
        return "no episode can satisfy"
    if set(names) <= {rule.name for rule in graph.spec.rules if not rule.is_task}:
        while (good != (lasting := good & graph.before(good))).any():
            good = lasting
        return "" if good.any() else "only an episode that ends early can satisfy"
    return ""
