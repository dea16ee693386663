"""The spec's labels, and which sets of them are feasible at each position."""

import sys
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import reduce

from masa_spec.automata.bdd import FALSE, Bdd
from masa_spec.automata.feasible_sets import FeasibleSets, Outcomes
from masa_spec.diagnostics import Issue
from masa_spec.ir import nodes
from masa_spec.ir.missing import Missing, Ternary, connect, hidden_label, is_hidden, visible_name
from masa_spec.ir.nodes import CONNECTIVES, Node, Op, connected_by, postorder, substituted
from masa_spec.ir.predicates import STEPPED
from masa_spec.ir.properties import Module
from masa_spec.util.threads import cached_property


class _Bits(dict[str, int]):
    """Each label's bit in a letter, made on first use: all of them would take quadratic memory."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.column = {name: i for i, name in enumerate(labels)}

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, 1 << self.column[name])


class Alphabet:
    """Raises `Issue` if no label set is feasible. Only read once made, so threads can share it.

    The hidden labels come after the others. They hold only at *early* positions, where a reading may be missing, and
    there more sets are feasible than the `steady` ones. A `position` of None is any that is not early.
    """

    def __init__(self, module: Module) -> None:
        self._module, self.labels, self.missing = module, module.labels + module.hidden, module.missing
        self.bit = _Bits(self.labels)
        self.column = self.bit.column
        self._outcomes: Outcomes = {}
        self.steady = FeasibleSets(module, self._outcomes)
        self.constraints = self.steady.groups

    def holds(self, diagram: int, letter: int) -> bool:
        """Whether one of the `steady` diagrams holds for `letter`, a sum of `bit`s."""
        return self.steady.holds(diagram, letter, self.bit)

    def is_feasible_early(self, letter: int, position: int) -> bool:
        if not self.missing:
            return False
        cases = self._at_reset if position == 0 else self._after_reset
        return any(all(case.holds(group.diagram, letter, self.bit) for group in case.groups) for case in cases)

    def completed(self, labels: frozenset[str], free: Set[str]) -> frozenset[str]:
        """`labels` and some `free` ones, so that the set is feasible, if any make it so."""
        for group in self.steady.groups_of(free):
            bdd, levels = Bdd(sys.maxsize), {name: level for level, name in enumerate(group.labels)}
            given = [bdd.variable(level) ^ (name not in labels) for name, level in levels.items() if name not in free]
            if (options := bdd.conjoin([self.feasible(group.labels, bdd, levels), *given])) != FALSE:
                labels = labels.union(group.labels[level] for level in bdd.example(options))
        return labels

    def warm_up(self, names: Sequence[str]) -> int:
        """At how many first positions any of these labels may be missing."""
        return max([self.missing.get(visible_name(name), 0) for name in names], default=0) if self.missing else 0

    def tie(self, name: str) -> str:
        """A key that is the same for all the labels that feasibility links with this one."""
        group = self.steady.group_of.get(name := visible_name(name))
        return name if group is None else group.labels[0]

    def order(self, used: Sequence[str]) -> tuple[str, ...]:
        """A variable order: `used` as it is, and each linked label behind the used one that precedes it here."""
        followers: dict[str, list[str]] = {self._leader(name): [] for name in used}
        for name in used if self.missing else ():
            if name not in followers:
                followers[self._leader(name)].append(name)
        for group in self.steady.groups_of(followers):
            leader = next(name for name in group.labels if name in followers)
            for name in group.labels:
                if name in followers:
                    leader = name
                else:
                    followers[leader].append(name)
        return tuple(name for leader, others in followers.items() for name in (leader, *others))

    def _leader(self, name: str) -> str:
        """A hidden label follows the label that it is about. One about a signal stands alone."""
        return visible_name(name) if self.missing and visible_name(name) in self.column else name

    def feasible(
        self, names: Sequence[str], target: Bdd, levels: Mapping[str, int], position: int | None = None
    ) -> int:
        """A diagram in `target` of the values of `names` that some feasible label set has."""
        feasible = self.steady.projected(names, target, levels)
        if not self.missing:
            return feasible
        absent = {name: target.variable(levels[name]) ^ 1 for name in names if is_hidden(name)}
        feasible = target.conjoin([feasible, *absent.values()])
        if position is None:
            return feasible
        cases = [case.projected(names, target, levels) for case in (self._after_reset if position else self._at_reset)]
        over = [f for name, f in absent.items() if self.missing[visible_name(name)] <= position]
        return target.conjoin([reduce(target.or_, cases, feasible), *over])

    def feasible_early(self, names: Sequence[str], target: Bdd, levels: Mapping[str, int]) -> int:
        """At any position."""
        cases = [self.feasible(names, target, levels, position) for position in range(min(self.warm_up(names), 2))]
        return reduce(target.or_, cases, self.feasible(names, target, levels))

    @cached_property
    def _at_reset(self) -> list[FeasibleSets]:
        """What readings give, and then what `labels_of` gives, if that can be a set that is not steady."""
        module, missing = self._module, self._missing
        plain = {
            name: _with_flags(_comparisons(formula, missing.in_label_set), stepped=False)
            for name, formula in module.definitions.items()
        }
        cases = [self._with_hidden_labels(stepped=False)]
        if plain != module.definitions:
            cases.append(replace(module, definitions=plain | dict.fromkeys(module.hidden, nodes.FALSE)))
        return self._possible(cases)

    @cached_property
    def _after_reset(self) -> list[FeasibleSets]:
        return self._possible([self._with_hidden_labels(stepped=True)])

    @cached_property
    def _missing(self) -> Missing:
        return Missing({name: depth for name, depth in self.missing.items() if name in self._module.definitions})

    def _with_hidden_labels(self, stepped: bool) -> Module:
        module, missing, definitions = self._module, self._missing, {}
        for name, formula in module.definitions.items():
            definitions[name] = _with_flags(missing.truth(formula).surely, stepped)
            if name in self.missing:
                definitions[hidden_label(name)] = _with_flags(missing.truth(formula).undecided, stepped)
        assumptions = tuple(a._replace(formula=missing.truth(a.formula).possibly) for a in module.assumptions)
        return replace(module, definitions=definitions, assumptions=assumptions)

    def _possible(self, cases: list[Module]) -> list[FeasibleSets]:
        spans, found = self._module.spans, []
        for case in cases:
            try:
                named = replace(case, spans=spans | {hidden_label(name): spans[name] for name in self.missing})
                found.append(FeasibleSets(named, self._outcomes))
            except Issue as issue:
                if issue.code != "contradiction":  # which only rules this case out
                    raise issue.as_error() from None
        return found


def _comparisons(formula: Node, rewrite: Callable[[Node], Node]) -> Node:
    return substituted(formula, lambda node: rewrite(node) if node.op is Op.COMPARE else None)


def _with_flags(formula: Node, stepped: bool) -> Node:
    """Simplified by what is known to be there or not: at position 0, or if `stepped`, after it."""
    done: dict[Node, Node] = {}
    for node in postorder([formula], connected_by):
        if node.op is Op.PRESENT and stepped:
            done[node] = nodes.TRUE
        elif not stepped and (node is STEPPED or node.op is Op.WAS):
            done[node] = nodes.FALSE
        elif node.op in CONNECTIVES:
            done[node] = connect(node, [Ternary(done[arg], done[arg]) for arg in node.args]).surely
        else:
            done[node] = node
    return done[formula]
