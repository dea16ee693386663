"""Names in messages: guessing which was meant, and showing them safely."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any

_MOST_COMPARED = 500  # names, at 20 us each


def fold(name: str) -> str:
    """What is left of a name without case, spaces, `-` and `_`: names that fold alike are slips for each other."""
    return "".join(_as_seen(name).casefold().replace("-", "").replace("_", "").split())


def unseen_difference(name: str, other: str) -> str:
    """How two names differ that look the same; empty if they do not."""
    if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", other):
        return "the Unicode form of its accents (composed or decomposed)"
    return "invisible or look-alike characters" if _as_seen(name) == _as_seen(other) else ""


def _as_seen(name: str) -> str:
    if name.isascii():
        return name
    letters = unicodedata.normalize("NFKC", name).replace("’", "'")
    return "".join(c for c in letters if unicodedata.category(c) != "Cf")


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_fold, word = {fold(candidate): candidate for candidate in known}, fold(name)[:100]
    candidates = list(by_fold)
    if len(candidates) > _MOST_COMPARED:  # a slip leaves the start or the end as it was
        start, end = word[: len(word) // 2], word[len(word) // 2 + 1 :]
        alike = [c for c in candidates if c.startswith(start) or c.endswith(end)]
        candidates = sorted(alike or candidates, key=lambda c: abs(len(c) - len(word)))[:_MOST_COMPARED]
    matches = difflib.get_close_matches(word, candidates + [word] * (word in by_fold), n=1, cutoff=cutoff)
    return by_fold[matches[0]] if matches else None


def did_you_mean(name: Any, known: Iterable[str]) -> str:
    """The closest of `known`, or else a list of them."""
    known = list(known)
    if (match := closest(str(name), known)) is not None:
        return f"did you mean `{match}`?"
    return f"the choices are {listed(known)}" if known else "there is none"


def listed(names: Iterable[Any]) -> str:
    return shorten(", ".join(f"`{name}`" for name in names), 300)


def shorten(text: str, limit: int = 100) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else " " if c == "\t" else ascii(c)[1:-1] for c in text)


def code_span(text: str) -> str:
    """`text` in backticks, so that Markdown shows it as it is."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def display_width(text: str) -> int:
    """How many of a terminal's columns `text` takes."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def aligned(rows: Iterable[Sequence[str]], style: Callable[[str], str] = str) -> list[str]:
    """The lines of a table of plain text. `style` may colour a cell. Rich's tables take half a millisecond a row."""
    table = [list(map(printable, row)) for row in rows]
    widths = [max(map(display_width, column)) for column in zip_longest(*table, fillvalue="")]
    padded = (
        [style(cell) + " " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=False)]
        for row in table
    )
    return ["  ".join(cells).rstrip() for cells in padded]
