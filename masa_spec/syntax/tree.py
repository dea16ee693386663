"""The syntax tree. It keeps what the user wrote, parentheses included, and where."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lark import Token

from masa_spec.diagnostics import Issue, Source, Span

_COMMENT_OR_QUOTED = re.compile(r'("[^"\n]*")|(?:#|//).*')


class Expr(NamedTuple):
    """An expression or a part of one. `head` is the place of its operator, and `span` of all of it.

    | kind | value | args |
    |---|---|---|
    | `name`, `quoted`, `number`, `truth` | its text or value | |
    | `absent` (a left-out end of a range), `group` | | none; the inside |
    | `operator` | the short spelling: `G`, `->`, `<=` | operands, then a `bound` if it has one |
    | `bound` | `repeat`, `interval`, `<=` or `<` | its one or two numbers |
    | `range` | | a signal's least and greatest value |
    | `duration` | seconds | |
    | `chain` | a sign for each operand: `+-+`, `**/`, or `-` alone | operands |
    | `power`, `vector` | | base and exponent; items |
    | `quantifier` | `forall` or `exists` | a `variable`; `numbers` (first, last) or `items`; the body |
    | `call`, `choice`, `option` | the name | arguments; the option's value |
    | `reading` | the source | steps: `field` (value: the key), `get`, and `index` of numbers and `slice`s |
    | `probability` | the comparison | bound, path |
    """

    kind: str
    value: Any
    args: tuple["Expr", ...]
    span: Span
    head: Span

    @property
    def operands(self) -> tuple["Expr", ...]:
        return self.args[:-1] if self.bound else self.args

    @property
    def has_key(self) -> bool:
        """Whether it is a step whose first argument is a key in quotes, and so no name."""
        return self.kind in ("get", "index") and self.args[0].kind == "quoted"

    @property
    def bound(self) -> "Expr | None":
        return self.args[-1] if self.args and self.args[-1].kind == "bound" else None


class LabelsStatement(NamedTuple):
    names: tuple[Expr, ...]
    open: bool


class SignalsStatement(NamedTuple):
    signals: tuple[tuple[Expr, Expr | None], ...]  # names and ranges


class Period(NamedTuple):
    duration: Expr


class Import(NamedTuple):
    """The parser replaces it with the statements that it names."""

    name: Expr


class Definition(NamedTuple):
    """`label`, `signal`, `const`, `cost`, `safety`, `recovering safety` or `task`: a name and one expression."""

    keyword: str
    name: Expr
    body: Expr
    range: Expr | None = None  # only of a signal


class Macro(NamedTuple):
    name: Expr
    parameters: tuple[Expr, ...]
    body: Expr


class Library(NamedTuple):
    """Macros that the user's own names hide."""

    macros: tuple[Macro, ...]
    span: Span


class Assume(NamedTuple):
    body: Expr


class ReachAvoidStatement(NamedTuple):
    name: Expr
    reach: Expr
    avoid: Expr | None
    within: Expr | None


class BudgetStatement(NamedTuple):
    name: Expr
    aggregate: Expr
    expected: bool
    strict: bool
    limit: Expr


class PctlStatement(NamedTuple):
    name: Expr
    operator: str
    comparison: str
    bound: Expr | None
    path: Expr


class TracePosition(NamedTuple):
    labels: tuple[Expr, ...]
    repeat: Expr | None


class ClaimSyntax(NamedTuple):
    name: Expr
    outcome: str
    at: Expr | None


class TestStatement(NamedTuple):
    name: Expr
    trace: tuple[TracePosition, ...]
    claims: tuple[ClaimSyntax, ...]
    terminated: bool


class Unreadable(NamedTuple):
    """A statement with a syntax error. Later uses of the `names` that it meant to define are not errors too.

    They are None if they could be any, as for a file that is not found.
    """

    issue: Issue
    names: tuple[str, ...] | None
    tokens: tuple["Word", ...] = ()


NamedStatement = Definition | Macro | ReachAvoidStatement | BudgetStatement | PctlStatement | TestStatement
Statement = NamedStatement | LabelsStatement | SignalsStatement | Period | Import | Library | Assume | Unreadable
_KEYWORDS = {
    Macro: "def",
    ReachAvoidStatement: "reach_avoid",
    BudgetStatement: "budget",
    PctlStatement: "pctl",
    TestStatement: "test",
}


def keyword_of(statement: NamedStatement) -> str:
    return statement.keyword if isinstance(statement, Definition) else _KEYWORDS[type(statement)]


def expressions_in(part: tuple[Any, ...]) -> Iterator[Expr]:
    """Every expression of a statement, or of any part of one, from left to right with each before its operands."""
    stack = [part]
    while stack:
        if isinstance(item := stack.pop(), Expr):
            yield item
            stack += reversed(item.args)
        elif isinstance(item, tuple) and not isinstance(item, Library | Unreadable):
            stack += reversed(item)


def place_of(statement: Statement) -> Span | None:
    """That of its first name or expression."""
    return next((expr.span for expr in expressions_in(statement)), None)


def text_with(expr: Expr, replacements: Iterable[tuple[Span, str]]) -> str:
    """As it is written, on one line and without comments. The `replacements` are from left to right."""
    text, (source, at, end) = "", expr.span
    for span, new in replacements:
        text += source.text[at : span.start] + new
        at = span.end
    return " ".join(_COMMENT_OR_QUOTED.sub(r"\1", text + source.text[at:end]).split())


class Word(Token):
    """A token of the lexer, with its place."""

    __slots__ = ("span",)
    span: Span

    @classmethod
    def of(cls, token: Token, source: Source) -> "Word":
        word = cls(token.type, token.value, token.start_pos, token.line)
        word.span = Span(source, token.start_pos or 0, token.end_pos or 0)
        return word
