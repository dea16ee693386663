"""Equivalent formulas whose automata are cheaper to build."""

from masa_spec.ir import nodes
from masa_spec.ir.nodes import TRUE, UNBOUNDED, Node, Op, always, conjunction, disjunction, make, negation, since, until
from masa_spec.util.recursion import Recursion, trampoline

_MAX_CONJUNCTS = 10_000


def is_eventually(formula: Node) -> bool:
    """Whether it is an `F` with no bound."""
    return formula.op is Op.UNTIL and formula.args[0] is TRUE and formula.value == UNBOUNDED


def is_always(formula: Node) -> bool:
    return formula.op is Op.NOT and is_eventually(formula.args[0])


def conjuncts(formula: Node) -> list[Node]:
    """Takes `&` out through `G`, `X` and `a -> ...`, but leaves formulas about one position whole."""
    done: dict[Node, list[Node]] = {}

    def split(formula: Node) -> Recursion[list[Node]]:
        if not formula.temporal:
            return [formula]
        if formula not in done:
            pieces = list(dict.fromkeys((yield from pieces_of(formula))))
            done[formula] = pieces if len(pieces) <= _MAX_CONJUNCTS else [formula]
        return done[formula]

    def pieces_of(formula: Node) -> Recursion[list[Node]]:
        if formula.op is Op.AND:
            each = yield [split(arg) for arg in formula.args]
            return [piece for pieces in each for piece in pieces]
        if formula.op is Op.UNTIL and formula.args[0] is TRUE and formula.value[0] == formula.value[1]:
            pieces = yield split(formula.args[1])
            return [until(TRUE, piece, *formula.value) for piece in pieces]
        if formula.op is not Op.NOT:
            return [formula]
        inner = negation(formula)
        if inner.op is Op.UNTIL and inner.args[0] is TRUE:
            pieces = yield split(negation(inner.args[1]))
            return [always(piece, *inner.value[:2]) for piece in pieces]
        if inner.op is Op.AND:
            options = [negation(arg) for arg in inner.args]
            temporal = [option for option in options if option.temporal]
            if len(temporal) == 1 and len(pieces := (yield split(temporal[0]))) > 1:
                plain = [option for option in options if not option.temporal]
                return [disjunction([*plain, piece]) for piece in pieces]
        return [formula]

    return trampoline(split(formula))


def looking_back(formula: Node) -> Node:
    """At position 0, `F (a & F[l:u] b)` is `F (O[l:u] a & b)`, and so `G (a -> G[l:u] b)` is `G (O[l:u] a -> b)`.

    Looking ahead keeps each of the 2^l sets of windows still to open apart; looking back keeps only their union.
    """
    if formula.op is Op.NOT:
        return negation(looking_back(formula.args[0]))
    if not is_eventually(formula):
        return formula
    body = formula.args[1]
    ahead = [arg for arg in body.args if any(part.op is Op.UNTIL for part in nodes.temporal_parts(arg))]
    if body.op is not Op.AND or len(ahead) != 1 or ahead[0].op is not Op.UNTIL or ahead[0].args[0] is not TRUE:
        return formula
    low, high, _ = ahead[0].value
    if low < 2 or high == low:
        return formula
    trigger = conjunction(arg for arg in body.args if arg is not ahead[0])
    return until(TRUE, conjunction([since(TRUE, trigger, low, high), ahead[0].args[1]]))


def sharing_registers(formula: Node) -> Node:
    """`O a | O b` is `O (a | b)` and `Y a & Y b` is `Y (a & b)`, which remember one thing and not two."""
    parts = nodes.temporal_parts(formula)
    if sum(node.op is Op.SINCE for node in parts) < 2:
        return formula
    new: dict[Node, Node] = {}
    for node in parts:
        args = tuple([new[arg] for arg in node.args]) if node.temporal else node.args
        new[node] = _merged(args) if node.op is Op.AND else make(node.op, args, node.value)
    return new[formula]


def _merged(conjuncts: tuple[Node, ...]) -> Node:
    groups: dict[tuple[bool, int, int | None], list[Node]] = {}
    others = []
    for conjunct in conjuncts:
        negated = conjunct.op is Op.NOT
        inner = conjunct.args[0] if negated else conjunct
        if inner.op is Op.SINCE and inner.args[0] is TRUE and (negated or inner.value[0] == inner.value[1]):
            groups.setdefault((negated, inner.value[0], inner.value[1]), []).append(inner.args[1])
        else:
            others.append(conjunct)
    for (negated, low, high), operands in groups.items():
        merged = since(TRUE, disjunction(operands) if negated else conjunction(operands), low, high)
        others.append(negation(merged) if negated else merged)
    return conjunction(others)
