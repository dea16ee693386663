"""What a rule runs on when its automaton would be too large.

A gate reads formulas about one position, over labels and earlier gates, and has a memory of fixed size. Its outputs are
*derived labels*, which the rule's automata read as they do any other.
"""

from enum import Enum, IntEnum
from typing import NamedTuple

from masa_spec.ir.nodes import Node


class Countdown(NamedTuple):
    """`left S[0:span - 1] right`, as the number of positions for which it will still hold. Unbounded if no `tick`."""

    inputs: tuple[Node, Node]
    span: int
    tick: int


class Delay(NamedTuple):
    """`Y[length]`, as a delay line."""

    inputs: tuple[Node]
    length: int


class Combine(IntEnum):
    AND = 0
    OR = 1
    XOR = 2


class Fill(IntEnum):
    """What a row is taken to hold past the latest position."""

    ZEROS = 0
    ONES = 1
    LATEST = 2


class Instruction(NamedTuple):
    """A new row: `left`, combined with what `right` holds `ahead` positions later."""

    combine: Combine
    left: int
    right: int
    ahead: int = 0
    fill: Fill = Fill.ZEROS


class Ending(Enum):
    """How a formula is read past the latest position. The first four are a buffer's outputs, in order."""

    FAVOURABLE = 0
    UNFAVOURABLE = 1
    TRUNCATED = 2
    TERMINATED = 3
    REPEATED = 4


OUTPUTS = 4
ZEROS, ONES = CONSTANT_ROWS = range(2)


class Buffer(NamedTuple):
    """Future operators, on *rows* of bits. Bit i of a row is a formula's value i positions ago, up to the `horizon`.

    The rows are the constant ones, then one for each input, one for each of `marks` that says whether so many positions
    came before, and one for each instruction. The position that leaves the buffer moves a small automaton, by
    `moves[state][letter]`; bit k of the letter comes from the row `letters[k]`. `outputs[state]` are the rows that say,
    at the oldest position, whether what that state owes holds, for each `Ending`.
    """

    inputs: tuple[Node, ...]
    marks: tuple[int, ...]
    horizon: int
    instructions: tuple[Instruction, ...]
    letters: tuple[int, ...]
    moves: tuple[tuple[int, ...], ...]
    outputs: tuple[tuple[int, ...], ...]
    recovers: bool

    @property
    def longest(self) -> int:
        """Past this, the number of positions since the start no longer matters."""
        return max(self.horizon, *self.marks, 0)


Gate = Countdown | Delay | Buffer


def count_bits(gate: Gate) -> int:
    """Of its memory."""
    if isinstance(gate, Countdown):
        return gate.span.bit_length()
    if isinstance(gate, Delay):
        return gate.length
    rows = len(gate.inputs) + len(gate.marks)
    return rows * (gate.horizon + 1) + gate.longest.bit_length() + (len(gate.moves) - 1).bit_length()
