"""Places in a spec, messages about them, and the exceptions."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from masa_spec.wording import printable, shorten

_SHOWN_DIAGNOSTICS = 20
_SHOWN_COLUMNS = 60  # on each side of the caret


class Span(NamedTuple):
    """Offsets into a source's text; `end` is exclusive."""

    start: int
    end: int


class Mistake(Exception):
    """A fault at a span. Passes raise or collect these; `Source.error` turns them into a `SpecError`."""

    def __init__(self, code: str, span: Span, message: str, hint: str = "") -> None:
        super().__init__(code, span, message, hint)
        self.code, self.span, self.message, self.hint = code, span, message, hint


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

    def __str__(self) -> str:
        at = self.column - 1
        before, after = self.source_line[:at], self.source_line[at:]
        if len(before) > _SHOWN_COLUMNS:
            before = "..." + before[-_SHOWN_COLUMNS:]
        after = shorten(after, _SHOWN_COLUMNS + max(0, _SHOWN_COLUMNS - len(before)))
        caret = " " * _width(printable(before)) + "^" * max(1, _width(printable(after[: self.length])))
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


class UnknownNameError(UsageError, KeyError):
    """There is no property of that name."""


class OptionError(MasaError, TypeError):
    """A keyword is unknown or missing."""


class MissingLibraryError(MasaError, ModuleNotFoundError):
    """An optional library is not installed."""


class MissingFileError(MasaError, FileNotFoundError):
    """A spec or log file does not exist."""


@dataclass(frozen=True)
class Source:
    """A spec's text, with `\\n` line ends, and the name that errors call it by."""

    text: str
    name: str = "<spec>"

    def quote(self, span: Span, limit: int = 100) -> str:
        """The text at `span`, on one line."""
        return shorten(" ".join(self.text[span.start : span.end].split()), limit)

    def line_of(self, span: Span) -> int:
        return self.text.count("\n", 0, span.start) + 1

    def error(self, *mistakes: Mistake) -> SpecError:
        return SpecError([self._diagnostic(mistake) for mistake in mistakes])

    def warnings(self, mistakes: Iterable[Mistake]) -> list[Diagnostic]:
        return [replace(self._diagnostic(mistake), severity="warning") for mistake in mistakes]

    def _diagnostic(self, mistake: Mistake) -> Diagnostic:
        start, end = mistake.span
        line_start = self.text.rfind("\n", 0, start) + 1
        line_end = self.text.find("\n", start)
        line = self.text[line_start : line_end if line_end >= 0 else None]
        place = self.name, self.line_of(mistake.span), start - line_start + 1
        return Diagnostic(mistake.code, *place, mistake.message, mistake.hint, line, end - start)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
