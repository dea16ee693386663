"""Tables, JSON and progress bars."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

import typer

from masa_spec.util.json_text import json_text
from masa_spec.util.text import aligned, printable

HOLDS = {True: "true", False: "false", None: "undecided"}
_COLOURS = {"true": "green", "false": "red", "not enough evidence": "yellow", "undecided": "yellow"}


@contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """On standard error, where whatever the user's code prints meanwhile goes too."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True)
    with redirect_stdout(sys.stderr), bar if console.is_terminal else nullcontext():
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> None:
    heading, *lines = aligned([headers, *rows], lambda x: typer.style(x, _COLOURS[x]) if x in _COLOURS else x)
    typer.secho(heading, bold=True)
    for line in lines:
        typer.echo(line)
    for note in notes:
        typer.echo(printable(note))


def print_json(data: Any) -> None:
    print(json_text(data))
