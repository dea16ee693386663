"""Shows what a long run is doing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import rich.progress
from rich.console import Console
from rich.text import Text

from masa_spec.util.text import printable

Progress = Callable[[str], object]

no_progress: Progress = len  # takes the text, and shows nothing
_QUIET_SECONDS = 2


@contextmanager
def status_line() -> Iterator[Progress]:
    start, line = time.monotonic(), Console(stderr=True).status("")
    shown, watching = False, line.console.is_terminal

    def show(text: str) -> None:
        nonlocal shown
        if watching and time.monotonic() - start > _QUIET_SECONDS:
            line.update(Text(printable(text)))
            if not shown:
                line.start()
                shown = True

    try:
        yield show
    finally:
        watching = False  # a policy is worked out later, unwatched
        if shown:
            line.stop()


@contextmanager
def counting_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Takes how much is done, and how much there is so far."""
    console = Console(stderr=True)
    columns = *rich.progress.Progress.get_default_columns()[:2], rich.progress.MofNCompleteColumn()
    bar = rich.progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with bar if console.is_terminal else nullcontext():
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
