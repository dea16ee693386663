"""Every question for z3: how related comparisons can come out, and what formulas over labels allow.

Imported only when there is such a question.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import z3
from pysmt.environment import Environment
from pysmt.solvers.z3 import Z3Converter
from pysmt.typing import BOOL, REAL

from masa_spec.ir.nodes import CONNECTIVES, NUMBER_OPS, Node, Op, constant_value, postorder
from masa_spec.smt.comparisons import operands, term


class Solver:
    """Satisfiability of formulas about one position. A label, or a temporal formula, is a free variable.

    It has a pysmt environment and a z3 context of its own. The global ones, which pysmt's solvers use, crash when two
    threads share them.
    """

    def __init__(self) -> None:
        environment, context = Environment(), z3.Context()
        self._smt, self._converter = environment.formula_manager, Z3Converter(environment, context)
        self._z3 = z3.SimpleSolver(ctx=context)
        self._terms: dict[Node, Any] = {}

    def add(self, formulas: Iterable[Node]) -> None:
        self._assert(self._smt.And([self._term(formula) for formula in formulas]))

    @contextmanager
    def assuming(self, formulas: Iterable[Node]) -> Iterator[None]:
        """Adds `formulas`. They, and all that is added meanwhile, are dropped at the end."""
        self._z3.push()
        try:
            self.add(formulas)
            yield
        finally:
            self._z3.pop()

    def is_satisfiable(self) -> bool:
        return self._z3.check() != z3.unsat

    def preferred_model(self, preferences: Iterable[tuple[Node, bool]]) -> dict[Node, bool] | None:
        """Each formula has its preferred value, unless the earlier ones rule that out. None if there is no model.

        The answer does not depend on how z3 searches.
        """
        if not self.is_satisfiable():
            return None
        values, model = {}, self._z3.model()
        with self.assuming([]):
            for formula, preferred in preferences:
                literals = self._smt.Not(self._term(formula)), self._term(formula)
                wanted = self._converter.convert(literals[preferred])
                possible = z3.is_true(model.eval(wanted, model_completion=True))
                if not possible and self._z3.check(wanted) != z3.unsat:
                    possible, model = True, self._z3.model()
                values[formula] = preferred == possible
                self._assert(literals[values[formula]])
        return values

    def outcomes(self, atoms: Sequence[Node]) -> Iterator[int]:
        """Each way for `atoms` to come out, as a number whose bit i is atom i. It uses the solver up."""
        smt, truths = self._smt, [self._term(atom) for atom in atoms]
        literals = [(truth, smt.Not(truth)) for truth in truths]
        # One term that spells the whole outcome: reading atoms from the model one by one is far slower.
        bits = [smt.Ite(truth, smt.Real(1 << i), smt.Real(0)) for i, truth in enumerate(truths)]
        code = self._converter.convert(smt.Plus(bits))
        while self.is_satisfiable():
            outcome = self._z3.model().eval(code, model_completion=True).numerator_as_long()
            yield outcome
            self._assert(smt.Or([pair[outcome >> i & 1] for i, pair in enumerate(literals)]))

    def _assert(self, formula: Any) -> None:
        self._z3.add(self._converter.convert(formula))

    def _term(self, root: Node) -> Any:
        smt, terms = self._smt, self._terms
        for node in postorder([root], lambda node: () if node in terms else operands(node)):
            if node in terms:
                continue
            given = [terms[operand] for operand in operands(node)]
            if node.op in CONNECTIVES:
                terms[node] = _connective(smt, node, given)
            elif given or constant_value(node) is not None:
                terms[node] = term(smt, node, given)
            else:
                terms[node] = smt.FreshSymbol(REAL if node.op in NUMBER_OPS else BOOL)
        return terms[root]


def contradiction(formulas: Sequence[Node]) -> list[int]:
    """The indices of formulas that cannot all hold, none of them needless. Empty if all can hold.

    This is QuickXplain (Junker, "Preferred explanations and relaxations for over-constrained problems", 2004).
    """
    solver = Solver()

    def needed(candidates: list[int], given: list[int]) -> list[int]:
        with solver.assuming(formulas[i] for i in given):
            if not solver.is_satisfiable():
                return []
            if len(candidates) == 1:
                return candidates
            first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
            found = needed(second, first)
            return needed(first, found) + found

    with solver.assuming(formulas):
        if solver.is_satisfiable():
            return []
    return needed(list(range(len(formulas))), [])


def _connective(smt: Any, node: Node, terms: list[Any]) -> Any:
    if node.op is Op.AT_MOST:
        weights, bound = node.value
        counted = [smt.Ite(term, smt.Real(w), smt.Real(0)) for term, w in zip(terms, weights, strict=True)]
        return smt.LE(smt.Plus(counted), smt.Real(bound))
    return {Op.NOT: smt.Not, Op.IFF: smt.Iff}.get(node.op, smt.And)(*terms)
