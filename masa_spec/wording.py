"""Names in messages: guessing which was meant, and showing them safely."""

import difflib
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
    """One of `others` that is `name` with two letters swapped, or with one more or fewer."""

    def without_a_letter(word: str) -> set[str]:
        return {word[:i] + word[i + 1 :] for i, letter in enumerate(word) if letter.isalpha()}

    pairs = (i for i in range(len(name) - 1) if name[i : i + 2].isalpha())
    near = {name[:i] + name[i + 1] + name[i] + name[i + 2 :] for i in pairs} | without_a_letter(name)
    long_enough = (other for other in others if other != name and max(len(other), len(name)) > 3)
    found = (other for other in long_enough if other in near or name in without_a_letter(other))
    return min(found, default=None)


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
