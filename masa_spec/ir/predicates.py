"""Comparisons and signals over readings, which position 0 may lack."""

from itertools import takewhile

from masa_spec.ir.nodes import Node, Op, Reading, make, postorder

SOURCES = ("obs", "info", "action", "reward", "terminated", "truncated")

#: The source of declared signals: the mapping that also supplies the declared labels.
SUPPLIED = "labels"
# There is a reward, and a position before, exactly when there is an action.
STEPPED = make(Op.PRESENT, (), Reading("action"))


def comparison(operator: str, left: Node, right: Node) -> Node:
    """A comparison of numbers. `missing.py` says what it means where something that it reads is absent."""
    return make(Op.COMPARE, (left, right, *_needs(left, right)), operator)


def signal(name: str, definition: Node, ranged: bool = False) -> Node:
    """The presences in signals and comparisons decide which label sets are feasible, and so the state numbers."""
    if not ranged:
        return make(Op.SIGNAL, (definition, *_needs(definition)), name)
    inner = [node for node in postorder([definition]) if node.op is Op.PRESENT]
    return make(Op.SIGNAL, (definition, *dict.fromkeys([*_needs(definition), *inner])), name)


def is_declared(signal: Node) -> bool:
    return signal.args[0].op is Op.READ and signal.args[0].value.source == SUPPLIED


def presence(reading: Reading) -> Node | None:
    """The formula that says whether `reading` is there, or None if it always must be."""
    if reading.source in ("action", "reward"):
        return STEPPED
    fields = tuple(takewhile(lambda step: isinstance(step, str), reading.steps))
    return (
        make(Op.PRESENT, (), Reading(reading.source, fields))
        if reading.source in ("info", SUPPLIED) and fields
        else None
    )


def _needs(*numbers: Node) -> list[Node]:
    # A signal or an inner comparison answers for its own readings.
    nodes = postorder(numbers, lambda node: node.args if node.op in (Op.ARITHMETIC, Op.CALL) else ())
    flags = (presence(node.value) for node in nodes if node.op is Op.READ)
    return list(dict.fromkeys(flag for flag in flags if flag is not None))
