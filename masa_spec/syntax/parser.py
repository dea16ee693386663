"""Parses a spec one statement at a time, so that an error in one hides none in the others."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files

from lark import Lark, UnexpectedToken

from masa_spec.diagnostics import Issue, Source, Span, replacements
from masa_spec.syntax.builder import TreeBuilder
from masa_spec.syntax.hints import floor_division
from masa_spec.syntax.keywords import STATEMENT_FORMS
from masa_spec.syntax.soft_keywords import NAMES, mark_keywords, mark_units
from masa_spec.syntax.sources import MAX_BYTES, patterns, read_source, too_long
from masa_spec.syntax.syntax_errors import diagnose, starts_line
from masa_spec.syntax.tree import Expr, Import, Library, Macro, Statement, Unreadable, Word
from masa_spec.util.text import closest, shorten

MAX_IMPORT_DEPTH = 50
MAX_NESTING = 200
MAX_ISSUES = 100

_KEYWORDS = frozenset(map(str.upper, STATEMENT_FORMS))


def too_deep(span: Span) -> Issue:
    hint = "chains of `&`, `|` and `+` and counts such as `X[300]` do not nest"
    return Issue("limit", span, f"this is nested past the limit of {MAX_NESTING} deep", hint)


def tokenise(source: Source) -> list[Word]:
    """It never raises. Only white space and comments lie between the tokens."""
    lexer = _lark().parse_interactive(source.text, "start").lexer_thread
    tokens = [Word.of(token, source) for token in lexer.lex(None)]
    mark_keywords(tokens)
    return tokens


def split_statements(tokens: list[Word]) -> Iterator[list[Word]]:
    start = 0
    while start < len(tokens):
        end = _statement_end(tokens, start)
        yield tokens[start:end]
        start = end


@lru_cache(maxsize=1)  # each of a file's errors may ask
def statement_spans(source: Source) -> list[Span]:
    return [tokens[0].span.through(tokens[-1].span) for tokens in split_statements(tokenise(source))]


def parse(
    source: Source,
    imported: list[Source] | None = None,
    more: Sequence[Source] = (),
    unsaved: Mapping[str, str] | None = None,
) -> list[Statement]:
    """The statements of a text, with those of each imported file in its place, and then those of `more` texts.

    It never raises: what cannot be read becomes an `Unreadable` statement. Those files are added to `imported`.
    `unsaved` has texts by real path, which are imported in place of those files.
    """
    parser = _Parser([] if imported is None else imported, unsaved or {})
    parser.read(source, Span(source, 0, 1))
    for other in more:
        parser.read_alone(other)
    return parser.statements


class _Parser:
    def __init__(self, imported: list[Source], unsaved: Mapping[str, str]) -> None:
        self.statements: list[Statement] = []
        self._imported, self._unsaved = imported, unsaved
        self._open: list[str] = []  # the files that are being read, outermost first
        self._finished: set[str] = set()
        self._consts: set[str] = set()
        self._numbers = {"obs", "action"}  # and the signals
        self._bytes = self._failures = 0
        self._has_period = False

    def read(self, source: Source, place: Span) -> None:
        self._bytes += len(source.text.encode(errors="replace"))
        if self._bytes > MAX_BYTES:
            self.statements.append(Unreadable(too_long(place), None))
            return
        tokens = tokenise(source)
        self._open.append(source.name)
        start = 0
        while start < len(tokens) and self._failures < MAX_ISSUES:
            start = self._statement(tokens, start)
        self._open.pop()

    def read_alone(self, source: Source) -> None:
        """A text that has a limit on its size to itself, and that must be one statement."""
        before, self._bytes = len(self.statements), 0
        self.read(source, Span(source, 0, 1))
        if len(self.statements) > before + 1 and not self._failures:
            whole = Span(source, 0, len(source.text))
            self._fail(Issue("syntax", whole, "this is more than one formula", "give each as a text of its own"), ())

    def _statement(self, tokens: list[Word], start: int) -> int:
        """Gives where the next one starts."""
        end = _statement_end(tokens, start)
        own = tokens[start:end]
        if own[0] == "const":
            self._consts.update(own[1:2])
        elif own[0] in ("signal", "signals"):
            self._numbers.update(own[1:2] if own[0] == "signal" else (word for word in own if word.type == "NAME"))
        else:  # a name of the user's hides a reading
            self._numbers.difference_update(own if own[0] == "labels" else own[1:2] if own[0] != "assume" else ())
        self._has_period |= own[0].type == "PERIOD"
        if self._has_period:
            mark_units(own)
        try:
            if slip := floor_division(own, self._consts, self._numbers):
                raise slip
            statements = _parse_statement(tokens, start, end)
        except Issue as issue:
            while end < len(tokens) and not _surely_starts_statement(tokens, end):
                end += 1
            self._fail(issue, _names_meant(tokens[start:end]), tokens[start:end])
            return end
        for statement in statements:
            if isinstance(statement, Import):
                self._import(statement.name)
            else:
                self.statements.append(statement)
        return end

    def _fail(self, issue: Issue, names: tuple[str, ...] | None, tokens: Sequence[Word] = ()) -> None:
        self.statements.append(Unreadable(issue, names, tuple(tokens)))
        self._failures += 1

    def _import(self, name: Expr) -> None:
        try:
            if name.kind == "quoted":
                self._import_file(os.path.join(os.path.dirname(name.span.source.name), name.value), name.span)
            elif name.value == "patterns":
                self.statements.append(Library(_library(), name.span))
            else:
                hint = f'the one library is `patterns`; a file goes in quotes: `import "{name.value}.masa"`'
                fixes = replacements(name.span, closest(name.value, ["patterns"]), f'"{name.value}.masa"')
                raise Issue("import", name.span, f"there is no library `{name.value}`", hint, fixes)
        except Issue as issue:
            self._fail(issue, None)

    def _import_file(self, path: str, place: Span) -> None:
        if not os.path.isfile(path) and os.path.abspath(path) not in self._unsaved:
            hint = "a path is relative to the importing file, or for `ms.compile` to the working directory"
            hint = "for the bundled macros, write `import patterns`" if path.endswith("patterns") else hint
            fixes = replacements(place, "patterns" if path.endswith("patterns") else None)
            raise Issue("import", place, f"there is no file `{shorten(path, 200)}`", hint, fixes)
        real = os.path.realpath(path)
        if real in self._finished:
            return
        if real in (chain := list(map(os.path.realpath, self._open))):
            cycle = " imports ".join([*self._open[chain.index(real) :], path])
            raise Issue("import", place, f"imports go round in a cycle: {shorten(cycle, 300)}", "remove one of them")
        if len(self._open) > MAX_IMPORT_DEPTH:
            raise Issue("limit", place, f"imports are nested past the limit of {MAX_IMPORT_DEPTH} deep")
        try:
            text = self._unsaved.get(real)
            source = read_source(path, place.order) if text is None else Source.of(text, path, place.order)
        except OSError as error:
            raise Issue("import", place, f"`{shorten(path, 200)}` cannot be read ({error.strerror})") from None
        self._imported.append(source)
        self.read(source, place)
        self._finished.add(real)


@cache
def _library() -> tuple[Macro, ...]:
    return tuple(statement for statement in parse(patterns()) if isinstance(statement, Macro))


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
    return following.type in NAMES and not starts_line(tokens[at], following)


def _names_meant(tokens: list[Word]) -> tuple[str, ...]:
    names = [token.strip('"') for token in tokens if token.type in NAMES]
    defines_one = (
        tokens[0].type in _KEYWORDS - {"LABELS", "LABEL", "SIGNALS"} and len(tokens) > 1 and tokens[1].type in NAMES
    )
    return tuple(names[:1] if defines_one else names)
