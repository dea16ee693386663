"""Asks z3 how a group of related comparisons can come out. Imported only for a spec that has such a group."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from pysmt.environment import Environment
from pysmt.logics import QF_LRA
from pysmt.solvers.z3 import Z3Solver
from pysmt.typing import BOOL, REAL

from masa_spec.automata.comparisons import visible
from masa_spec.ir.nodes import Node, Op, constant_value, postorder


def outcomes(atoms: Sequence[Node]) -> Iterator[int]:
    """Each way for the COMPARE and PRESENT nodes in `atoms` to come out, as a number whose bit i is atom i."""
    # A fresh environment, because pysmt's symbols are otherwise global.
    with Environment() as environment, Z3Solver(environment, QF_LRA) as solver:
        smt = environment.formula_manager
        terms: dict[Node, Any] = {}
        for node in postorder(atoms, visible):
            terms[node] = _term(smt, node, [terms[operand] for operand in visible(node)])
        truths = [terms[atom] for atom in atoms]
        literals = [(truth, smt.Not(truth)) for truth in truths]
        # One term that spells the whole outcome: reading atoms from the model one by one is far slower.
        code = smt.Plus([smt.Ite(truth, smt.Real(1 << i), smt.Real(0)) for i, truth in enumerate(truths)])
        while solver.solve():
            outcome = int(solver.get_py_value(code))
            yield outcome
            solver.add_assertion(smt.Or([pair[outcome >> i & 1] for i, pair in enumerate(literals)]))


def _term(smt: Any, node: Node, operands: list[Any]) -> Any:
    if (value := constant_value(node)) is not None:
        return smt.Real(Fraction(float(value)))  # the float that the comparison will really use
    if not operands:
        return smt.FreshSymbol(BOOL if node.op is Op.PRESENT else REAL)
    if node.op is Op.COMPARE:
        relations = {"<": smt.LT, "<=": smt.LE, ">": smt.GT, ">=": smt.GE, "==": smt.Equals, "!=": smt.NotEquals}
        return smt.And(relations[node.value](*operands[:2]), *operands[2:])
    if node.op is Op.SIGNAL:
        return smt.Ite(smt.And(operands[1:]), operands[0], smt.Real(0))
    if node.value in ("neg", "abs"):
        negative = smt.Minus(smt.Real(0), operands[0])
        return negative if node.value == "neg" else smt.Max(operands[0], negative)
    return smt.Min(operands) if node.value == "min" else smt.Max(operands)
