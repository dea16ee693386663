"""A name's occurrences in all the files that share it, and renaming them."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from masa_spec.diagnostics import Edit, Source, Span, UsageError, edited
from masa_spec.editor.occurrences import Binding, NameIndex, Occurrence, Place
from masa_spec.editor.workspace import Workspace
from masa_spec.syntax.keywords import written
from masa_spec.syntax.parser import tokenise


class References(NamedTuple):
    """`specs` are those that hold any of the `occurrences`."""

    occurrences: list[Occurrence]
    specs: list[NameIndex]


def definitions(path: str, offset: int, workspace: Workspace) -> list[Span]:
    """Of the name at the cursor, which importers may each define; or the file that is imported there."""
    index = NameIndex(workspace.source(path), workspace)
    if (use := index.at(offset)) is None:
        token = next((token for token in tokenise(index.source) if token.span.end >= offset), None)
        imported = [source for source in index.imports if token and source.imported_at == (token.span.start,)]
        return [Span(source, 0, 0) for source in imported]
    if use.binding.span is not None:
        return [use.binding.span]
    return [found.span for found in references(path, offset, workspace).occurrences if found.is_definition]


def references(path: str, offset: int, workspace: Workspace) -> References:
    """A file may use a name that its importer defines, so specs are joined wherever they share an occurrence."""
    own = NameIndex(workspace.source(path), workspace)
    target = own.at(offset)
    if target is None or target.binding.kind == "built-in":
        return References([], [])
    found, specs = _same(own, target.binding), [own]
    if target.binding.is_local:
        return References(list(found.values()), specs)
    importers = workspace.importers(workspace.files_near(path))
    seen, waiting = {os.path.realpath(path)}, list(dict.fromkeys(file for file, _ in found))
    for file in waiting:
        for other in (other for other in importers.get(file, []) if os.path.realpath(other) not in seen):
            index = NameIndex(workspace.source(other), workspace)
            named = (use for use in index.occurrences if use.binding.name == target.binding.name)
            if shared := next((use for use in named if use.place in found), None):
                more = _same(index, shared.binding)
                waiting += {file for file, _ in more}.difference(waiting)
                found |= more
                specs.append(index)
                seen.add(os.path.realpath(other))
    return References([found[place] for place in sorted(found)], specs)


def _same(index: NameIndex, binding: Binding) -> dict[Place, Occurrence]:
    return {found.place: found for found in index.occurrences if found.binding[:3] == binding[:3]}


def rename(path: str, offset: int, workspace: Workspace, new: str) -> list[tuple[Source, list[Edit]]]:
    """The edits to each file. Raises `UsageError` if they would change what any name stands for."""
    found, specs = references(path, offset, workspace)
    if not found or any(use.binding.kind == "pattern" for use in found):
        raise UsageError("only a name that a spec defines can be renamed")
    name = new[1:-1] if len(new) > 1 and new[0] == new[-1] == '"' else new
    if not name or '"' in name or not name.isprintable():
        raise UsageError('a name is one line of text, without `"`')
    files: dict[str, tuple[Source, list[Edit]]] = {}
    for use in sorted(found, key=lambda use: use.place):
        files.setdefault(use.place[0], (use.span.source, []))[1].append(Edit(*use.span[1:], written(name)))
    texts = {real: edited(source.text, edits) for real, (source, edits) in files.items()}
    after = Workspace(workspace.folders, workspace.unsaved | texts)
    for old in specs:
        renamed = NameIndex(after.source(old.source.name), after)
        if _pattern(old.occurrences) != _pattern(renamed.occurrences):
            raise UsageError(f"`{name}` is already in use in {old.source.name}, or cannot stand in every place")
    return list(files.values())


def _pattern(occurrences: Iterable[Occurrence]) -> list[tuple[int, str]]:
    """Which occurrences stand for the same thing, whatever it is called."""
    numbers: dict[object, int] = {}
    return [(numbers.setdefault(use.binding[:3], len(numbers)), use.binding.kind) for use in occurrences]
