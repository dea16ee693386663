"""The language's vocabulary."""

from fractions import Fraction

STATEMENT_FORMS = {
    "labels": "labels a, b, c",
    "label": "label NAME = obs[0] > 1",
    "signal": "signal NAME = info.speed",
    "signals": "signals a, b in [0, 1]",
    "period": "period 50ms",
    "import": 'import "FILE.masa"',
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

PROPERTY_KEYWORDS = ("safety", "recovering safety", "task", "reach_avoid", "budget", "pctl")
#: Keywords only inside `signal`, `reach_avoid`, `test` and the quantifiers.
CLAUSE_WORDS = ("in", "reach", "avoid", "within", "expect", "violated", "at", "satisfied", "unsatisfied")
#: Keywords only where no name could stand.
SOFT_STATEMENTS = ("signals", "period", "import")
QUANTIFIERS = ("forall", "exists")
SECONDS = {"ms": Fraction(1, 1000), "s": Fraction(1), "min": Fraction(60)}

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
#: Each function's least and greatest number of arguments.
FUNCTIONS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("abs", "sqrt", "sin", "cos", "tan", "exp", "log", "tanh", "floor", "ceil", "isnan"), (1, 1)),
    **dict.fromkeys(("min", "max", "sum", "norm", "any", "all", "count"), (1, None)),
    **dict.fromkeys(("prev", "rise", "fall"), (1, 1)),
    **{"round": (1, 2), "atan2": (2, 2), "clip": (3, 3), "where": (3, 3)},
}

_SPELLINGS = {*FUTURE, *PAST, *SHORT_SPELLING, *CHOICES, "initially", "and", "or", "true", "false"}
OPERATOR_WORDS = tuple(sorted(filter(str.isalpha, _SPELLINGS)))
RESERVED = frozenset({*STATEMENT_FORMS, *OPERATOR_WORDS}).difference(SOFT_STATEMENTS)


def written(name: str) -> str:
    """`name` as a spec must spell it."""
    return name if name.isidentifier() and name not in RESERVED else f'"{name}"'
