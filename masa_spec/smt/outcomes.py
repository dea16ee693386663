"""Lists the ways in which related formulas can come out, by the quickest method that is exact."""

from collections.abc import Sequence
from itertools import islice

from masa_spec.ir.nodes import Node
from masa_spec.smt.number_line import outcomes_on_a_line, sampled_outcomes

MAX_OUTCOMES = 2_000


def joint_outcomes(formulas: Sequence[Node]) -> list[int] | None:
    """Each is a number whose bit i is formula i. None if there are over `MAX_OUTCOMES`."""
    found, every = outcomes_on_a_line(formulas, MAX_OUTCOMES), 1 << len(formulas)
    if found is None:
        found = sampled_outcomes(formulas, min(64 * every, 4 * MAX_OUTCOMES))
        if len(found) < min(every, MAX_OUTCOMES + 1):
            from masa_spec.smt.solver import Solver  # which loads z3

            found = list(islice(Solver().outcomes(formulas), MAX_OUTCOMES + 1))
    return found if len(found) <= MAX_OUTCOMES else None
