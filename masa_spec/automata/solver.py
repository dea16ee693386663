"""Every question for z3: how related comparisons can come out, and what formulas over labels allow.

Imported only when there is such a question.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pysmt.environment import Environment
from pysmt.logics import QF_LRA
from pysmt.solvers.z3 import Z3Solver
from pysmt.typing import BOOL, REAL

from masa_spec.automata.comparisons import term, visible
from masa_spec.ir.nodes import Node, Op, constant_value, postorder
from masa_spec.recursion import room_to_recurse

_CONNECTIVES = frozenset({Op.TRUE, Op.NOT, Op.AND, Op.IFF, Op.AT_MOST})


def outcomes(atoms: Sequence[Node]) -> Iterator[int]:
    """Each way for the COMPARE and PRESENT nodes in `atoms` to come out, as a number whose bit i is atom i."""
    with _solving(atoms) as (smt, solver, terms):
        truths = [terms[atom] for atom in atoms]
        literals = [(truth, smt.Not(truth)) for truth in truths]
        # One term that spells the whole outcome: reading atoms from the model one by one is far slower.
        code = smt.Plus([smt.Ite(truth, smt.Real(1 << i), smt.Real(0)) for i, truth in enumerate(truths)])
        while solver.solve():
            outcome = int(solver.get_py_value(code))
            yield outcome
            solver.add_assertion(smt.Or([pair[outcome >> i & 1] for i, pair in enumerate(literals)]))


def contradiction(formulas: Sequence[Node]) -> list[int]:
    """The indices of formulas that cannot all hold, none of them needless. Empty if all can hold."""
    with _solving(formulas) as (_, solver, terms):

        def needed(candidates: list[int], given: list[int]) -> list[int]:
            solver.push()
            solver.add_assertions([terms[formulas[i]] for i in given])
            if not solver.solve():
                found = []
            elif len(candidates) == 1:
                found = candidates
            else:
                first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
                found = needed(second, first)
                found = needed(first, found) + found
            solver.pop()
            return found

        return [] if solver.solve([terms[formula] for formula in formulas]) else needed(list(range(len(formulas))), [])


def granted(formulas: Sequence[Node], wishes: Iterable[tuple[Node, bool]]) -> dict[Node, bool]:
    """Values for labels under which `formulas` hold: each as wished, unless the earlier ones rule that out.

    No model is read, so the answer does not depend on how z3 searches.
    """
    with _solving(formulas) as (smt, solver, terms):
        solver.add_assertions([terms[formula] for formula in formulas])
        values = {}
        for label, wish in wishes:
            literals = smt.Not(terms[label]), terms[label]
            values[label] = wish if solver.solve([literals[wish]]) else not wish
            solver.add_assertion(literals[values[label]])
        return values


@contextmanager
def _solving(roots: Sequence[Node]) -> Iterator[tuple[Any, Any, dict[Node, Any]]]:
    """pysmt's formula manager, an empty solver, and a term for each node that it sees in `roots`."""
    # A fresh environment, because pysmt's symbols are otherwise global.
    with room_to_recurse(), Environment() as environment, Z3Solver(environment, QF_LRA) as solver:
        smt = environment.formula_manager
        terms: dict[Node, Any] = {}
        for node in postorder(roots, _operands):
            operands = [terms[operand] for operand in _operands(node)]
            if node.op in _CONNECTIVES:
                terms[node] = _connective(smt, node, operands)
            elif operands or constant_value(node) is not None:
                terms[node] = term(smt, node, operands)
            else:
                terms[node] = smt.FreshSymbol(BOOL if node.op in (Op.LABEL, Op.PRESENT) else REAL)
        yield smt, solver, terms


def _operands(node: Node) -> Sequence[Node]:
    return node.args if node.op in _CONNECTIVES else visible(node)


def _connective(smt: Any, node: Node, operands: list[Any]) -> Any:
    if node.op is Op.AT_MOST:
        weights, bound = node.value
        counted = [smt.Ite(term, smt.Real(w), smt.Real(0)) for term, w in zip(operands, weights, strict=True)]
        return smt.LE(smt.Plus(counted), smt.Real(bound))
    return {Op.NOT: smt.Not, Op.IFF: smt.Iff}.get(node.op, smt.And)(*operands)
