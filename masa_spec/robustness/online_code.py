"""A program's rules as code that gives their robustness after each position, in memory that its bounds limit.

Past formulas take constant time a position. A *residue*, which looks ahead, is worked out anew at each position on a
buffer of its inputs. When the buffer is full its oldest block is folded away: the residue's value is a polynomial, in
minimum and maximum, of what its m unbounded untils come to after that block. Such a polynomial is fixed by its 2^m
values at +inf and -inf, so only those are kept.
"""

from typing import NamedTuple

import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.ir.nodes import Node, Op, connected_by, make, postorder
from masa_spec.robustness import row_code as op
from masa_spec.robustness.normal_form import normal_form
from masa_spec.robustness.pastification import future_parts, pastified
from masa_spec.runtime.predicates.margins import measured_labels
from masa_spec.runtime.program import Program
from masa_spec.runtime.rules import RuleProperty

MOST_VARIABLES = 12
RUNNING, TERMINATED = 1, 2  # which values are wanted


class Residue(NamedTuple):
    """Its instructions are `first` to `end`. Its `state` is how full it is, whether it has folded, and then twice its
    polynomial's values. The operand `root` is copied to the cell `output`, `when` that is wanted.
    """

    first: int
    end: int
    base: int
    stride: int
    block: int
    variables: int
    state: int
    root: int
    output: int
    when: int


FIRST, END, BASE, STRIDE, BLOCK, VARIABLES, STATE, ROOT, OUTPUT, WHEN = range(len(Residue._fields))


class _Signed(NamedTuple):
    low: int
    high: int | None
    weak: bool
    sign: int


class OnlineCode:
    """`tables` has the instructions; and a row of (the instructions before the residues, those after, the base of their
    rows, the number of rules), then each rule's (two operands, result cell), then each `Residue`.

    `inputs` has the cell of each label's margin, and `results` that of each rule's value, after which stands the
    position at which it last changed.
    """

    def __init__(self, program: Program) -> None:
        self.program, layout, wanted = program, op.CodeLayout(), dict[Node, int]()
        formulas = [_past_forms(rule) for rule in program.rules]
        for pair in formulas:
            for when, formula in zip((RUNNING, TERMINATED), pair, strict=True):
                wanted |= {residue: wanted.get(residue, 0) | when for residue in _residues(formula)}
        now = op.RowCode(layout, lambda node: node.op in (Op.LABEL, Op.UNTIL))
        sources = {node: now.operand(node) for residue in wanted for node in _inputs(residue)}
        before = len(layout.instructions)
        operands = [[now.operand(formula) for formula in pair] for pair in formulas]
        after = len(layout.instructions)
        base = layout.take(after)
        self.inputs = {node.value: base + row for node, row in now.inputs.items() if node.op is Op.LABEL}
        self.results = {rule.name: layout.take(2) for rule in program.rules}
        residues = [_residue(node, layout, sources, base + now.inputs[node], when) for node, when in wanted.items()]
        rows = [
            [before, after, base, len(formulas)],
            *map(list.__add__, operands, ([at] for at in self.results.values())),
            *residues,
        ]
        table = np.array([[*row, *[0] * (len(Residue._fields) - len(row))] for row in rows], np.int64)
        self.tables = np.array(layout.instructions, np.int64).reshape(-1, op.SIGN + 1), table
        self.size = layout.size
        self.longest_buffer = max((residue.stride for residue in residues), default=0)

    def __reduce__(self) -> tuple[type, tuple[Program]]:
        return OnlineCode, (self.program,)


def for_reports(program: Program) -> OnlineCode | None:
    """For the budgets, and for the rules that compare numbers and that a monitor can follow. None if there are none."""
    measured = measured_labels(program.module)
    left_out = {rule.name for rule in program.rules if measured.isdisjoint(rule.labels) or not _is_followed(rule)}
    names = [name for name in program.names if name not in left_out]
    return OnlineCode(Program(program.compiled, names)) if names else None


def _is_followed(rule: RuleProperty) -> bool:
    try:
        _past_forms(rule)
    except UsageError:
        return False
    return True


def _past_forms(rule: RuleProperty) -> list[Node]:
    formulas = [pastified(normal_form(rule.definition, terminated)) for terminated in (False, True)]
    if any(
        len(_unbounded(_signed(residue))) > MOST_VARIABLES for formula in formulas for residue in _residues(formula)
    ):
        raise UsageError(
            f"`{rule.name}` nests more than {MOST_VARIABLES} unbounded operators in a way that no monitor can follow "
            "in little memory: use `spec.robustness` on whole episodes, or leave it out with `spec.select(...)`"
        )
    return formulas


def _residues(formula: Node) -> list[Node]:
    return [node for node in postorder([formula], connected_by) if node.op is Op.UNTIL]


def _signed(residue: Node) -> Node:
    """With a copy of each until for each sign that it stands under, so that the whole rises with every variable."""
    future = future_parts(residue)
    done = {(node, sign): node for node in postorder([residue]) for sign in (1, -1)}
    for node in postorder([residue]):
        for sign in (1, -1) if node in future else ():
            operands = tuple(done[arg, -sign if node.op is Op.NOT else sign] for arg in node.args)
            done[node, sign] = make(
                node.op, operands, _Signed._make((*node.value, sign)) if node.op is Op.UNTIL else None
            )
    return done[residue, 1]


def _unbounded(residue: Node) -> list[Node]:
    return [node for node in postorder([residue]) if node.op is Op.UNTIL and node.value.high is None]


def _inputs(residue: Node) -> list[Node]:
    future = future_parts(residue)
    parts = postorder([residue], lambda node: node.args if node in future or node.op is Op.NOT else ())
    return [node for node in parts if node not in future and node.op is not Op.NOT]


def _residue(root: Node, layout: op.CodeLayout, sources: dict[Node, int], output: int, when: int) -> Residue:
    root = _signed(root)
    future, first = future_parts(root), len(layout.instructions)
    code = op.RowCode(layout, lambda node: node not in future)
    operand, end, unbounded = code.operand(root), len(layout.instructions), _unbounded(root)
    depth = {root: 0}  # how far past the root's position each node is read
    for node in reversed(postorder([root], lambda node: node.args if node in future else ())):
        for arg in node.args if node in future else ():
            depth[arg] = max(depth.get(arg, 0), depth[node] + ((node.value.high or 0) if node.op is Op.UNTIL else 0))
    for variable, node in enumerate(unbounded):
        layout.instructions[code.row_of(node)][op.DEPTH :] = depth[node], variable, node.value.sign
    for node, row in code.inputs.items():
        layout.instructions[row][op.LEFT] = sources[node]
    horizon, values = max(depth.values()), 1 << len(unbounded)
    block = max(horizon, values)
    base = layout.take((end - first) * (block + horizon)) - first * (block + horizon)
    state = layout.take(2 + 2 * values)
    return Residue(first, end, base, block + horizon, block, len(unbounded), state, operand, output, when)
