"""What the subcommands share: options, loading what they name, and errors without tracebacks."""

import functools
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.diagnostics import MasaError, UsageError
from masa_spec.spec import Spec, load
from masa_spec.util.text import printable

SpecFile = Annotated[Path, typer.Argument(metavar="FILE", help="A .masa file.")]
Consts = Annotated[list[str] | None, typer.Option("--const", metavar="NAME=NUMBER", help="Override a const.")]
MaxStates = Annotated[int, typer.Option(min=1, help="The most states in one automaton.")]
FUNCTION = "MODULE:FUNCTION"
Files = dict[Path, dict[str, Any]]  # the globals of each Python file that has been run
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def load_spec(file: Path, consts: list[str] | None, max_states: int = MAX_STATES) -> Spec:
    for const in consts or ():
        if "=" not in const:
            raise UsageError(f"--const {const}: write NAME=NUMBER")
    return load(file, consts=dict(const.rsplit("=", 1) for const in consts or ()), max_states=max_states)


def load_function(option: str, name: str | None, files: Files | None = None) -> Callable[..., Any] | None:
    if name is None:
        return None
    function = load_object(option, name, files)
    if not callable(function):
        raise UsageError(f"{option} {name} is not a function")
    return function


def load_object(option: str, name: str, files: Files | None = None) -> Any:
    """`module:name`, looked for in the working directory too, or `file.py:name`. No file in `files` is run again."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise UsageError(f"{option} {name}: write module:function, or file.py:name")
    sys.path.insert(0, os.getcwd())
    try:
        if not module.endswith(".py"):
            return resolve_name(name)
        files, path = {} if files is None else files, Path(module).resolve()
        if path not in files:
            sys.path.insert(0, str(path.parent))  # as for a script
            files[path] = runpy.run_path(module)
        return files[path][attribute]
    except (ImportError, AttributeError, KeyError, OSError, ValueError) as error:
        raise UsageError(f"{option} {name} cannot be loaded: {type(error).__name__}: {error}") from None


def reporting_errors(command: Callable[..., bool]) -> Callable[..., None]:
    """A command returns whether all holds. Any error is status 2, since 1 would pass for a verdict."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            holds = command(*args, **kwargs)
        except (Exception, SystemExit) as error:
            print_error(error)
            raise typer.Exit(2) from None
        raise typer.Exit(0 if holds else 1)

    return run


def print_error(error: BaseException) -> None:
    message = str(error) if isinstance(error, MasaError | OSError) else _foreign(error)
    prefix = "" if hasattr(error, "diagnostics") else "error: "
    print(prefix + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def _foreign(error: BaseException) -> str:
    """For an error in a user's function or environment: what it was, and where."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, {frame.filename}, line {frame.lineno})"
