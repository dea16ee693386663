"""Places and diagnostics, between the compiler's terms and the protocol's."""

import os
from bisect import bisect_right
from importlib.resources import files
from itertools import accumulate

from lsprotocol import types
from pygls.uris import from_fs_path
from pygls.workspace import PositionCodec

from masa_spec.diagnostics import Diagnostic, Edit, Span
from masa_spec.editor.jobs import FileDiagnostic
from masa_spec.syntax.sources import PATTERNS

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class TextMap:
    """Converts offsets in a `Source.text`. Columns are in UTF-16 units, unless the editor has asked for others.

    pygls also ends lines at form feeds and Unicode's separators, which the protocol does not.
    """

    def __init__(self, text: str, codec: PositionCodec, has_mark: bool = False) -> None:
        self._lines, self._units = text.split("\n"), codec.client_num_units
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._mark = self._units("\ufeff") if has_mark else 0  # which an editor may have kept, and a `Source` has not

    def position(self, offset: int) -> types.Position:
        line = min(bisect_right(self._starts, offset), len(self._lines)) - 1
        before = self._lines[line][: offset - self._starts[line]]
        return types.Position(
            line, (len(before) if before.isascii() else self._units(before)) + (0 if line else self._mark)
        )

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self._lines):
            return self._starts[-1] - 1
        ends = list(accumulate(map(self._units, self._lines[position.line])))
        return self._starts[position.line] + bisect_right(
            ends, position.character - (0 if position.line else self._mark)
        )

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def edit(self, edit: Edit) -> types.TextEdit:
        return types.TextEdit(self.range(edit.start, edit.end), edit.text)

    def diagnostic(self, found: FileDiagnostic) -> types.Diagnostic:
        """One in an imported file shows at the import."""
        own, related = found.diagnostic, None
        message = f"{own.message}\n{own.hint}" if own.hint else own.message
        if found.imported_at is None:
            start = self._starts[own.line - 1] + own.column - 1
            place = self.range(start, start + own.length)
        else:
            line = self.position(found.imported_at).line
            place = self.range(found.imported_at, self._starts[line + 1] - 1)
            message = f"in {os.path.basename(own.file)}, line {own.line}: {message}"
            related = [types.DiagnosticRelatedInformation(self._elsewhere(own), own.message)]
        severity = _SEVERITIES[own.severity]
        return types.Diagnostic(place, message, severity, own.code, source="masa-spec", related_information=related)

    def _elsewhere(self, diagnostic: Diagnostic) -> types.Location:
        start = types.Position(diagnostic.line - 1, self._units(diagnostic.source_line[: diagnostic.column - 1]))
        return types.Location(uri_of(diagnostic.file), types.Range(start, start))

    def span(self, span: Span) -> types.Range:
        return self.range(span.start, span.end)


def uri_of(path: str) -> str:
    if path == PATTERNS:
        path = str(files("masa_spec.syntax") / "patterns.masa")
    return from_fs_path(os.path.abspath(path)) or path
