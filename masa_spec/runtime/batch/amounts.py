"""What each budget charges, for arrays of positions."""

import math
from collections.abc import Callable, Mapping

from masa_spec.ir.nodes import Node, Op
from masa_spec.runtime.batch.arrays import Array, Arrays
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.codegen import Code
from masa_spec.runtime.program import Program

Amounts = Callable[[Array, Mapping[str, Array], Mapping[str, Array]], Array]


def amounts_of(budget: BudgetProperty, program: Program, arrays: Arrays) -> Amounts:
    """A function of the labels, the rules just violated and the signals. It is NaN where the arithmetic meets one."""

    def leaf(node: Node, spread: bool) -> str | None:
        if node.op is Op.LABEL:
            return f"labels[..., {program.vocabulary.alphabet.column[node.value]}]"
        source = {Op.BROKEN: "broken", Op.SIGNAL: "signals"}.get(node.op)
        return source and f"{source}[{code.constant(node.value)}]"

    code, xp = Code(leaf), arrays.xp
    amount = code.assign(f"{'count' if budget.exact else 'number'}({budget.write(code)})")
    for condition in code.checks:
        amount = code.assign(f"where({condition}, nan, {amount})")
    ending = [f"return {amount} if {amount}.ndim else broadcast({amount}, labels.shape[:-1])"]
    library = arrays.library | {"where": xp.where, "nan": math.nan, "broadcast": xp.broadcast_to}
    return code.finish("labels, broken, signals", ending, library)
