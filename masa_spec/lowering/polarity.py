"""Rewrites the temporal operators to `U` and `S`, and settles the two things that depend on a formula's wording.

- Which untils are *deadlines*, which a terminated episode owes. In a rule that has any, the others become weak.
- What a missing atom counts as. It *leans* to true where it must keep holding, and to false where it is awaited.
"""

from typing import NamedTuple

from masa_spec.ir.missing import Missing, both_or_neither
from masa_spec.ir.nodes import TRUE, Node, Op, conjunction, make, negation, since, until
from masa_spec.syntax.keywords import PAST, REPEATED
from masa_spec.util.recursion import Recursion, trampoline

#: Each of these is the negation of an until or a since.
NEGATIONS = frozenset({"WX", "G", "never", "R", "W", "H"})
_LEANS = {
    "G": (True,), "H": (True,), "F": (False,), "O": (False,),
    "U": (True, False), "W": (True, False), "S": (True, False), "R": (False, True),
}  # fmt: skip


class Rewritten(NamedTuple):
    """`initial` has its parts that are read at position 0 alone, and that may be missing there."""

    formula: Node
    has_deadlines: bool
    initial: list[Node]


def rewritten(formula: Node, missing: Missing | None = None, is_safety: bool = False) -> Rewritten:
    """With no `missing`, every reading is taken to be there."""
    rewriter = _Rewriter(missing, is_safety, marks_weak=False)
    result = trampoline(rewriter.rewrite(formula, _Context()))
    if rewriter.has_deadlines and rewriter.has_others:
        result = trampoline(_Rewriter(missing, is_safety, marks_weak=True).rewrite(formula, _Context()))
    return Rewritten(result, rewriter.has_deadlines, list(rewriter.initial))


class _Context(NamedTuple):
    positive: bool = True  # under an even number of negations
    lean: bool | None = None  # None under no operator
    held: bool = False  # by an `always`, as its operand or a conjunct of that

    def negated(self) -> "_Context":
        return _Context(not self.positive, None if self.lean is None else not self.lean, self.held)


class _Rewriter:
    def __init__(self, missing: Missing | None, is_safety: bool, marks_weak: bool) -> None:
        self._missing = missing if missing is not None and missing.depths else None
        self._is_safety, self._marks_weak = is_safety, marks_weak
        self._done: dict[tuple[Node, _Context], Node] = {}
        self.has_deadlines = self.has_others = False
        self.initial: dict[Node, None] = {}

    def rewrite(self, node: Node, context: _Context) -> Recursion[Node]:
        if not node.temporal:
            return self._atom(node, context)
        if (node, context) not in self._done:
            rewrite = self._operator if node.op is Op.TEMPORAL else self._connective
            self._done[node, context] = yield from rewrite(node, context)
        return self._done[node, context]

    def _atom(self, formula: Node, context: _Context) -> Node:
        if self._missing is None or not self._missing.depth(formula):
            return formula
        if context.lean is None:
            self.initial[formula] = None
        truth = self._missing.truth(formula)
        return truth.possibly if context.lean else truth.surely

    def _connective(self, node: Node, context: _Context) -> Recursion[Node]:
        if node.op is Op.NOT:
            return negation((yield self.rewrite(node.args[0], context.negated())))
        inner = _Context(context.positive, context.lean, context.held and context.positive and node.op is Op.AND)
        if node.op is Op.AT_MOST:
            contexts = [inner.negated() if weight > 0 else inner for weight in node.value[0]]
        else:
            contexts = [inner] * len(node.args)
        operands = yield [self.rewrite(arg, own) for arg, own in zip(node.args, contexts, strict=True)]
        if node.op is Op.IFF:
            opposites = yield [self.rewrite(arg, inner.negated()) for arg in node.args]
            if opposites != operands:
                return both_or_neither(operands, opposites)
        return conjunction(operands) if node.op is Op.AND else make(node.op, tuple(operands), node.value)

    def _operator(self, node: Node, context: _Context) -> Recursion[Node]:
        (name, low, high), positive = node.value, context.positive
        held = name == ("G" if positive else "F")
        leans = self._leans(name, low, context)
        operands = yield [
            self.rewrite(arg, _Context(positive, lean, held)) for arg, lean in zip(node.args, leans, strict=True)
        ]
        left, right = operands[0] if operands[1:] else TRUE, operands[-1]
        is_negation = name in NEGATIONS
        if name == "W":
            left, right = negation(right), conjunction([negation(left), negation(right)])
        elif is_negation:
            left, right = negation(left) if name == "R" else left, negation(right)
        if name in PAST:
            result = since(left, right, low, high)
        else:
            awaits = self._is_safety and positive != is_negation
            is_deadline = awaits and name in ("F", "U") and not context.held
            self.has_deadlines |= is_deadline
            self.has_others |= awaits and not is_deadline
            result = until(left, right, low, high, weak=self._marks_weak and awaits and not is_deadline)
        return negation(result) if is_negation else result

    def _leans(self, name: str, low: int, context: _Context) -> tuple[bool | None, ...]:
        if name in REPEATED:
            if context.lean is None and low:  # no evidence: it breaks no safety rule, and meets nothing else
                return (context.positive == self._is_safety,)
            return (context.lean,)
        if self._is_safety and not context.positive:  # it never helps to make a forbidden pattern or a trigger
            return (False,) * len(_LEANS[name])
        return _LEANS[name]
