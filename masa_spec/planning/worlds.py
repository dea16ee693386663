"""Draws the hidden facts, one independent group at a time.

A group's decision diagram counts its worlds without listing them, which makes the draw exactly uniform. The solver
draws for a group whose diagram is too large, and finds the constraints that contradict each other.
"""

import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from unified_planning.model import FNode

from masa_spec.automata.bdd import FALSE, TRUE, Bdd, TooLarge
from masa_spec.automata.propositions import label_encoder
from masa_spec.ir.nodes import label, labels_in
from masa_spec.planning.constraints import InitialConstraint
from masa_spec.planning.diagrams import copied
from masa_spec.planning.errors import ProblemError
from masa_spec.planning.grounding import GroundProblem
from masa_spec.util.groups import connected
from masa_spec.util.text import shorten

MAX_WORK = 400_000  # for one try at one group: about half a second
_WORK_PER_MENTION = 100  # on top, so that a group that is large but simple stays exact
_SHOWN_CONSTRAINTS = 20


class Group(NamedTuple):
    """`diagram` is None if it is too large."""

    levels: range
    diagram: int | None
    constraints: list[InitialConstraint]


class Worlds:
    """The initial states that the constraints allow. `facts[level]` is the hidden fact at a level of `bdd`."""

    def __init__(self, problem: GroundProblem, constraints: Iterable[InitialConstraint]) -> None:
        self._problem, self._by_name = problem, {str(fact): fact for fact in problem.hidden}
        self.bdd = Bdd(sys.maxsize)
        self.facts: list[FNode] = []
        self.groups: list[Group] = []
        self._counts = {FALSE: 0, TRUE: 1}
        for linked in connected(list(constraints), lambda constraint: labels_in(constraint.formula)):
            self._add_group(linked)
        # A fact is missing from the formulas if they hold whatever it is.
        for fact in sorted(problem.hidden.keys() - set(self.facts), key=str):
            self.groups.append(Group(range(len(self.facts), len(self.facts) + 1), TRUE, []))
            self.facts.append(fact)
        self.names = [str(fact) for fact in self.facts]
        self.bdd.forget()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Worlds":
        return self

    def draw(self, rng: random.Random) -> list[bool]:
        """A value for each level."""
        values: list[bool] = []
        for group in self.groups:
            values += self._solved(group, rng) if group.diagram is None else self._uniform(group, group.diagram, rng)
        return values

    def _add_group(self, constraints: list[InitialConstraint]) -> None:
        mentions = [name for constraint in constraints for name in labels_in(constraint.formula)]
        as_written = [self._by_name[name] for name in dict.fromkeys(mentions)]
        # Facts about one object, such as a cell, tend to interact, and a diagram is small if those lie together.
        by_object = sorted(as_written, key=lambda fact: self._problem.places(fact.fluent().signature, fact.args))
        levels, diagram = range(len(self.facts), len(self.facts) + len(as_written)), None
        for order in dict.fromkeys([tuple(by_object), tuple(as_written)]):
            with suppress(TooLarge):
                level_of = dict(zip(map(str, order), levels, strict=True))
                diagram = self._diagram(constraints, level_of, MAX_WORK + _WORK_PER_MENTION * len(mentions))
                break
        if diagram is None or diagram == FALSE:
            self._check_consistent(constraints)
        else:
            for node in self.bdd.bottom_up([diagram]):
                below = range(self.bdd.level[node] + 1, levels.stop)
                self._counts[node] = self._count(self.bdd.low[node], below) + self._count(self.bdd.high[node], below)
        if levels:
            self.facts += order
            self.groups.append(Group(levels, diagram, constraints))

    def _diagram(self, constraints: list[InitialConstraint], level_of: dict[str, int], work: int) -> int:
        scratch = Bdd(work)
        encode = label_encoder(scratch, level_of)
        parts = sorted((encode(constraint.formula) for constraint in constraints), key=scratch.level.__getitem__)
        root = scratch.conjoin(parts)
        return copied(scratch, [root], self.bdd)[root]

    def _check_consistent(self, constraints: list[InitialConstraint]) -> None:
        from masa_spec.smt.solver import contradiction

        if culprits := contradiction([constraint.formula for constraint in constraints]):
            shown = [f"\n  {shorten(str(constraints[i]), 200)}" for i in culprits[:_SHOWN_CONSTRAINTS]]
            if len(culprits) > len(shown):
                shown.append(f"\n  ... and {len(culprits) - len(shown)} more")
            heading = f"problem `{self._problem.name}` has no initial state, for these constraints are contradictory:"
            raise ProblemError(heading + "".join(shown))

    def _count(self, node: int, levels: range) -> int:
        """How many values of `levels`, which run to the end of the group, make `node` hold."""
        return self._counts[node] << min(self.bdd.level[node], levels.stop) - levels.start

    def _uniform(self, group: Group, node: int, rng: random.Random) -> Iterator[bool]:
        """The world of a random rank."""
        bdd, rank = self.bdd, rng.randrange(self._count(node, group.levels))
        for level in group.levels:
            if bdd.level[node] != level:
                yield bool(rank & 1)
                rank >>= 1
            elif rank < (with_false := self._count(bdd.low[node], range(level + 1, group.levels.stop))):
                yield False
                node = bdd.low[node]
            else:
                yield True
                node, rank = bdd.high[node], rank - with_false

    def _solved(self, group: Group, rng: random.Random) -> list[bool]:
        """A coin for each fact, in a random order. Any world can come up, but not all equally often."""
        from masa_spec.smt.solver import Solver

        labels = [label(self.names[level]) for level in group.levels]
        preferences = [(node, rng.random() < 0.5) for node in rng.sample(labels, len(labels))]
        solver = Solver()
        solver.add(constraint.formula for constraint in group.constraints)
        values = solver.preferred_model(preferences)
        assert values is not None, "the constraints were found consistent"
        return [values[node] for node in labels]
