"""Boolean connectives in `&` and `!` alone, such that minimum and negation give their robustness."""

from itertools import accumulate

from masa_spec.diagnostics import UsageError
from masa_spec.ir.missing import both_or_neither
from masa_spec.ir.nodes import FALSE, TRUE, Node, Op, conjunction, disjunction, negation
from masa_spec.util.recursion import Recursion, trampoline

_MOST_CASES = 20_000


def expanded(connective: Node) -> Node:
    """For a `<->`, or a bound on a count. In a count, each operand occurs one way only."""
    if connective.op is Op.IFF:
        return both_or_neither(connective.args, connective.args)
    weights, bound = connective.value
    terms = [(arg if w > 0 else negation(arg), abs(w)) for arg, w in zip(connective.args, weights, strict=True)]
    most = [*accumulate((weight for _, weight in reversed(terms)), initial=0)][::-1]
    done: dict[tuple[int, int], Node] = {}

    def within(i: int, room: int) -> Recursion[Node]:
        if not 0 <= room < most[i]:
            return FALSE if room < 0 else TRUE
        if (i, room) not in done:
            if len(done) > _MOST_CASES:
                raise UsageError(f"the robustness of a weighted count is past the limit of {_MOST_CASES:,} cases")
            (formula, weight), uncounted = terms[i], (yield within(i + 1, room))
            counted = yield within(i + 1, room - weight)
            done[i, room] = disjunction([counted, conjunction([negation(formula), uncounted])])
        return done[i, room]

    return trampoline(within(0, bound - sum(weight for weight in weights if weight < 0)))
