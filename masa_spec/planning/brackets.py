"""A PDDL file as nested lists of words, each of which knows where it was written."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

from masa_spec.planning.errors import ProblemError

_WORD = re.compile(r"[()]|-(?=[a-z])|\??[^\s()?]+|\?")


class Lexeme(str):
    place: str

    @classmethod
    def at(cls, place: str, text: str) -> Self:
        word = cls(text)
        word.place = place
        return word


class Form(list[Any]):
    """What stands in one pair of brackets. A plain `str` among it is a word that the user did not write."""

    def __init__(self, place: str, items: Iterable[Any] = ()) -> None:
        super().__init__(items)
        self.place = place

    @property
    def head(self) -> str:
        return self[0] if self and isinstance(self[0], str) else ""


def error(item: Lexeme | Form, problem: str) -> ProblemError:
    return ProblemError(f"{item.place}: {problem}")


def parse(text: str, path: str) -> Form:
    """The file's one `(define ...)`, in lower case."""
    open_groups = [Form(f"{path}, line 1")]
    for number, line in enumerate(text.lower().split("\n"), 1):
        place = f"{path}, line {number}"
        for word in _WORD.findall(line.partition(";")[0]):
            if len(open_groups) == 1 and (word != "(" or open_groups[0]):
                raise ProblemError(f"{place}: `{word}` stands outside `(define ...)`: is a `)` too many?")
            if word == "(":
                open_groups[-1].append(group := Form(place))
                open_groups.append(group)
            elif word == ")":
                open_groups.pop()
            else:
                open_groups[-1].append(Lexeme.at(place, word))
    if len(open_groups) > 1:
        # A section that has swallowed the next one is nearer to the slip than `define` is.
        sections = (g for g in groups_in(open_groups[1]) if g.head.startswith(":") and any(map(_is_section, g)))
        raise error(next(sections, open_groups[-1]), "a `(` is not closed")
    if not open_groups[0] or open_groups[0][0].head != "define":
        raise error(open_groups[0], "a PDDL file begins with `(define`")
    return open_groups[0][0]


def groups_in(root: Form) -> Iterator[Form]:
    """`root` and every group within it, in the order written."""
    stack = [root]
    while stack:
        yield (group := stack.pop())
        stack += [item for item in reversed(group) if isinstance(item, Form)]


def words_of(root: Form) -> list[Lexeme]:
    """With the brackets. A word that was added has the place of its group."""
    words, stack = [], list[Any]([root])
    while stack:
        if isinstance(item := stack.pop(), Form):
            parts = (part if hasattr(part, "place") else Lexeme.at(item.place, part) for part in ("(", *item, ")"))
            stack += reversed(list(parts))
        else:
            words.append(item)
    return words


def _is_section(item: Any) -> bool:
    return isinstance(item, Form) and item.head.startswith(":")
