"""The language server's handlers: one for each message of the protocol that it answers."""

import asyncio
import logging
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from masa_spec.diagnostics import Edit, Source, UsageError
from masa_spec.editor import jobs, renaming
from masa_spec.editor.completion import complete
from masa_spec.editor.documents import Document, SpecServer
from masa_spec.editor.occurrences import NameIndex, Occurrence
from masa_spec.editor.outline import describe, outline
from masa_spec.editor.protocol import TextMap
from masa_spec.editor.workspace import Workspace
from masa_spec.syntax.keywords import PROPERTY_KEYWORDS

T = TypeVar("T")
Item, Symbol = types.CompletionItemKind, types.SymbolKind

_PATIENCE = 2.0  # seconds that a hover waits for a property's size
_KINDS = {
    **dict.fromkeys(PROPERTY_KEYWORDS, (Item.Property, Symbol.Property)),
    **dict.fromkeys(("labels", "label"), (Item.Variable, Symbol.Boolean)),
    **dict.fromkeys(("signals", "signal", "cost"), (Item.Variable, Symbol.Number)),
    **dict.fromkeys(("def", "pattern", "function"), (Item.Function, Symbol.Function)),
    "const": (Item.Constant, Symbol.Constant),
    "test": (Item.Method, Symbol.Method),
    "keyword": (Item.Keyword, Symbol.Key),
    "file": (Item.File, Symbol.File),
}
_OTHER_KIND = Item.Variable, Symbol.Variable
_HANDLERS: list[tuple[str, Any, Callable[..., Any]]] = []


def serve() -> None:
    """On standard input and output, until the editor leaves."""
    server = SpecServer(version("masa-spec"))
    for method, options, handler in _HANDLERS:
        server.feature(method, options)(handler)
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as replies:  # pygls closes the stream that it is given
            server.start_io(stdout=replies)
    finally:
        server.stop_work()


def _handles(method: str, options: Any = None) -> Callable[[Callable[..., T]], Callable[..., T]]:
    def register(handler: Callable[..., T]) -> Callable[..., T]:
        _HANDLERS.append((method, options, handler))
        return handler

    return register


@_handles(types.INITIALIZED)
def _initialized(ls: SpecServer, _: Any) -> None:
    ls.start(ls.checker.run(jobs.warm_up, False))
    ls.start(ls.answerer.run(jobs.warm_up, True))


@_handles(types.SHUTDOWN)
def _shutdown(ls: SpecServer, _: Any) -> None:
    # The loop may close before the stopped process has gone, which asyncio would warn of.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    ls.stop_work()


@_handles(types.TEXT_DOCUMENT_DID_OPEN)
def _opened(ls: SpecServer, params: types.DidOpenTextDocumentParams) -> None:
    item = params.text_document
    document = ls.documents[item.uri] = ls.document(item.uri)
    document.text, document.version = item.text, item.version
    ls.changed(document, is_edit=False)


@_handles(types.TEXT_DOCUMENT_DID_CHANGE)
def _edited(ls: SpecServer, params: types.DidChangeTextDocumentParams) -> None:
    document = ls.documents[params.text_document.uri]
    document.text, document.version = ls.workspace.get_text_document(document.uri).source, params.text_document.version
    ls.changed(document, is_edit=True)


@_handles(types.TEXT_DOCUMENT_DID_SAVE)
def _saved(ls: SpecServer, params: types.DidSaveTextDocumentParams) -> None:
    ls.changed(ls.documents.get(params.text_document.uri), is_edit=False)


@_handles(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(ls: SpecServer, params: types.DidCloseTextDocumentParams) -> None:
    ls.close(params.text_document.uri)


@_handles(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _files_changed(ls: SpecServer, _: Any) -> None:
    ls.changed(None, is_edit=False)


async def _at_cursor(ls: SpecServer, params: Any, function: Callable[[str, int, Workspace], T]) -> tuple[T, TextMap]:
    document = ls.document(params.text_document.uri)
    columns = ls.columns(document)
    return await asyncio.to_thread(function, document.path, columns.offset(params.position), ls.snapshot()), columns


@_handles(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
async def _quick_fixes(ls: SpecServer, params: types.CodeActionParams) -> list[types.CodeAction]:
    """For the diagnostics on the lines in question."""
    document = ls.document(params.text_document.uri)
    if document.refresh is not None:
        await document.checked.wait()
    columns, actions = ls.columns(document), []
    for found in document.diagnostics or ():
        shown = columns.diagnostic(found)
        is_near = shown.range.start.line <= params.range.end.line and params.range.start.line <= shown.range.end.line
        for fix in found.diagnostic.fixes if is_near and found.imported_at is None else ():
            edit = types.WorkspaceEdit({document.uri: list(map(columns.edit, fix.edits))})
            actions.append(types.CodeAction(fix.title, types.CodeActionKind.QuickFix, [shown], edit=edit))
    return actions


@_handles(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["{"]))
async def _completion(ls: SpecServer, params: types.CompletionParams) -> types.CompletionList:
    text = Source.of(ls.document(params.text_document.uri).text).text
    (start, suggestions), columns = await _at_cursor(ls, params, complete)
    end = columns.offset(params.position)
    is_quoted = text[start:end].startswith('"')
    place = columns.range(start, end + (is_quoted and text[end : end + 1] == '"'))
    items = []
    for rank, (word, kind, detail) in enumerate(suggestions):
        bare = word.strip('"')
        item = types.CompletionItem(word, kind=_KINDS.get(kind, _OTHER_KIND)[0], detail=detail or None)
        item.sort_text, item.filter_text = f"{rank:06}", f'"{bare}"' if is_quoted else bare
        item.text_edit = types.TextEdit(place, word)
        items.append(item)
    return types.CompletionList(False, items)


def _name_at(path: str, offset: int, workspace: Workspace) -> Occurrence | None:
    return NameIndex(workspace.source(path), workspace).at(offset)


@_handles(types.TEXT_DOCUMENT_DEFINITION)
async def _definition(ls: SpecServer, params: types.DefinitionParams) -> list[types.Location] | None:
    spans, _ = await _at_cursor(ls, params, renaming.definitions)
    return ls.locations(spans) or None


@_handles(types.TEXT_DOCUMENT_REFERENCES)
async def _references(ls: SpecServer, params: types.ReferenceParams) -> list[types.Location]:
    (found, _), _ = await _at_cursor(ls, params, renaming.references)
    return ls.locations([use.span for use in found if params.context.include_declaration or not use.is_definition])


@_handles(types.TEXT_DOCUMENT_PREPARE_RENAME)
async def _prepare_rename(ls: SpecServer, params: types.PrepareRenameParams) -> types.Range | None:
    use, columns = await _at_cursor(ls, params, _name_at)
    return None if use is None or use.binding.kind in ("built-in", "pattern") else columns.span(use.span)


@_handles(types.TEXT_DOCUMENT_RENAME)
async def _rename(ls: SpecServer, params: types.RenameParams) -> types.WorkspaceEdit:
    try:
        files, _ = await _at_cursor(ls, params, partial(renaming.rename, new=params.new_name))
    except UsageError as error:
        raise JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed.value) from None
    changes = {}
    for source, edits in files:
        uri, columns = ls.file_of(source)
        changes[uri] = list(map(columns.edit, edits))
    return types.WorkspaceEdit(changes)


@_handles(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def _outline(ls: SpecServer, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    document = ls.document(params.text_document.uri)
    columns = ls.columns(document)
    return [
        types.DocumentSymbol(
            binding.name.strip() or name.text,
            _KINDS.get(binding.kind, _OTHER_KIND)[1],
            columns.span(whole),
            columns.span(name),
            binding.kind,
        )
        for binding, name, whole in await asyncio.to_thread(outline, document.path, ls.snapshot())
    ]


@_handles(types.TEXT_DOCUMENT_HOVER)
async def _hover(ls: SpecServer, params: types.HoverParams) -> types.Hover | None:
    description, columns = await _at_cursor(ls, params, describe)
    if description is None:
        return None
    span, paragraphs, rule = description
    if rule is not None:
        paragraphs += await _facts(ls, ls.document(params.text_document.uri), rule)
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(paragraphs)), columns.span(span))


async def _facts(ls: SpecServer, document: Document, rule: str) -> list[str]:
    """The size is asked for apart, since it may be known when the search for an episode takes too long."""
    paragraphs: list[str] = []
    try:
        async with asyncio.timeout(_PATIENCE):
            for job in (jobs.size, jobs.counterexample):
                paragraphs += await ls.answerer.run(job, document.path, rule, ls.snapshot(), document.importers)
    except TimeoutError:
        ls.start(ls.answerer.run(jobs.warm_up, True))  # since its process may have to start anew
        paragraphs.append("Working out more takes too long here: `masa-spec check` and `masa-spec explain` show it.")
    return paragraphs


@_handles(types.TEXT_DOCUMENT_FORMATTING)
async def _formatting(ls: SpecServer, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    document = ls.document(params.text_document.uri)
    old, columns = Source.of(document.text).text, ls.columns(document)
    line_end = "\r\n" if "\r\n" in document.text else "\n"
    new = await ls.answerer.run(jobs.formatted, document.path, ls.snapshot(), document.importers)
    if new is None:
        return None
    return [] if new == old else [columns.edit(Edit(0, len(old), new.replace("\n", line_end)))]
