"""What the subcommands share: options, output, and errors without tracebacks."""

import functools
import json
import math
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from masa_spec.automata.workshop import MAX_STATES
from masa_spec.diagnostics import MasaError, UsageError
from masa_spec.spec import Spec, load
from masa_spec.wording import printable

SpecFile = Annotated[Path, typer.Argument(metavar="FILE", help="A .masa file.")]
Consts = Annotated[list[str] | None, typer.Option("--const", metavar="NAME=NUMBER", help="Override a const.")]
MaxStates = Annotated[int, typer.Option(min=1, help="The most states in one automaton.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]

_STYLES = {"true": "green", "false": "red", "not enough evidence": "yellow", "undecided": "yellow"}


def load_spec(file: Path, consts: list[str] | None, max_states: int = MAX_STATES) -> Spec:
    for const in consts or ():
        if "=" not in const:
            raise UsageError(f"--const {const}: write NAME=NUMBER")
    return load(file, consts=dict(const.rsplit("=", 1) for const in consts or ()), max_states=max_states)


def load_function(option: str, name: str | None) -> Callable[..., Any] | None:
    """`module:function`, looked for in the working directory too, or `file.py:function`."""
    if name is None:
        return None
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise UsageError(f"{option} {name}: write module:function")
    sys.path.insert(0, os.getcwd())
    try:
        function = runpy.run_path(module)[attribute] if module.endswith(".py") else resolve_name(name)
    except (ImportError, AttributeError, KeyError, OSError, ValueError) as error:
        raise UsageError(f"{option} {name} cannot be loaded: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise UsageError(f"{option} {name} is not a function")
    return function


def reporting_errors(command: Callable[..., bool]) -> Callable[..., None]:
    """A command returns whether all holds. Any error is status 2, since 1 would pass for a verdict."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            holds = command(*args, **kwargs)
        except (Exception, SystemExit) as error:
            message = str(error) if isinstance(error, MasaError | OSError) else _foreign(error)
            prefix = "" if hasattr(error, "diagnostics") else "error: "
            print(prefix + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
            raise typer.Exit(2) from None
        raise typer.Exit(0 if holds else 1)

    return run


def _foreign(error: BaseException) -> str:
    """For an error in a user's function or environment: what it was, and where."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, {frame.filename}, line {frame.lineno})"


@contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """On standard error, where whatever the user's code prints meanwhile goes too."""
    console = Console(stderr=True)
    with redirect_stdout(sys.stderr), Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> None:
    """Cells are plain text, never markup, and are never cut short."""
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
    console = Console() if sys.stdout.isatty() else Console(width=10_000)
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)
    for note in notes:
        console.print(Text(printable(note)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_json(data: Any) -> None:
    print(json.dumps(_finite(data)))


def _finite(data: Any) -> Any:
    """JSON has no infinity, so that becomes null."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
