"""Formulas in normal form as instructions for the compiled loops. Each instruction makes one *row* of numbers."""

from collections.abc import Callable, Sequence

from masa_spec.ir.nodes import TRUE, Node, Op, negation, postorder
from masa_spec.robustness.normal_form import is_shift

INPUT, TOP, MIN, UNTIL, SINCE, NEXT, PREVIOUS = range(7)
# The fields of an instruction. An operand is twice its row, plus 1 if it is negated. A span of 0 has no bound.
# A left operand of -1 is `true`.
OPERATION, LEFT, RIGHT, SPAN, WEAK, MEMORY, DEPTH, VARIABLE, SIGN = range(9)
WINDOW_CELLS = 3  # of a window's memory, before its two blocks


class CodeLayout:
    """What several pieces of code share: one list of instructions, and the places in one array of floats."""

    def __init__(self) -> None:
        self.size, self.instructions = 0, list[list[int]]()

    def take(self, cells: int) -> int:
        self.size += cells
        return self.size - cells


class RowCode:
    """`inputs` has the row of each node that is not worked out here."""

    def __init__(self, layout: CodeLayout, is_input: Callable[[Node], bool]) -> None:
        self._layout, self._is_input, self.instructions = layout, is_input, layout.instructions
        self.inputs: dict[Node, int] = {}
        self._rows: dict[Node, int] = {}

    def operand(self, root: Node) -> int:
        for node in postorder([root], self._operands):
            if node not in self._rows and node.op is not Op.NOT:
                self._rows[node] = self._row(node)
        return self._known(root)

    def emit(
        self, operation: int, left: int = 0, right: int = 0, span: int = 0, weak: bool = False, cells: int = 0
    ) -> int:
        self.instructions.append([operation, left, right, span, weak, self._layout.take(cells), 0, -1, 1])
        return len(self.instructions) - 1

    def row_of(self, node: Node) -> int:
        return self._rows[node]

    def _operands(self, node: Node) -> Sequence[Node]:
        if node in self._rows or (node.op is not Op.NOT and self._is_input(node)):
            return ()
        return node.args[1:] if _needs_no_left(node) else node.args

    def _known(self, node: Node) -> int:
        return 2 * self._rows[negation(node)] + 1 if node.op is Op.NOT else 2 * self._rows[node]

    def _row(self, node: Node) -> int:
        if node is TRUE:
            return self.emit(TOP)
        if self._is_input(node):
            return self.inputs.setdefault(node, self.emit(INPUT))
        left, *others = (-1, self._known(node.args[1])) if _needs_no_left(node) else map(self._known, node.args)
        if node.op is Op.AND:
            for right in others:
                left = 2 * self.emit(MIN, left, right)
            return left // 2
        (low, high, weak, *_), is_future = node.value, node.op is Op.UNTIL
        if is_shift(node):
            return self.emit(NEXT if is_future else PREVIOUS, left, others[0], low, weak, 0 if is_future else low)
        span = 0 if high is None else high + 1
        return self.emit(UNTIL if is_future else SINCE, left, others[0], span, weak, WINDOW_CELLS + 2 * span)


def _needs_no_left(node: Node) -> bool:
    return node.op in (Op.UNTIL, Op.SINCE) and node.args[0] is TRUE
