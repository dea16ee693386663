"""Reads the files of a spec."""

from functools import cache
from importlib.resources import files

from masa_spec.diagnostics import Issue, Source, Span

MAX_BYTES = 1 << 20
PATTERNS = "<patterns>"  # the name of the bundled library's source


def too_long(span: Span) -> Issue:
    return Issue("limit", span, "the spec is past the limit of 1 MB of text", "shorten it with `def` macros")


def read_source(path: str, imported_at: tuple[int, ...] = ()) -> Source:
    """Raises `OSError`, or an `Issue` if the file is too long or is not UTF-8."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise too_long(Span(Source("", path), 0, 1))
    try:
        return Source.of(data.decode(), path, imported_at)
    except UnicodeDecodeError as error:
        at = len(Source.of(data[: error.start].decode()).text)
        span = Span(Source.of(data.decode(errors="replace"), path), at, at + 1)
        raise Issue("encoding", span, "this file is not UTF-8", "save it with the UTF-8 encoding") from None


@cache
def patterns() -> Source:
    return Source.of((files("masa_spec.syntax") / "patterns.masa").read_text(encoding="utf-8"), PATTERNS)
