"""The one policy for an undeclared label that looks like a known one.

- If the two differ only in case, spaces, `-` or `_`, it is a `LabelError`.
- If they are *a letter away* from each other, it passes with a `SpecWarning`, since the language lets it. But should
  the known label then never hold, there is a `doubt`, and no tool reports success.
"""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from masa_spec.diagnostics import LabelError, SpecWarning
from masa_spec.syntax.keywords import written
from masa_spec.util.text import fold, printable, shorten, unseen_difference
from masa_spec.util.threads import cached_property

_MOST_REMEMBERED = 100_000


class Spelling:
    """For the labels that something looks for. `supplied` are those of them that an environment could mistype."""

    def __init__(self, known: Iterable[str], supplied: Iterable[str] | None = None, place: str = "") -> None:
        self.known = frozenset(known)
        self._supplied, self._place = self.known if supplied is None else frozenset(supplied), place
        #: The labels that need no further check.
        self.passed = set(self.known)

    def check(self, labels: Iterable[Any]) -> None:
        others = [name for name in labels if name not in self.passed]
        check_strings(others)
        for name in sorted(others):
            if (meant := self._by_fold.get(fold(name))) is not None:
                how = unseen_difference(name, meant) or "case, spaces, `-` or `_`"
                advice = f"spell both the same way {_or_declare(name)}"
                raise LabelError(f"label `{name}` differs from `{meant}` only in {how}: {advice}")
        for name in sorted(others):
            if (meant := min(self._twins(name), default=None)) is not None:
                message = f"undeclared label `{name}` is a letter away from `{meant}`{self._place}: fix the spelling"
                warnings.warn(printable(f"{message} {_or_declare(name)}"), SpecWarning, stacklevel=2)
        if len(self.passed) < _MOST_REMEMBERED:
            self.passed.update(others)

    def doubt(self, read: Collection[str], seen: Collection[str]) -> str:
        """Names a label that is `read` but was never `seen`, while its undeclared twin was. Empty if there is none."""
        pairs = ((meant, name) for name in seen if name not in self.known for meant in self._twins(name))
        meant, name = min((pair for pair in pairs if pair[0] in read and pair[0] not in seen), default=(None, ""))
        if meant is None:
            return ""
        return f"`{meant}` never held, and undeclared `{name}` did: fix the spelling {_or_declare(name)}"

    def _twins(self, name: str) -> set[str]:
        candidates = {known for key in _deletions(name) for known in self._by_deletion.get(key, ())}
        return {known for known in candidates if _is_a_letter_away(name, known)}

    @cached_property
    def _by_fold(self) -> dict[str, str]:
        return {fold(name): name for name in sorted(self.known)}

    @cached_property
    def _by_deletion(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in self._supplied:
            for key in _deletions(name):
                index.setdefault(key, []).append(name)
        return index


def check_strings(names: Iterable[Any]) -> None:
    if odd := [repr(name) for name in names if not isinstance(name, str)]:
        raise LabelError(f"a label is a string, not {shorten(min(odd))}")


def _or_declare(name: str) -> str:
    return f"or, if it is another label, declare it (`labels {written(name)}`)"


def _deletions(name: str) -> Iterator[str]:
    """Names that are a letter away from each other have one of these in common."""
    start = name[:100]  # their size is the square of this length
    yield start
    yield from (start[:i] + start[i + 1 :] for i in range(len(start)))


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
