"""Runs a subcommand on several files, or on folders of them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from masa_spec.cli.common import print_error
from masa_spec.cli.output import print_json
from masa_spec.diagnostics import MasaError, SpecError, UsageError
from masa_spec.editor.workspace import Workspace, files_under
from masa_spec.util.text import counted, printable

SpecFiles = Annotated[list[Path], typer.Argument(metavar="PATH...", help=".masa files, or folders to search for them.")]


class FileResult(NamedTuple):
    """`show` prints for people what `data` has for `--json`."""

    holds: bool
    data: dict[str, Any]
    show: Callable[[], None]


def spec_files(paths: list[Path]) -> list[str]:
    """Each once. A folder without any is an error, since checking nothing would pass for success."""
    found: dict[str, str] = {}
    for path in map(str, paths):
        files = [os.path.normpath(file) for file in files_under(path)] if os.path.isdir(path) else [path]
        if not files:
            raise UsageError(f"there is no .masa file in the folder {path}")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def is_one_file(paths: list[Path]) -> bool:
    return len(paths) == 1 and not paths[0].is_dir()


def for_each_file(paths: list[Path], command: Callable[[Path], FileResult], as_json: bool) -> list[FileResult]:
    """An error in one file stops no other. A file that is no spec by itself is left to those that import it."""
    if is_one_file(paths):
        result = command(paths[0])
        print_json(result.data) if as_json else result.show()
        return [result]
    files, results, data = spec_files(paths), list[FileResult](), dict[str, Any]()
    importers = Workspace().importers(files)
    for file in files:
        try:
            result = command(Path(file))
        except MasaError as error:
            if not (isinstance(error, SpecError) and importers.get(os.path.realpath(file))):
                print_error(error)
                data[file] = {"error": str(error)}
            continue
        if not as_json:
            print(f"\n{printable(file)}:" if results else f"{printable(file)}:")
            result.show()
        data[file] = result.data
        results.append(result)
    if as_json:
        print_json({"files": data})
    refuse_errors(len(data) - len(results), len(files))
    return results


def refuse_errors(faulty: int, files: int) -> None:
    if faulty:
        raise UsageError(f"{faulty} of {counted(files, 'file')} {'has' if faulty == 1 else 'have'} errors")
