"""Standard output that survives a closed pipe and a narrow encoding."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_READER_GONE = 141  # as a shell reports a command that SIGPIPE ended


class _ReaderGone(BaseException):
    """Not a `BrokenPipeError`: that may also come from a user's environment, and Typer makes it status 1."""


class _Output(io.TextIOWrapper):
    def write(self, text: str) -> int:
        with self._watching_reader():
            return super().write(text)

    def flush(self) -> None:
        with self._watching_reader():
            super().flush()

    @contextmanager
    def _watching_reader(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # or the last flush would complain too
            raise _ReaderGone from None


@contextmanager
def tolerant_output() -> Iterator[None]:
    """Characters that the terminal lacks are spelt as escapes, and a reader that has left ends the run quietly."""
    if isinstance(old := sys.stdout, io.TextIOWrapper):
        old.flush()
        sys.stdout = _Output(old.buffer, old.encoding, "backslashreplace", line_buffering=old.line_buffering)
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except _ReaderGone:
        sys.exit(_READER_GONE)
