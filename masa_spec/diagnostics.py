"""Places in a spec, messages about them, and the exceptions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from masa_spec.util.text import closest, did_you_mean, display_width, printable, shorten

_SHOWN_DIAGNOSTICS = 20
_SHOWN_COLUMNS = 60  # on each side of the caret


@dataclass(frozen=True, eq=False)
class Source:
    """A spec's text, with `\\n` line ends, and the name that errors call it by.

    `imported_at` is the `order` of the statement that imported it.
    """

    text: str
    name: str = "<spec>"
    imported_at: tuple[int, ...] = ()

    @classmethod
    def of(cls, text: str, name: str = "<spec>", imported_at: tuple[int, ...] = ()) -> "Source":
        """From text with any line ends, and perhaps a byte-order mark."""
        return cls(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), name, imported_at)


class Span(NamedTuple):
    """A place in a file, as offsets into its text; `end` is exclusive."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def order(self) -> tuple[int, ...]:
        """Sorts places as if each imported file stood where it is imported."""
        return *self.source.imported_at, self.start

    def line_seen_from(self, other: "Span") -> str:
        return f"line {self.line}" + ("" if other.source is self.source else f" of {self.source.name}")

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def quote(self, limit: int = 100) -> str:
        """Its text, on one line."""
        return shorten(" ".join(self.text.split()), limit)

    def through(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def holds(self, inner: "Span") -> bool:
        return inner.source is self.source and self.start <= inner.start and inner.end <= self.end


class Edit(NamedTuple):
    """New text for the characters from `start` up to `end` of a file, counted as in `Source.text`."""

    start: int
    end: int
    text: str


class Fix(NamedTuple):
    """A rewrite that a hint suggests. Its edits are to the diagnostic's file, in order, and do not overlap."""

    title: str
    edits: tuple[Edit, ...]

    @classmethod
    def replacing(cls, span: Span, text: str) -> "Fix":
        return cls(f"Write `{shorten(' '.join(text.split()))}`", (Edit(span.start, span.end, text),))


def replacements(span: Span, *texts: str | None) -> list[Fix]:
    """A fix for each of `texts` that there is."""
    return [Fix.replacing(span, text) for text in texts if text]


def edited(text: str, edits: Iterable[Edit]) -> str:
    pieces, at = list[str](), 0
    for start, end, new in edits:
        pieces += text[at:start], new
        at = end
    return "".join([*pieces, text[at:]])


class Issue(Exception):
    """An error or a warning at a span, as passes raise or collect it. Users get it as a `Diagnostic`."""

    def __init__(self, code: str, span: Span, message: str, hint: str = "", fixes: Iterable[Fix] = ()) -> None:
        super().__init__(code, span, message, hint)
        self.code, self.span, self.message, self.hint, self.fixes = code, span, message, hint, tuple(fixes)

    @classmethod
    def misspelt(
        cls, code: str, span: Span, message: str, word: str, known: Iterable[str], spell: Callable[[str], str] = str
    ) -> "Issue":
        """For a `word`, at `span`, that should be one of `known`."""
        known = list(known)
        match = closest(word, known)
        return cls(code, span, message, did_you_mean(word, known), replacements(span, match and spell(match)))

    def diagnostic(self, severity: str = "error") -> "Diagnostic":
        source, start, end = self.span
        line_start, line_end = source.text.rfind("\n", 0, start) + 1, source.text.find("\n", start)
        line = source.text[line_start : line_end if line_end >= 0 else None]
        place = source.name, self.span.line, start - line_start + 1
        return Diagnostic(self.code, *place, self.message, self.hint, line, end - start, severity, self.fixes)

    def as_error(self) -> "SpecError":
        return SpecError([self.diagnostic()])


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning about a spec. `line` and `column` count from 1, and `code` is stable across releases."""

    code: str
    file: str
    line: int
    column: int
    message: str
    hint: str
    source_line: str
    length: int
    severity: str = "error"
    fixes: tuple[Fix, ...] = ()

    def __str__(self) -> str:
        at = self.column - 1
        before, after = self.source_line[:at], self.source_line[at:]
        if len(before) > _SHOWN_COLUMNS:
            before = "..." + before[-_SHOWN_COLUMNS:]
        after = shorten(after, _SHOWN_COLUMNS + max(0, _SHOWN_COLUMNS - len(before)))
        caret = " " * display_width(printable(before)) + "^" * max(1, display_width(printable(after[: self.length])))
        margin = " " * len(str(self.line))
        lines = [
            f"{self.file}:{self.line}:{self.column}: {self.severity}[{self.code}]: {self.message}",
            f" {self.line} | {before}{after}",
            f" {margin} | {caret}",
        ]
        if self.hint:
            lines.append(f" {margin} = help: {self.hint}")
        return "\n".join(map(printable, lines))


class MasaError(Exception):
    """The root of every error that masa-spec raises."""

    def __str__(self) -> str:
        return "\n".join(map(printable, str(self.args[0] if self.args else "").split("\n")))


class SpecError(MasaError, ValueError):
    """A spec does not compile. `diagnostics` has every error found, and the text shows each in its line."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        shown = [str(diagnostic) for diagnostic in self.diagnostics[:_SHOWN_DIAGNOSTICS]]
        if hidden := len(self.diagnostics) - len(shown):
            shown.append(f"... and {hidden} more")
        return "\n\n".join(shown)


class SpecWarning(UserWarning):
    """A spec compiles, but probably does not say what was meant."""


class LabelError(MasaError, ValueError):
    """Labels or readings given at run time do not fit the spec."""


class UsageError(MasaError, ValueError):
    """An argument is wrong, or a call came at the wrong time."""


class NoSafePolicyError(UsageError):
    """No policy keeps the properties in this model."""


class UnknownNameError(UsageError, KeyError):
    """There is no property of that name."""


class NoSuchMemberError(UsageError, AttributeError):
    """A property or a status was asked for what only another kind has."""


class OptionError(MasaError, TypeError):
    """A keyword is unknown or missing."""


class MissingLibraryError(MasaError, ModuleNotFoundError):
    """An optional library is not installed."""


class MissingFileError(MasaError, FileNotFoundError):
    """A spec or log file does not exist."""
