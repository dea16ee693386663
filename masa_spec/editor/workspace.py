"""The .masa files around a spec, as an editor has them, and which import which."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from masa_spec.diagnostics import Issue, Source
from masa_spec.lowering.statements import Analysis, check
from masa_spec.syntax.parser import parse
from masa_spec.syntax.sources import read_source


def may_import(text: str) -> bool:
    """Whether it is worth parsing to find out."""
    return re.search(r'import\s*["#/]', text) is not None


def files_under(folder: str) -> Iterator[str]:
    """In order of name, leaving out hidden folders and installed packages."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_foreign(parent, name))
        yield from (os.path.join(parent, name) for name in sorted(files) if _is_spec(name))


def _is_spec(name: str) -> bool:
    return name.lower().endswith(".masa") and not name.startswith(".")


def _is_foreign(parent: str, name: str) -> bool:
    return name.startswith(".") or name in ("node_modules", "site-packages")


@dataclass(frozen=True)
class Workspace:
    """`unsaved` has the texts that are open in the editor, by real path."""

    folders: tuple[str, ...] = ()
    unsaved: dict[str, str] = field(default_factory=dict)

    def source(self, path: str) -> Source:
        """A file that cannot be read counts as empty."""
        if (text := self.unsaved.get(os.path.realpath(path))) is not None:
            return Source.of(text, path)
        try:
            return read_source(path) if os.path.isfile(path) else Source("", path)
        except (OSError, Issue):
            return Source("", path)

    def with_text(self, source: Source) -> "Workspace":
        return Workspace(self.folders, self.unsaved | {os.path.realpath(source.name): source.text})

    def check(self, source: Source) -> Analysis:
        return check(source, unsaved=self.unsaved)

    def files_near(self, path: str) -> list[str]:
        """Those that are open, in the workspace's folders, or beside `path`."""
        folder = os.path.dirname(path)
        _, _, beside = next(os.walk(folder), ("", [], []))
        paths = [*self.unsaved, *(os.path.join(folder, name) for name in beside if _is_spec(name))]
        paths += [found for root in self.folders for found in files_under(root)]
        return sorted({os.path.realpath(found): found for found in paths}.values())

    def importers(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """By a file's real path, those of `paths` that import it, directly or not, and that none of them imports."""
        found: dict[str, list[str]] = {}
        for source in map(self.source, paths):
            imported: list[Source] = []
            if may_import(source.text):
                parse(source, imported, unsaved=self.unsaved)
            for other in imported:
                found.setdefault(os.path.realpath(other.name), []).append(source.name)
        return {real: [path for path in own if os.path.realpath(path) not in found] for real, own in found.items()}

    def importers_of(self, path: str) -> list[str]:
        return self.importers(self.files_near(path)).get(os.path.realpath(path), [])


def as_imported(analysis: Analysis, path: str) -> Source | None:
    """The file at `path`, if the spec imports it."""
    real = os.path.realpath(path)
    return next((source for source in analysis.partial.imports if os.path.realpath(source.name) == real), None)
