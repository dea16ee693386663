"""Names in messages: guessing which was meant, and showing them safely."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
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
        alike = [
            c for c in candidates if c.startswith(word[: len(word) // 2]) or c.endswith(word[len(word) // 2 + 1 :])
        ]
        candidates = sorted(alike or candidates, key=lambda c: abs(len(c) - len(word)))[:_MOST_COMPARED]
    matches = difflib.get_close_matches(word, candidates + [word] * (word in by_fold), n=1, cutoff=cutoff)
    return by_fold[matches[0]] if matches else None


def mistyped(name: str, others: Iterable[str]) -> str | None:
    """One of `others` that is `name` with two letters swapped, or with one more, fewer or other."""
    return min((other for other in others if _is_a_letter_away(name, other)), default=None)


def near_misses(name: str) -> set[str]:
    """Names that `mistyped` pairs have one of these in common."""
    start = name[:100]  # their size is the square of this length
    return {start, *(start[:i] + start[i + 1 :] for i in range(len(start)))}


def _is_a_letter_away(name: str, other: str) -> bool:
    start = _shared_start(name, other)
    end = _shared_start(name[start:][::-1], other[start:][::-1])
    mine, theirs = name[start : len(name) - end], other[start : len(other) - end]
    if not (mine + theirs).isalpha():  # digits and marks tell real labels apart
        return False
    if len(mine) == 2 and mine == theirs[::-1]:
        return len(name) > 2
    if len(mine) == len(theirs) == 1:  # `wall` and `ball` are two labels, and so are `at(b)` and `at(c)`
        return any(word.start() < start < word.end() for word in re.finditer(r"[^\W\d_]{4,}", name))
    return len(mine + theirs) == 1 and max(len(name), len(other)) > 3


def _shared_start(a: str, b: str) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
