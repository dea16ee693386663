"""The server's work that may take long, which `background.py` runs in other processes. Each returns plain data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from masa_spec.diagnostics import Diagnostic, Source, SpecError
from masa_spec.editor.live_check import LiveCheck
from masa_spec.editor.workspace import Workspace, as_imported
from masa_spec.ir.nodes import Op, postorder
from masa_spec.ir.properties import Budget, Module
from masa_spec.lowering.statements import Analysis
from masa_spec.util.text import code_span, shorten

if TYPE_CHECKING:  # the process that checks edits starts sooner without it
    from masa_spec.spec import Spec


class FileDiagnostic(NamedTuple):
    """`imported_at` is the offset of the import that led to a diagnostic, if that is in another file."""

    diagnostic: Diagnostic
    imported_at: int | None


def warm_up(compiler: bool) -> None:
    """Pays for the imports before the first question comes."""
    source = Source("labels a safety p: never a")
    if compiler:
        counterexample(source.name, "p", Workspace().with_text(source), ())
    else:
        Workspace().check(source)


@lru_cache(maxsize=64)
def _live_check(path: str) -> LiveCheck:
    return LiveCheck()


def errors(path: str, workspace: Workspace, importers: Sequence[str]) -> list[FileDiagnostic]:
    """Those that need no automaton."""
    analysis, own = _in_context(path, workspace, importers, lambda source: _live_check(path)(source, workspace))
    return _located(analysis.errors, analysis.partial, own)


def compiled(path: str, workspace: Workspace, importers: Sequence[str], with_lints: bool) -> list[FileDiagnostic]:
    """All that compiling reports and, `with_lints`, all that `masa-spec check` does."""
    from masa_spec.analysis.linting import lint
    from masa_spec.automata.context import MAX_STATES
    from masa_spec.runtime.program import build
    from masa_spec.spec import Spec

    analysis, own = _in_context(path, workspace, importers, workspace.check)
    found: Sequence[Diagnostic] = analysis.errors
    if analysis.module is not None:
        try:
            properties = build(analysis.module, MAX_STATES)
            if with_lints:
                found = lint(Spec(properties, [prop.name for prop in properties]))
            else:
                found = [issue.diagnostic("warning") for prop in properties for issue in prop.warnings()]
        except SpecError as error:
            found = error.diagnostics
    return _located(found, analysis.partial, own)


def size(path: str, name: str, workspace: Workspace, importers: Sequence[str]) -> list[str]:
    """Of a property, as paragraphs of Markdown. The rest of the file may have errors."""
    try:
        spec = _alone(path, name, workspace, importers)
        return [] if spec is None else [f"Size: {spec[name].size()[0]}."]
    except SpecError:  # which the diagnostics show
        return []


def counterexample(path: str, name: str, workspace: Workspace, importers: Sequence[str]) -> list[str]:
    """As `size`."""
    from masa_spec.analysis.example_episodes import example_episode

    try:
        spec = _alone(path, name, workspace, importers)
    except SpecError:
        return []
    if spec is None or spec[name].is_expectation:
        return []
    episode, what = example_episode(spec, name, fails=True), "it" if spec[name].bound is None else "its wanted path"
    if episode is None:
        return [f"No episode breaks {what}."]
    if not episode.startswith("{"):
        return [f"The search for an episode that breaks {what} is too large, or needs more than labels."]
    return [f"A shortest episode that breaks {what}: {code_span(shorten(episode, 1000))}"]


def _alone(path: str, name: str, workspace: Workspace, importers: Sequence[str]) -> "Spec | None":
    """A spec of one property, for which no other is built unless it counts that one's violations."""
    from masa_spec.automata.context import MAX_STATES
    from masa_spec.runtime.program import build
    from masa_spec.spec import Spec

    analysis, _ = _in_context(path, workspace, importers, workspace.check)
    by_name = {prop.name: prop for prop in analysis.partial.properties}
    if name not in by_name or not analysis.symbols[name].passed:
        return None
    wanted = by_name[name]
    counted = [n.value for n in postorder([wanted.cost]) if n.op is Op.BROKEN] if isinstance(wanted, Budget) else []
    module = replace(analysis.partial, properties=tuple(by_name[each] for each in (*counted, name)))
    return Spec(build(module, MAX_STATES), [name])


def formatted(path: str, workspace: Workspace, importers: Sequence[str]) -> str | None:
    """None for a file with errors."""
    from masa_spec.editor.formatting import format_source

    try:
        return format_source(workspace.source(path), workspace, importers)
    except SpecError:
        return None


def _in_context(
    path: str, workspace: Workspace, importers: Sequence[str], check: Callable[[Source], Analysis]
) -> tuple[Analysis, Source]:
    """A file that is no spec by itself is checked as part of one that imports it."""
    alone = check(workspace.source(path))
    for importer in importers[:1] if alone.errors else ():
        analysis = workspace.check(workspace.source(importer))
        if (imported := as_imported(analysis, path)) is not None:
            return analysis, imported
    return alone, alone.partial.source


def _located(diagnostics: Sequence[Diagnostic], module: Module, own: Source) -> list[FileDiagnostic]:
    """What lies in an importer is that file's to show."""
    depth, found = len(own.imported_at), []
    below = [source for source in module.imports if source.imported_at[:depth] == own.imported_at]
    imports = {source.name: source.imported_at[depth] for source in below if source is not own}
    for diagnostic in diagnostics:
        if diagnostic.file == own.name:
            found.append(FileDiagnostic(diagnostic, None))
        elif diagnostic.file in imports or not depth:
            found.append(FileDiagnostic(diagnostic, imports.get(diagnostic.file, 0)))
    return found
