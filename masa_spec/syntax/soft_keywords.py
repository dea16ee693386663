"""Marks the words and brackets whose neighbours give them a meaning. Anywhere else, such a word is a name."""

from itertools import pairwise

from masa_spec.syntax.keywords import QUANTIFIERS, SECONDS, SOFT_STATEMENTS
from masa_spec.syntax.tree import Word

NAMES = ("NAME", "QUOTED")
_SOFT = frozenset({*SOFT_STATEMENTS, *QUANTIFIERS, "["})
_BEFORE_OPERAND = frozenset(
    {"LPAR", "_COMMA", "_EQUALS", "PLUS", "MINUS", "TIMES", "DIVIDE", "MODULO", "POWER", "COMPARE"}
)


def mark_keywords(tokens: list[Word]) -> None:
    for at, token in enumerate(tokens):
        if token not in _SOFT or at + 1 == len(tokens):
            continue
        before, after = tokens[at - 1].type if at else "", tokens[at + 1 : at + 3]
        if token == "[":
            is_percent = before == "MODULO" and tokens[at - 2].type == "NUMBER"
            if before in _BEFORE_OPERAND and after[0] != "]" and not is_percent:
                token.type = "OPEN_VECTOR"
        elif token == "period":
            if after[0].type == "NUMBER" and after[-1] in SECONDS:
                token.type, after[-1].type = "PERIOD", "UNIT"
        elif after[0].type in NAMES and before != "COMPARE":  # two names meet only in a bound: `F<=k a`
            token.type = "QUANTIFIER" if token in QUANTIFIERS else token.upper()


def suffixes(tokens: list[Word]) -> list[Word]:
    """The names that follow a number with no space between."""
    pairs = pairwise(tokens)
    return [b for a, b in pairs if a.type == "NUMBER" and b.type == "NAME" and a.span.end == b.span.start]


def mark_units(tokens: list[Word]) -> None:
    """Only below a `period`: without one, `F<=2s` is `F<=2 s`."""
    for suffix in suffixes(tokens):
        if suffix in SECONDS:
            suffix.type = "UNIT"
