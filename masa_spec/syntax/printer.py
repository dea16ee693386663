"""Formulas of the IR as text that parses back to them."""

from masa_spec.ir.nodes import TRUE, Node, Op, negation
from masa_spec.syntax.words import written

_IFF, _IMPLIES, _OR, _AND, _INFIX, _PREFIX, _ATOM = range(7)
_LETTERS = {Op.UNTIL: ("F", "G", "X", "U"), Op.SINCE: ("O", "H", "Y", "S")}


def show(formula: Node, context: int = _IFF) -> str:
    """In parentheses if it binds less tightly than `context`."""
    text, strength = _shown(formula)
    return text if strength >= context else f"({text})"


def _shown(node: Node) -> tuple[str, int]:
    match node.op:
        case Op.TRUE:
            return "true", _ATOM
        case Op.LABEL:
            return written(node.value), _ATOM
        case Op.NOT:
            return _negated(node.args[0])
        case Op.AND:
            return " & ".join([show(arg, _INFIX) for arg in node.args]), _AND
        case Op.IFF:
            return " <-> ".join([show(arg, _IMPLIES) for arg in node.args]), _IFF
        case Op.AT_MOST if node.value == ((1,) * len(node.args), 1):
            return f"atmostone({', '.join([show(arg) for arg in node.args])})", _ATOM
        case Op.AT_MOST:
            terms = [f"{weight} * {show(arg, _ATOM)}" for arg, weight in zip(node.args, node.value[0], strict=True)]
            return f"({' + '.join(terms)} <= {node.value[1]})", _ATOM
        case Op.PROBABILITY:
            return f"(P{node.value[0]}{node.value[1]} [ {show(node.args[0])} ])", _ATOM
    (left, right), (low, high), (some, _, next_, infix) = node.args, node.value, _LETTERS[node.op]
    if left is not TRUE:
        return f"{show(left, _PREFIX)} {infix}{_bound(low, high)} {show(right, _INFIX)}", _INFIX
    operator = next_ + f"[{low}]" * (low != 1) if low == high else some + _bound(low, high)
    return f"{operator} {show(right, _PREFIX)}", _PREFIX


def _negated(node: Node) -> tuple[str, int]:
    if node is TRUE:
        return "false", _ATOM
    if (
        node.op is Op.AND
        and len(node.args) == 2
        and node.args[0].op is not Op.NOT
        and (node.args[1].op is Op.NOT or node.temporal)
    ):
        return f"{show(node.args[0], _OR)} -> {show(negation(node.args[1]), _IMPLIES)}", _IMPLIES
    if node.op is Op.AND and any(arg.op is Op.NOT for arg in node.args):
        return " | ".join([show(negation(arg), _AND) for arg in node.args]), _OR
    if node.op in _LETTERS and node.args[0] is TRUE and node.value[0] != node.value[1]:
        return f"{_LETTERS[node.op][1]}{_bound(*node.value)} {show(negation(node.args[1]), _PREFIX)}", _PREFIX
    return f"!{show(node, _PREFIX)}", _PREFIX


def _bound(low: int, high: int | None) -> str:
    return "" if (low, high) == (0, None) else f"[{low}:{'' if high is None else high}]"
