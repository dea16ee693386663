"""Formulas of the IR as text that parses back to them."""

from collections.abc import Iterable

from masa_spec.ir.nodes import TRUE, Node, Op, negation
from masa_spec.syntax.keywords import written
from masa_spec.util.recursion import Recursion, trampoline

_IFF, _IMPLIES, _OR, _AND, _INFIX, _PREFIX, _ATOM = range(7)
_LETTERS = {Op.UNTIL: ("F", "G", "X", "U"), Op.SINCE: ("O", "H", "Y", "S")}


def show(formula: Node) -> str:
    return trampoline(_operand(formula, _IFF))


def _operand(formula: Node, context: int) -> Recursion[str]:
    """Its text, in parentheses if it binds less tightly than `context`."""
    text, strength = yield _shown(formula)
    return text if strength >= context else f"({text})"


def _joined(separator: str, formulas: Iterable[Node], context: int) -> Recursion[str]:
    return separator.join((yield [_operand(formula, context) for formula in formulas]))


def _shown(node: Node) -> Recursion[tuple[str, int]]:
    match node.op:
        case Op.TRUE:
            return "true", _ATOM
        case Op.LABEL:
            return written(node.value), _ATOM
        case Op.NOT:
            return (yield _negated(node.args[0]))
        case Op.AND:
            return (yield _joined(" & ", node.args, _INFIX)), _AND
        case Op.IFF:
            return (yield _joined(" <-> ", node.args, _IMPLIES)), _IFF
        case Op.AT_MOST if node.value == ((1,) * len(node.args), 1):
            options = yield _joined(", ", node.args, _IFF)
            return f"atmostone({options})", _ATOM
        case Op.AT_MOST:
            counted = yield [_operand(arg, _ATOM) for arg in node.args]
            terms = [f"{weight} * {text}" for text, weight in zip(counted, node.value[0], strict=True)]
            return f"({' + '.join(terms)} <= {node.value[1]})", _ATOM
        case Op.PROBABILITY:
            path = yield _operand(node.args[0], _IFF)
            return f"(P{node.value[0]}{node.value[1]} [ {path} ])", _ATOM
    (low, high, _), (some, _, next_, infix) = node.value, _LETTERS[node.op]
    if node.args[0] is not TRUE:
        left, right = yield [_operand(node.args[0], _PREFIX), _operand(node.args[1], _INFIX)]
        return f"{left} {infix}{_bound(low, high)} {right}", _INFIX
    operator = some + _bound(low, high)
    if low == high:
        operator = next_ if low == 1 else f"{next_}[{low}]"
    right = yield _operand(node.args[1], _PREFIX)
    return f"{operator} {right}", _PREFIX


def _negated(node: Node) -> Recursion[tuple[str, int]]:
    if node is TRUE:
        return "false", _ATOM
    if node.op is Op.AND and _reads_as_implication(node):
        left, right = yield [_operand(node.args[0], _OR), _operand(negation(node.args[1]), _IMPLIES)]
        return f"{left} -> {right}", _IMPLIES
    if node.op is Op.AND and any(arg.op is Op.NOT for arg in node.args):
        return (yield _joined(" | ", map(negation, node.args), _AND)), _OR
    if node.op in _LETTERS and node.args[0] is TRUE and node.value[0] != node.value[1]:
        body = yield _operand(negation(node.args[1]), _PREFIX)
        return f"{_LETTERS[node.op][1]}{_bound(*node.value[:2])} {body}", _PREFIX
    return "!" + (yield _operand(node, _PREFIX)), _PREFIX


def _reads_as_implication(conjunction: Node) -> bool:
    """Whether its negation is best written `a -> b`."""
    first, last = conjunction.args[0], conjunction.args[-1]
    return len(conjunction.args) == 2 and first.op is not Op.NOT and (last.op is Op.NOT or conjunction.temporal)


def _bound(low: int, high: int | None) -> str:
    return "" if (low, high) == (0, None) else f"[{low}:{'' if high is None else high}]"
