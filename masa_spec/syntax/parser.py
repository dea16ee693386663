"""Parses a spec one statement at a time, so that an error in one hides none in the others."""

from functools import cache
from importlib.resources import files

from lark import Lark, UnexpectedToken

from masa_spec.diagnostics import Issue, Source, Span
from masa_spec.syntax.builder import TreeBuilder
from masa_spec.syntax.hints import floor_division
from masa_spec.syntax.keywords import STATEMENT_FORMS
from masa_spec.syntax.syntax_errors import diagnose, starts_line
from masa_spec.syntax.tree import Statement, Unreadable, Word

MAX_BYTES = 1 << 20
MAX_NESTING = 200
MAX_ISSUES = 100

_KEYWORDS = frozenset(map(str.upper, STATEMENT_FORMS))
_NAMES = ("NAME", "QUOTED")


def too_long(source: Source) -> Issue:
    hint = "shorten it with `def` macros"
    return Issue("limit", Span(source, 0, 1), "the spec is past the limit of 1 MB of text", hint)


def too_deep(span: Span) -> Issue:
    hint = "chains of `&`, `|` and `+` and counts such as `X[300]` do not nest"
    return Issue("limit", span, f"this is nested past the limit of {MAX_NESTING} deep", hint)


def parse(source: Source) -> list[Statement]:
    """The statements of a text. It never raises: what cannot be read becomes an `Unreadable` statement."""
    if len(source.text.encode(errors="replace")) > MAX_BYTES:
        return [Unreadable(too_long(source), ())]
    lexer = _lark().parse_interactive(source.text, "start").lexer_thread
    tokens = [Word.of(token, source) for token in lexer.lex(None)]
    statements: list[Statement] = []
    consts: set[str] = set()
    start = failures = 0
    commented = "//" in source.text
    while start < len(tokens) and failures < MAX_ISSUES:
        end = _statement_end(tokens, start)
        if tokens[start] == "const":
            consts.update(tokens[start + 1 : start + 2])
        try:
            if commented and (slip := floor_division(tokens[start:end], consts)):
                raise slip
            statements += _parse_statement(tokens, start, end)
        except Issue as issue:
            while end < len(tokens) and not _surely_starts_statement(tokens, end):
                end += 1
            statements.append(Unreadable(issue, _names_meant(tokens[start:end])))
            failures += 1
        start = end
    return statements


@cache
def _lark() -> Lark:
    grammar = (files("masa_spec.grammars") / "masa.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=["start", "stray"], transformer=TreeBuilder())


def _statement_end(tokens: list[Word], start: int) -> int:
    end = start + 1
    if tokens[start].type == "RECOVERING" and tokens[end : end + 1] == ["safety"]:
        end += 1
    while end < len(tokens) and tokens[end].type not in _KEYWORDS:
        end += 1
    return end


def _parse_statement(tokens: list[Word], start: int, end: int) -> list[Statement]:
    parser = _lark().parse_interactive("", "start")
    at, depth = start, 0
    try:
        for at in range(start, end):
            token = tokens[at]
            depth += (token.type == "LPAR") - (token.type == "RPAR")
            if depth > MAX_NESTING:
                raise too_deep(token.span)
            parser.feed_token(token)
        at = end
        return parser.feed_eof(tokens[end - 1])
    except UnexpectedToken as error:
        raise diagnose(tokens[start:at], tokens[at : at + 3], error.expected, ended=at == end) from None


def _surely_starts_statement(tokens: list[Word], at: int) -> bool:
    """After an error, a keyword may be a misused name. It is not if it leads its line or is followed by a name."""
    if tokens[at].type not in _KEYWORDS or at + 1 == len(tokens) or tokens[at - 1].type == "RECOVERING":
        return False
    following = tokens[at + 1]
    if starts_line(tokens[at - 1], tokens[at]):
        return following.type not in ("_COMMA", "RPAR", "_AND", "_OR")
    return following.type in _NAMES and not starts_line(tokens[at], following)


def _names_meant(tokens: list[Word]) -> tuple[str, ...]:
    names = [token.strip('"') for token in tokens if token.type in _NAMES]
    defines_one = tokens[0].type in _KEYWORDS - {"LABELS", "LABEL"} and len(tokens) > 1 and tokens[1].type in _NAMES
    return tuple(names[:1] if defines_one else names)
