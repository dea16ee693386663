"""A file's statements as a list of names, and what a hover says of them without compiling anything."""

from typing import NamedTuple

from masa_spec.diagnostics import Span
from masa_spec.editor.occurrences import Binding, NameIndex, bindings_of
from masa_spec.editor.workspace import Workspace
from masa_spec.syntax import tree
from masa_spec.syntax.english import English
from masa_spec.syntax.keywords import PROPERTY_KEYWORDS
from masa_spec.syntax.parser import split_statements, statement_spans, tokenise
from masa_spec.util.text import code_span


class Heading(NamedTuple):
    binding: Binding
    name: Span
    whole: Span


class Description(NamedTuple):
    """Paragraphs of Markdown about the text at `span`. `rule` names the property whose size should follow, if any."""

    span: Span
    paragraphs: list[str]
    rule: str | None = None


def outline(path: str, workspace: Workspace) -> list[Heading]:
    index = NameIndex(workspace.source(path), workspace)
    bindings = (binding for statement in index.statements for binding in bindings_of(statement))
    own = {b.span.start: b for b in bindings if b.span is not None and b.span.source is index.source}
    headings = []
    for tokens in split_statements(tokenise(index.source)):
        for name in (token.span for token in tokens if token.span.start in own):
            binding, whole = own[name.start], tokens[0].span.through(tokens[-1].span)
            headings.append(Heading(binding, name, name if binding.kind in ("labels", "signals") else whole))
    return headings


def describe(path: str, offset: int, workspace: Workspace) -> Description | None:
    """A name's definition; or else the statement at the cursor, after the part of it whose operator is there."""
    index = NameIndex(workspace.source(path), workspace)
    english, use = English(index.statements), index.at(offset)
    statement, whole = _statement_at(index, offset)
    parts = (part for part in tree.expressions_in(statement or ()) if part.head.start <= offset < part.head.end)
    part = next((part for part in parts if part.args and part.kind != "group" and part.value not in ("&", "|")), None)
    reading = english.of_part(part) if part is not None else ""
    paragraphs = [f"{code_span(part.span.quote())}: {reading}"] if part is not None and reading else []
    if use is not None and use.binding.statement is not None and offset < use.span.end:
        if use.binding.is_local:
            return Description(use.span, [f"{use.binding.kind} {code_span(use.binding.name)}"])
        return _definition(use.binding, use.span, english, paragraphs)
    if statement is None or whole is None:
        return None
    if isinstance(statement, tree.NamedStatement):
        return _definition(next(bindings_of(statement)), part.span if part and reading else whole, english, paragraphs)
    paragraphs += filter(None, [english.of_statement(statement)])
    return Description(whole, paragraphs) if paragraphs else None


def _definition(binding: Binding, span: Span, english: English, paragraphs: list[str]) -> Description:
    statement, title = binding.statement, binding.name
    if isinstance(statement, tree.Macro) or (
        binding.kind in ("label", "signal", "const", "cost") and isinstance(statement, tree.Definition)
    ):
        title = statement.name.span.through(statement.body.span).quote(200)
    kind = {"labels": "declared label", "signals": "declared signal"}.get(binding.kind, binding.kind)
    reading = "" if statement is None else english.of_statement(statement)
    rule = binding.name if binding.kind in PROPERTY_KEYWORDS else None
    return Description(span, [*paragraphs, f"**{kind}** {code_span(title)}", *filter(None, [reading])], rule)


def _statement_at(index: NameIndex, offset: int) -> tuple[tree.Statement | None, Span | None]:
    for whole in statement_spans(index.source):
        if whole.start <= offset < whole.end:
            firsts = ((statement, tree.place_of(statement)) for statement in index.statements)
            return next((statement for statement, span in firsts if span and whole.holds(span)), None), whole
    return None, None
