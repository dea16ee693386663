"""A rule's formula in the few operators that robustness is worked out on.

They are `!`, `&`, a shift (`X[n]` or `Y[n]`), and an until or a since whose bound starts at 0. An until is `weak` if
what lies past the end counts as +inf for it, and otherwise that counts as -inf.
"""

from masa_spec.ir.monotone import expanded
from masa_spec.ir.nodes import TRUE, Node, Op, conjunction, negation, since, until
from masa_spec.ir.properties import Rule
from masa_spec.util.recursion import Recursion, trampoline


def normal_form(rule: Rule, terminated: bool) -> Node:
    """Its robustness is this formula's at position 0."""
    is_safety, owes = not rule.finite and rule.probability is None, terminated and rule.has_deadlines
    done: dict[tuple[Node, bool], Node] = {}

    def rewrite(node: Node, positive: bool) -> Recursion[Node]:
        if (node, positive) not in done:
            done[node, positive] = yield from rewritten(node, positive)
        return done[node, positive]

    def rewritten(node: Node, positive: bool) -> Recursion[Node]:
        if node.op is Op.NOT:
            return negation((yield rewrite(node.args[0], not positive)))
        if node.op in (Op.IFF, Op.AT_MOST):
            return (yield rewrite(expanded(node), positive))
        operands = yield [rewrite(arg, positive) for arg in node.args]
        if node.op is Op.UNTIL:
            low, high, weak = node.value
            return _until(operands[0], operands[1], low, high, weak if owes else is_safety and positive)
        if node.op is Op.SINCE:
            return bounded_since(operands[0], operands[1], *node.value[:2])
        return conjunction(operands) if node.op is Op.AND else node

    return trampoline(rewrite(negation(rule.formula) if rule.negated else rule.formula, True))


def is_shift(node: Node) -> bool:
    return node.value.low > 0


def bounded_since(left: Node, right: Node, low: int, high: int | None) -> Node:
    """`a S[l:u] b` is `H[0:l-1] a & Y[l] (a S[0:u-l] b)`."""
    recent = right if high == low else since(left, right, 0, None if high is None else high - low)
    if not low:
        return recent
    kept = TRUE if left is TRUE else negation(bounded_since(TRUE, negation(left), 0, low - 1))
    return conjunction([kept, since(TRUE, recent, low, low)])


def _until(left: Node, right: Node, low: int, high: int | None, weak: bool) -> Node:
    if left is TRUE and high is None and weak:
        return TRUE
    reached = right if high == low else until(left, right, 0, None if high is None else high - low, weak)
    if not low:
        return reached
    kept = TRUE if left is TRUE else negation(_until(TRUE, negation(left), 0, low - 1, weak=False))
    return conjunction([kept, until(TRUE, reached, low, low, weak)])
