"""Past operators as counters and delay lines."""

from masa_spec.automata.context import BuildContext
from masa_spec.automata.gates import Countdown, Delay
from masa_spec.ir.nodes import TRUE, Interval, Node, Op, conjunction, make, negation, temporal_parts


def without_past(formula: Node, context: BuildContext) -> Node:
    """`formula`, with derived labels in place of its past operators."""
    new: dict[Node, Node] = {}
    for node in temporal_parts(formula):
        args = tuple([new[arg] for arg in node.args]) if node.temporal else node.args
        new[node] = (
            _since(args[0], args[1], node.value, context) if node.op is Op.SINCE else make(node.op, args, node.value)
        )
    return new[formula]


def _since(left: Node, right: Node, interval: Interval, context: BuildContext) -> Node:
    """`a S[l:u] b` is `Y[l] (a S[0:u-l] b) & H[0:l-1] a`."""
    low, high, _ = interval
    recent = _counted(left, right, None if high is None else high - low, context)
    if not low:
        return recent
    delayed = context.outputs_of(Delay((recent,), low))
    return conjunction(
        delayed if left is TRUE else [*delayed, negation(_counted(TRUE, negation(left), low - 1, context))]
    )


def _counted(left: Node, right: Node, high: int | None, context: BuildContext) -> Node:
    if high == 0:
        return right
    gate = Countdown((left, right), 1, 0) if high is None else Countdown((left, right), high + 1, 1)
    return context.outputs_of(gate)[0]
