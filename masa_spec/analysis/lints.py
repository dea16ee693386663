"""`lint`: the cheap lints, and those that take a search. A search that would be long is left out."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice

from masa_spec.analysis.behaviours import Behaviours, TooManyBehaviours
from masa_spec.diagnostics import Diagnostic, Mistake, SpecError
from masa_spec.ir.nodes import TRUE, until
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.lints import cheap_lints, constant_verdict, dead_trigger
from masa_spec.runtime.program import Property
from masa_spec.runtime.rules import RuleProperty
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.util.groups import connected
from masa_spec.wording import listed

_MOVES_A_SEARCH, _MOVES_IN_ALL, _MOST_SUBSETS = 10_000, 30_000, 3000


def lint(spec: SpecLike) -> list[Diagnostic]:
    """Everything that looks like a slip, in the order of the text."""
    spec = as_spec(spec)
    properties = list(spec.program.properties.values())
    found = [mistake for prop in properties for mistake in (*cheap_lints(prop), *_temporal_triggers(prop))]
    flagged = {mistake.span for mistake in found if mistake.code in ("always-holds", "never-holds")}
    comparable = [prop for prop in properties if _is_comparable(prop) and prop.definition.span not in flagged]
    searcher, tie = _Searcher(spec), spec.program.vocabulary.alphabet.tie
    for group in connected(comparable, lambda prop: map(tie, prop.labels)):
        found += searcher.lints([prop.name for prop in group]) if group[1:] else ()
    return spec.program.module.source.warnings(sorted(found, key=lambda mistake: mistake.span))


def _temporal_triggers(prop: Property) -> Iterator[Mistake]:
    if isinstance(prop, RuleProperty) and not prop.nested:
        for trigger in (trigger for trigger in prop.definition.triggers if trigger.formula.temporal):
            task = replace(prop.definition, formula=until(TRUE, trigger.formula), finite=True, probability=None)
            with suppress(SpecError):
                task = replace(task, recovering=False, negated=False)
                if constant_verdict(RuleProperty(task, prop.vocabulary, 20_000)) is Verdict.VIOLATED:
                    yield dead_trigger(prop, trigger.span)


def _is_comparable(prop: Property) -> bool:
    """Whether every episode is meant to satisfy it, and it has finitely many states."""
    if isinstance(prop, BudgetProperty):
        return prop.count_states() < math.inf
    return prop.kind != "pctl"


class _Searcher:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.moves_left = spec, _MOVES_IN_ALL

    def lints(self, names: list[str]) -> list[Mistake]:
        """From one graph of all the properties or, if that is too large, one for each pair."""
        whole = self._graph(names) if len(names) <= 12 else None
        graphs = [whole] if whole else self._graphs_of_pairs(names)
        conflicts = [mistake for graph in graphs for mistake in islice(self._conflicts(graph), 1)]
        return conflicts or [mistake for graph in graphs for mistake in self._implications(graph)]

    def _graphs_of_pairs(self, names: list[str]) -> list[Behaviours]:
        pairs = (
            pair for pair in combinations(names, 2) if set(self.spec[pair[0]].labels) & set(self.spec[pair[1]].labels)
        )
        cheapest = sorted(islice(pairs, 300), key=lambda pair: self._states(pair[0]) * self._states(pair[1]))
        return [graph for pair in cheapest if (graph := self._graph(pair))]

    def _states(self, name: str) -> float:
        """Roughly."""
        if not isinstance(prop := self.spec[name], BudgetProperty):
            return math.prod(map(len, prop.parts))
        return prop.count_states()

    def _graph(self, names: list[str] | tuple[str, ...]) -> Behaviours | None:
        if 2 * max(map(self._states, names)) > _MOVES_A_SEARCH:
            return None
        allowed = min(_MOVES_A_SEARCH, self.moves_left)
        try:
            graph = Behaviours(self.spec, names, most=allowed) if allowed > 0 else None
        except TooManyBehaviours:
            graph = None
        self.moves_left -= graph.moves.size if graph else allowed
        return graph

    def _conflicts(self, graph: Behaviours) -> Iterator[Mistake]:
        """Smallest first."""
        names = graph.spec.names
        subsets = (subset for size in range(2, len(names) + 1) for subset in combinations(names, size))
        for subset in [*islice(subsets, _MOST_SUBSETS), names] if self._conflict(graph, names) or names[2:] else ():
            if problem := self._conflict(graph, subset):
                yield Mistake("conflict", self.spec[subset[-1]].definition.span, f"{problem} all of {listed(subset)}")

    def _conflict(self, graph: Behaviours, names: tuple[str, ...]) -> str:
        good = graph.meeting(frozenset(names).isdisjoint)
        if not good.any():
            return "no episode can satisfy"
        if set(names) <= {rule.name for rule in graph.spec.program.shown_rules if not rule.definition.finite}:
            while (good != (lasting := good & graph.before(good))).any():
                good = lasting
            return "" if good.any() else "only an episode that ends early can satisfy"
        return ""

    def _implications(self, graph: Behaviours) -> Iterator[Mistake]:
        """A budget or a recovering rule still adds its own costs, so it is never redundant."""
        outcomes = set(graph.failed[1:])

        def implied(weak: str, strong: str) -> bool:
            return all(strong in failed for failed in outcomes if weak in failed)

        plain = [rule.name for rule in graph.spec.program.shown_rules if not rule.definition.recovering]
        for earlier, later in combinations(plain, 2):
            for weak, strong in ((later, earlier), (earlier, later)):
                if implied(weak, strong):
                    how = "is satisfied by the same episodes as" if implied(strong, weak) else "follows from"
                    yield Mistake("implied", self.spec[weak].definition.span, f"`{weak}` {how} `{strong}`")
                    break
