"""The language's vocabulary."""

STATEMENT_FORMS = {
    "labels": "labels a, b, c",
    "label": "label NAME = obs[0] > 1",
    "signal": "signal NAME = info.speed",
    "const": "const NAME = 10",
    "cost": "cost NAME = 10 * a + b",
    "def": "def NAME(x, y) = FORMULA",
    "assume": "assume FORMULA",
    "safety": "safety NAME: FORMULA",
    "recovering": "recovering safety NAME: FORMULA",
    "task": "task NAME: FORMULA",
    "reach_avoid": "reach_avoid NAME: reach A avoid B within K",
    "budget": "budget NAME: sum(COST) <= LIMIT",
    "pctl": "pctl NAME: P>=0.99 [ FORMULA ]",
    "test": "test NAME: {a} {}*3 expect PROPERTY violated at 3",
}

_OTHER_SPELLINGS = {
    "!": "not ~ ¬",
    "X": "next",
    "F": "eventually",
    "G": "always",
    "Y": "previously",
    "O": "once",
    "H": "historically",
    "U": "until",
    "R": "release",
    "S": "since",
    "->": "=> implies →",
    "<->": "<=> iff ↔",
}
SHORT_SPELLING = {other: short for short, others in _OTHER_SPELLINGS.items() for other in others.split()}

FUTURE = frozenset({"X", "WX", "F", "G", "never", "U", "W", "R"})
PAST = frozenset({"Y", "O", "H", "S"})
REPEATED = frozenset({"X", "WX", "Y"})
BOUNDED = (FUTURE | PAST) - REPEATED - {"W"}
COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
CHOICES = ("oneof", "atmostone")
FUNCTIONS = ("abs", "sqrt", "min", "max", "sum", "norm")

_SPELLINGS = {*FUTURE, *PAST, *SHORT_SPELLING, *CHOICES, "initially", "and", "or", "true", "false"}
OPERATOR_WORDS = tuple(sorted(filter(str.isalpha, _SPELLINGS)))
RESERVED = frozenset({*STATEMENT_FORMS, *OPERATOR_WORDS})


def written(name: str) -> str:
    """`name` as a spec must spell it."""
    return name if name.isidentifier() and name not in RESERVED else f'"{name}"'
