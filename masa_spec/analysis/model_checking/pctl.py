"""The probability of a `pctl` path, nested `P` included (Baier and Katoen, "Principles of model checking", 2008)."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from masa_spec.analysis.model_checking.env_tables import Columns
from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.monitor_table import monitor_table
from masa_spec.analysis.model_checking.objectives import (
    Letters,
    distinct_letters,
    monitored_letters,
    reachability_table,
)
from masa_spec.analysis.model_checking.progress import Progress
from masa_spec.analysis.model_checking.reachability import complement
from masa_spec.analysis.model_checking.topological import Objective, Pair, probabilities
from masa_spec.ir.nodes import Node, Op, conjunction, disjunction, label, make, negation, postorder
from masa_spec.ir.properties import Bound, Verdict
from masa_spec.runtime.rules import RuleProperty
from masa_spec.spec import Spec
from masa_spec.util.recursion import Recursion, trampoline

WIDTH, _SHARP_WIDTH = 9e-7, 1e-10

Truths = dict[Node, Pair]  # where each nested bound surely holds, and where it may


class Path(ABC):
    """The written path of a `pctl` property: its least probability for `>=`, `>` and `Pmin`, and else its greatest.

    The monitor watches for a violation, and the path is that, if it `is_violation`, or else that there is none.
    """

    def __init__(self, bound: Bound, is_violation: bool, model: Model, progress: Progress) -> None:
        self.model, self.progress, self.is_violation = model, progress, is_violation
        self.width = WIDTH
        self.maximise = (bound.is_upper or bound.operator == "Pmax") == is_violation

    def bounds(self, policy: Any = None) -> Pair:
        """Close in proportion to the probability. `policy` gets an action for each automaton state and model state."""
        return self._probabilities(self.is_violation, policy)

    def sharpened(self, bounds: Pair, near_one: bool = True) -> Pair:
        """Closer still: `near_one`, in proportion to 1 less the probability, as `P>=0.999999999` needs."""
        self.width = _SHARP_WIDTH
        lower, upper = complement(*self._probabilities(not self.is_violation, None)) if near_one else self.bounds()
        self.width = WIDTH
        return np.maximum(lower, bounds[0]), np.minimum(upper, bounds[1])

    @abstractmethod
    def _probabilities(self, of_violation: bool, policy: Any) -> Pair: ...

    def _solve(self, moves: np.ndarray, letters: Letters, of_violation: bool, policy: Any) -> Pair:
        objective = Objective(moves, letters.of_state, self.maximise)
        return probabilities(
            self.model, objective if of_violation else objective.opposite(), self.width, self.progress, policy
        )


class BudgetPath(Path):
    """Of a chance constraint, which is the one property of `spec`. Raises `TooLarge` if it has too many states."""

    def __init__(self, spec: Spec, model: Model, horizon: int | None, progress: Progress) -> None:
        (budget,) = spec.budgets
        assert budget.bound is not None
        super().__init__(budget.bound, budget.watches_negation, model, progress)
        self._letters = monitored_letters(spec, model)
        self._moves = monitor_table(spec, self._letters, horizon).violation_table()

    def _probabilities(self, of_violation: bool, policy: Any) -> Pair:
        return self._solve(self._moves, self._letters, of_violation, policy)


class FormulaPath(Path):
    def __init__(
        self, prop: RuleProperty, model: Model, columns: Columns, progress: Progress, truths: Truths | None = None
    ) -> None:
        rule = prop.definition
        assert rule.probability is not None
        super().__init__(rule.probability, rule.negated != rule.probability.is_upper, model, progress)
        self.labellings = [columns]
        self._truths = {} if truths is None else truths
        self.prop = self._flattened(prop, columns) if prop.nested else prop

    def _probabilities(self, of_violation: bool, policy: Any) -> Pair:
        never_ends, found = np.zeros(self.model.num_states, bool), []  # a path stays in a terminal state for ever
        for columns in self.labellings if of_violation else reversed(self.labellings):
            letters = distinct_letters(
                self.prop.labels, self.model.relabelled(columns, {}), self.prop.vocabulary.alphabet.bit, never_ends
            )
            table = self.prop.automaton.table(letters.codes)
            moves = reachability_table(Verdict.VIOLATED, table, letters.terminal, None)
            found.append(self._solve(moves, letters, of_violation, policy))
        return found[0][0], found[-1][1]

    def _flattened(self, prop: RuleProperty, columns: Columns) -> RuleProperty:
        """Each nested `P` becomes a label. One that is too close to call is taken both ways, in two labellings."""
        kind, harsh = dict(columns), dict(columns)
        done: dict[tuple[Node, bool], Node] = {}

        def rewrite(node: Node, wanted: bool) -> Recursion[Node]:
            if (node, wanted) not in done:
                done[node, wanted] = yield rewritten(node, wanted)
            return done[node, wanted]

        def rewritten(node: Node, wanted: bool) -> Recursion[Node]:
            if node.op is Op.PROBABILITY:
                name, (surely, possibly) = f'"{len(kind)}', self._truths[node]  # no spec can write this name
                kind[name], harsh[name] = (possibly, surely) if wanted else (surely, possibly)
                return label(name)
            if node.op is Op.IFF:
                a, b = node.args
                cases = disjunction([conjunction([a, b]), conjunction([negation(a), negation(b)])])
                return (yield rewrite(cases, wanted))
            against = [w > 0 for w in node.value[0]] if node.op is Op.AT_MOST else [node.op is Op.NOT] * len(node.args)
            args = yield [rewrite(arg, wanted != flips) for arg, flips in zip(node.args, against, strict=True)]
            return make(node.op, tuple(args), node.value)

        for node in postorder([prop.definition.formula]):  # innermost first
            if node.op is Op.PROBABILITY and node not in self._truths:
                self._truths[node] = self._where_true(node, prop, columns)
        formula = trampoline(rewrite(prop.definition.formula, True))
        certain = all(np.array_equal(kind[name], harsh[name]) for name in kind)
        self.labellings = [kind] if certain else [kind, harsh]
        return prop.variant(prop.vocabulary.with_free_labels(kind), formula=formula)

    def _where_true(self, node: Node, outer: RuleProperty, columns: Columns) -> Pair:
        """Where a nested bound surely holds, and where it may."""
        bound, is_safety = Bound("P", *node.value[:2]), node.value[2]
        formula = node.args[0] if is_safety else negation(node.args[0])
        vocabulary = outer.vocabulary.with_free_labels(columns)
        rule = outer.variant(vocabulary, formula=formula, negated=is_safety == bound.is_upper, probability=bound)
        path = FormulaPath(rule, self.model, columns, self.progress, self._truths)
        bounds = path.bounds()
        low, high = map(bound.test, bounds)
        if (low != high).any():
            low, high = map(bound.test, path.sharpened(bounds))
        return low & high, low | high
