"""The formatter's second half: breaks a statement that is too long, or that holds comments, at its loosest joints."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from masa_spec.util.text import display_width

WIDTH, INDENT, _MOST_INDENT = 120, 4, 40

# A line may start with each of these kinds of token, or after a comma. The loosest come first.
_JOINTS = (
    "EXPECT AVOID WITHIN",
    "ITEM _LBRACE",
    "IFF",
    "IMPLIES",
    "_OR",
    "_AND",
    "INFIX",
    "COMPARE",
    "PLUS MINUS",
    "TIMES DIVIDE MODULO",
)
_LOOSENESS = {kind: rank for rank, kinds in enumerate(_JOINTS) for kind in kinds.split()}
_FILLED = _LOOSENESS["ITEM"]  # the items of a list share lines


class Piece(NamedTuple):
    """A token, with the comments on the lines above it and at the end of its line."""

    text: str
    kind: str
    spaced: bool
    may_start_line: bool
    above: list[str]
    trailing: str


def lines_of(pieces: list[Piece]) -> Iterator[str]:
    """Of one statement, without the comments above its first token."""
    indents, line, indent = _Breaker(pieces).indents, pieces[0].text, 0
    for at, (before, piece) in enumerate(pairwise(pieces), 1):
        if at not in indents and not before.trailing and not piece.above:
            line += f" {piece.text}" if piece.spaced else piece.text
            continue
        yield _with_comment(line, before.trailing)
        indent = indents.get(at, indent)
        margin = " " * indents.get(at, indent + INDENT)
        yield from (margin + comment for comment in piece.above)
        line = margin + piece.text
    yield _with_comment(line, pieces[-1].trailing)


def _with_comment(line: str, comment: str) -> str:
    return f"{line}  {comment}" if comment else line


class _Breaker:
    """`indents` has the indent of each piece that starts a line."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces, self.indents = pieces, dict[int, int]()
        self._widths = [0, *accumulate(display_width(piece.text) + piece.spaced for piece in pieces)]
        self._comments = [0, *accumulate(bool(a.trailing or b.above) for a, b in pairwise(pieces))]
        self._closers: dict[int, int] = {}
        opened = []
        for at, piece in enumerate(pieces):
            if piece.text in ("(", "[", "{"):
                opened.append(at)
            elif piece.text in (")", "]", "}"):
                self._closers[opened.pop()] = at
        self._break(0, len(pieces), 0, INDENT)

    def _fits(self, start: int, end: int, indent: int) -> bool:
        width = indent + self._widths[end] - self._widths[start] - self._pieces[start].spaced
        return width <= WIDTH and self._comments[end - 1] == self._comments[start]

    def _break(self, start: int, end: int, indent: int, further: int) -> None:
        """The first of the lines for these pieces has `indent`, and any others at their own level have `further`."""
        if start:
            self.indents[start] = indent
        if self._fits(start, end, indent) or indent > _MOST_INDENT:
            return
        outer = list(self._outside_brackets(start, end))
        colon = next((at for at in outer[:-1] if self._pieces[at].text in (":", "=")), None)
        if joints := self._loosest([at for at in outer[1:] if colon is None or at < colon]):
            self._at_joints(start, joints, end, indent, further)
        elif colon is not None and self._stands_alone(colon + 1, end, indent + INDENT):
            self._break(start, colon + 1, indent, further)
            self._break(colon + 1, end, indent + INDENT, indent + INDENT)
        elif (opener := self._widest_brackets(outer, end)) is not None:
            closer = self._closers[opener]
            self._break(start, opener + 1, indent, further)
            self._break(opener + 1, closer, indent + INDENT, indent + INDENT)
            self._break(closer, end, indent, further)

    def _outside_brackets(self, at: int, end: int) -> Iterator[int]:
        while at < end:
            yield at
            at = self._closers.get(at, at + 1)

    def _looseness(self, at: int) -> int | None:
        piece = self._pieces[at]
        return _LOOSENESS.get("ITEM" if self._pieces[at - 1].text == "," else piece.kind) if piece.spaced else None

    def _loosest(self, places: list[int]) -> list[int]:
        ranks = {at: rank for at in places if (rank := self._looseness(at)) is not None}
        least = min(ranks.values(), default=None)
        return [at for at, rank in ranks.items() if rank == least]

    def _at_joints(self, start: int, joints: list[int], end: int, indent: int, further: int) -> None:
        is_list = self._looseness(joints[0]) == _FILLED
        for joint, following in pairwise([*joints, end]):
            if not (is_list and self._fits(start, following, indent)):
                self._break(start, joint, indent, indent + INDENT)
                start, indent = joint, further
        self._break(start, end, indent, indent + INDENT)

    def _stands_alone(self, start: int, end: int, indent: int) -> bool:
        """Whether what follows a `:` or a `=` is better off on lines of its own."""
        has_joints = bool(self._loosest(list(self._outside_brackets(start, end))[1:]))
        return self._pieces[start].spaced and (has_joints or self._fits(start, end, indent))

    def _widest_brackets(self, outer: list[int], end: int) -> int | None:
        widths = {
            at: self._widths[closer] - self._widths[at] + WIDTH * (self._comments[closer] - self._comments[at])
            for at in outer
            if at + 1 < (closer := self._closers.get(at, end)) < end
            and self._pieces[at + 1].may_start_line
            and self._pieces[closer].may_start_line
        }
        return max(widths, key=widths.__getitem__, default=None)
