"""The files that are open in the editor, and their diagnostics."""

import asyncio
import os
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from masa_spec.diagnostics import Source, Span
from masa_spec.editor import jobs
from masa_spec.editor.background import Background
from masa_spec.editor.protocol import TextMap, uri_of
from masa_spec.editor.workspace import Workspace, may_import

_PAUSE = 0.3  # seconds without an edit, after which a file is compiled
_SEARCH = 0.5  # seconds that a file's first diagnostics wait for the search for its importers


@dataclass
class Document:
    """`diagnostics` are for this `text`, or None until it has been checked."""

    uri: str
    path: str
    text: str = ""
    version: int | None = None
    is_saved: bool = True
    importers: list[str] = field(default_factory=list)
    diagnostics: list[jobs.FileDiagnostic] | None = None
    checked: asyncio.Event = field(default_factory=asyncio.Event)
    refresh: asyncio.Task[None] | None = None

    @property
    def is_tied(self) -> bool:
        """Whether a change to another file may change its diagnostics, or clear them by importing it."""
        return bool(self.importers or self.diagnostics) or may_import(self.text)


class SpecServer(LanguageServer):
    """It only parses. Checks, compiles and questions each have a process, so that none waits for another."""

    def __init__(self, version: str) -> None:
        super().__init__("masa-spec", version, types.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}  # by URI
        self.checker, self.compiler, self.answerer = Background(), Background(), Background()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def stop_work(self) -> None:
        for task in self._tasks:
            task.cancel()
        for process in (self.checker, self.compiler, self.answerer):
            process.stop()

    def snapshot(self) -> Workspace:
        uris = [*self.workspace.folders, self.workspace.root_uri]
        folders = dict.fromkeys(filter(None, (uri and to_fs_path(uri) for uri in uris)))
        return Workspace(tuple(folders), {os.path.realpath(own.path): own.text for own in self.documents.values()})

    def document(self, uri: str) -> Document:
        """One that is not open is read from its file."""
        if uri in self.documents:
            return self.documents[uri]
        path = (uri.startswith("file:") and to_fs_path(uri)) or uri
        return Document(uri, path, Workspace().source(path).text)

    def columns(self, document: Document) -> TextMap:
        text = document.text
        return TextMap(Source.of(text).text, self.workspace.position_codec, text.startswith("\ufeff"))

    def file_of(self, source: Source) -> tuple[str, TextMap]:
        """With the URI that the editor uses for it, if it is open."""
        real = os.path.realpath(source.name)
        for document in self.documents.values():
            if os.path.realpath(document.path) == real:
                return document.uri, self.columns(document)
        return uri_of(source.name), TextMap(source.text, self.workspace.position_codec)

    def locations(self, spans: list[Span]) -> list[types.Location]:
        files = {source: self.file_of(source) for source in {span.source for span in spans}}
        return [types.Location(files[span.source][0], files[span.source][1].span(span)) for span in spans]

    def changed(self, document: Document | None, is_edit: bool) -> None:
        """After an edit, or else an open or a save. None stands for a file that is not open."""
        if document is not None:
            document.is_saved, document.diagnostics = not is_edit, None
            document.checked.clear()
        tied = [other for other in self.documents.values() if other is not document and other.is_tied]
        for own in filter(None, [document, *tied]):
            self._restart(own, None if is_edit else self.start(self._find_importers(own)))

    def close(self, uri: str) -> None:
        if (document := self.documents.pop(uri, None)) is not None and document.refresh is not None:
            document.refresh.cancel()
            document.checked.set()
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self.changed(None, is_edit=False)

    def _restart(self, document: Document, search: asyncio.Task[None] | None = None) -> None:
        if document.refresh is not None:
            document.refresh.cancel()
        document.refresh = self.start(self._refresh(document, search))

    async def _find_importers(self, document: Document) -> None:
        importers = await asyncio.to_thread(self.snapshot().importers_of, document.path)
        if importers != document.importers and self.documents.get(document.uri) is document:
            document.importers = importers
            self._restart(document)

    async def _refresh(self, document: Document, search: asyncio.Task[None] | None) -> None:
        if search is not None:
            await asyncio.wait([search], timeout=_SEARCH)
        arguments = document.path, self.snapshot(), document.importers
        try:
            if document.diagnostics is None:
                self._publish(document, await self.checker.run(jobs.errors, *arguments))
        finally:
            if document.refresh is asyncio.current_task():
                document.checked.set()
        if search is None:
            await asyncio.sleep(_PAUSE)
        found = await self.compiler.run(jobs.compiled, *arguments, document.is_saved)
        if found != document.diagnostics:
            self._publish(document, found)

    def _publish(self, document: Document, found: list[jobs.FileDiagnostic]) -> None:
        document.diagnostics = found
        diagnostics = list(map(self.columns(document).diagnostic, found))
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(document.uri, diagnostics, document.version)
        )
