"""Rewrites a formula's value at position 0, if the episode ended here, to a past formula's value here.

Each rule is an identity of minimum and maximum, and none delays the answer. What no rule fits stays as a *residue*: an
until that stands for its own value at position 0.
"""

from masa_spec.ir.nodes import TRUE, Node, Op, conjunction, disjunction, negation, postorder, since, until
from masa_spec.robustness.normal_form import bounded_since, is_shift
from masa_spec.util.recursion import Recursion, trampoline

_FIRST = negation(since(TRUE, TRUE, 1, 1))


def pastified(formula: Node) -> Node:
    """From and to the normal form."""
    return trampoline(_Pastifier(formula).ever(_FIRST, formula))


def future_parts(*roots: Node) -> set[Node]:
    found: set[Node] = set()
    for node in postorder(roots):
        if node.op is Op.UNTIL or not found.isdisjoint(node.args):
            found.add(node)
    return found


class _Pastifier:
    def __init__(self, formula: Node) -> None:
        self._future, self._done = future_parts(formula), dict[tuple[Node, Node], Node]()

    def ever(self, guard: Node, formula: Node) -> Recursion[Node]:
        """For `F (guard & formula)`, whose guard has no future operator."""
        if (guard, formula) not in self._done:
            self._done[guard, formula] = yield from self._rewritten(guard, formula)
        return self._done[guard, formula]

    def _looks_ahead(self, formula: Node) -> bool:
        return formula in self._future or negation(formula) in self._future

    def _rewritten(self, guard: Node, formula: Node) -> Recursion[Node]:
        if not self._looks_ahead(formula):
            return _once(conjunction([guard, formula]))
        inner = negation(formula)
        if guard is _FIRST and formula.op is Op.NOT:
            return negation((yield self.ever(guard, inner)))
        if guard is _FIRST and formula.op is Op.AND:
            return conjunction((yield [self.ever(guard, arg) for arg in formula.args]))
        if inner.op is Op.AND:
            return disjunction((yield [self.ever(guard, negation(arg)) for arg in inner.args]))
        if formula.op is Op.AND and len(ahead := list(filter(self._looks_ahead, formula.args))) == 1:
            others = (arg for arg in formula.args if arg is not ahead[0])
            return (yield self.ever(conjunction([guard, *others]), ahead[0]))
        if formula.op is Op.UNTIL and not self._looks_ahead(formula.args[0]):
            return (yield from self._reached(guard, formula.args[0], formula.args[1], *formula.value))
        if inner.op is Op.UNTIL and is_shift(inner):
            low, high, weak = inner.value
            return (yield from self._reached(guard, TRUE, negation(inner.args[1]), low, high, not weak))
        if inner.op is Op.UNTIL and not any(map(self._looks_ahead, inner.args)):
            return _failed(guard, inner.args[0], inner.args[1], inner.value.high, inner.value.weak)
        return formula if guard is _FIRST else until(TRUE, conjunction([guard, formula]))

    def _reached(self, guard: Node, left: Node, right: Node, low: int, high: int | None, weak: bool) -> Recursion[Node]:
        """`F (p & a U[l:u] b)` is `F ((Y a) S[l:u] p & b)`. A weak until may also be waiting still."""
        kept = TRUE if left is TRUE else since(TRUE, left, 1, 1)
        is_anywhere = guard is _FIRST and left is TRUE and high is None
        reached = yield self.ever(TRUE if is_anywhere else bounded_since(kept, guard, low, high), right)
        if not weak:
            return reached
        return disjunction([reached, conjunction([left, bounded_since(kept, guard, 0, high and high - 1)])])


def _failed(guard: Node, left: Node, right: Node, high: int | None, weak: bool) -> Node:
    """`F (p & !(a U[0:u] b))`: `a` broke off, the time ran out, or the episode ended first."""
    waiting = since(negation(right), conjunction([guard, negation(right)]))
    failures = [] if left is TRUE else [conjunction([negation(left), waiting])]
    if high is not None:
        failures.append(conjunction([since(TRUE, guard, high, high), negation(since(TRUE, right, 0, high))]))
    return disjunction([_once(disjunction(failures)), *([] if weak else [waiting])])


def _once(formula: Node) -> Node:
    return since(TRUE, formula)
