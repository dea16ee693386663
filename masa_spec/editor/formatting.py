"""The formatter. It changes only white space and `;`, and checks its result before it gives it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from masa_spec.automata.alphabet import Alphabet
from masa_spec.diagnostics import Issue, Source, Span, SpecError, UsageError
from masa_spec.editor.line_breaks import Piece, lines_of
from masa_spec.editor.spacing import Spacing
from masa_spec.editor.workspace import Workspace, as_imported
from masa_spec.lowering.statements import Analysis, check
from masa_spec.syntax import tree
from masa_spec.syntax.parser import split_statements, tokenise
from masa_spec.syntax.tree import Word

_LINE_END = "\n\x0b\x0c\x85\u2028\u2029"
_COMMENT_OR_LINE_END = re.compile(f"(?:#|//)[^{_LINE_END}]*|[{_LINE_END}]")


class Gap(NamedTuple):
    """What lies before a token: a comment on the line of the token before, and whole lines, of which some are empty."""

    trailing: str
    lines: list[str]


class Appearance(NamedTuple):
    """A file, as part of a spec that has been checked."""

    analysis: Analysis
    source: Source

    def inline_labels(self) -> Iterator[tuple[str, Span | None]]:
        """Each name, and its place if that is in this file."""
        module = self.analysis.partial
        for name in module.inline:
            yield name, module.spans[name] if module.spans[name].source is self.source else None


def format_source(source: Source, workspace: Workspace | None = None, importers: Sequence[str] = ()) -> str:
    """The text in the one layout. Raises `SpecError` if it has errors, alone and in each file that imports it."""
    workspace = workspace or Workspace()
    appearances = _appearances(source, workspace, importers)
    analysis, own = appearances[0]
    statements = [s for s in analysis.statements if (place := tree.place_of(s)) and place.source is own]
    inline_labels = [label for appearance in appearances for label in appearance.inline_labels()]
    everything = tokenise(source)
    tokens = [token for token in everything if token != ";"]
    meaning = _meaning(source, everything, appearances)

    def keeps_meaning(text: str) -> bool:
        if text == source.text:
            return True
        new = Source(text, source.name)
        try:
            return _meaning(new, tokenise(new), _appearances(new, workspace.with_text(new), importers)) == meaning
        except SpecError:
            return False

    text = _laid_out(source, tokens, Spacing(tokens, statements, inline_labels))
    if keeps_meaning(text):
        return text
    # Some tokens mean another thing once they meet, as in `1. ..2` or `const K = 9; // 3`.
    spacing = Spacing(everything, (), ())
    spacing.fix_all()
    text = _laid_out(source, everything, spacing)
    if keeps_meaning(text):
        return text
    raise UsageError(f"{source.name} is left as it is, since laying it out would change its meaning")


def _appearances(source: Source, workspace: Workspace, importers: Sequence[str]) -> list[Appearance]:
    """A file of definitions alone is no error: it is there to be imported."""
    alone = check(source, unsaved=workspace.unsaved)
    errors = [error for error in alone.errors if error.code != "no-property"]
    found = [] if errors else [Appearance(alone, source)]
    if not errors and alone.partial.assumptions:
        try:
            Alphabet(alone.partial)
        except Issue as issue:
            raise issue.as_error() from None
    for analysis in (workspace.check(workspace.source(path)) for path in importers):
        if not analysis.errors and (imported := as_imported(analysis, source.name)):
            found.append(Appearance(analysis, imported))
    if not found:
        raise SpecError(errors)
    return found


def _meaning(source: Source, tokens: list[Word], appearances: list[Appearance]) -> Any:
    """The same tokens give the same tree. Beyond that, only the names of inline labels depend on the layout."""
    comments = [line for gap in _gaps(source, tokens) for line in (gap.trailing, *gap.lines) if line]
    words = [(token.type, _text(token)) for token in tokens if token != ";"]
    return words, comments, [analysis.partial.labels for analysis, _ in appearances]


def _text(token: Word) -> str:
    return "=?" if token.type == "QUERY" else str(token)


def _gaps(source: Source, tokens: list[Word]) -> Iterator[Gap]:
    """One before each token, and one after the last."""
    starts, ends = [0, *(token.span.end for token in tokens)], [token.span.start for token in tokens]
    for start, end in zip(starts, [*ends, len(source.text)], strict=True):
        trailing, lines, line_ends = "", list[str](), 0
        for found in _COMMENT_OR_LINE_END.findall(source.text, start, end):
            if found in _LINE_END:
                line_ends += 1
                if line_ends == 2:
                    lines.append("")
            elif start and not line_ends:
                trailing = found.rstrip()
            else:
                lines.append(found.rstrip())
                line_ends = 0
        yield Gap(trailing, lines)


def _laid_out(source: Source, tokens: list[Word], spacing: Spacing) -> str:
    gaps, lines, start = list(_gaps(source, tokens)), [], 0
    pieces = [
        Piece(_text(token), token.type, spaced, spaced or not fixed, list(filter(None, gap.lines)), after.trailing)
        for token, spaced, fixed, gap, after in zip(tokens, spacing.spaced, spacing.fixed, gaps, gaps[1:], strict=False)
    ]
    for statement in split_statements(tokens):
        lines += gaps[start].lines
        lines += lines_of(pieces[start : start + len(statement)])
        start += len(statement)
    text = "\n".join(lines + gaps[-1].lines).strip("\n")
    return text and f"{text}\n"
