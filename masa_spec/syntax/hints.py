"""Slips that people make, and what to write instead."""

import re
from collections.abc import Container

from masa_spec.diagnostics import Edit, Fix, Issue, Span, replacements
from masa_spec.syntax.keywords import OPERATOR_WORDS, SECONDS
from masa_spec.syntax.soft_keywords import suffixes
from masa_spec.syntax.tree import Word
from masa_spec.util.text import closest, listed

QUANTIFIER_HINT = "write `forall i in 1..7: FORMULA`, or `forall x in (a, b, c): FORMULA`"
REWARD_HINT = "for PRISM's `R<=25 [ C ]`, write `budget NAME: E[sum(COST)] <= 25`; `verify` also gives its value"
_OPERATORS = r"(WX|[XFGYOH])+"
_PREVIOUSLY = "for a formula, write `Y a` or `previously a`; `prev(x)` is for numbers"
_WEAK_PREVIOUSLY = "write `!Y !a`, which also holds at position 0"

# Each pattern is tried on a statement's tokens, joined by spaces, with `‸` before the one that does not fit.
_PATTERNS = {
    r"^safety ‸ recovering": "write `recovering safety`",
    r"^recovering ‸": "write `recovering safety`",
    r"^pctl \S+ : (‸ R|R(min|max) ‸) ": REWARD_HINT,
    r"^pctl .*\[ E ‸ \[": "an expectation is over many episodes, so it cannot be a path: write it as a `budget`",
    r"^pctl \S+ : ‸": "the path goes in brackets after its bound: `P>=0.99 [ PATH ]`",
    r"^label \S+ ‸ (,|$)": "to declare labels, write `labels a, b`",
    r"^labels \S+ ‸ =": "to define a label from readings, write `label NAME = ...`",
    r"‸ reach - avoid": "write `reach_avoid`",
    r"^labels .*‸ [-(.]": 'a name with more than letters, digits and `_` goes in double quotes: `"near-wall"`',
    r"^(task|safety) \S+ : reach ‸": "`reach` and `avoid` belong to the statement `reach_avoid`",
    r" (forall|exists) [^:]*‸": QUANTIFIER_HINT,
    r" prev ‸ [^\W\d]": _PREVIOUSLY,
    r" (WY|Z) ‸ [^\W\d]": _WEAK_PREVIOUSLY,
    r" X \[ ‸ ! \]": "Spot's `X[!] a` is `X a` here, and in a task Spot's weak `X a` is `WX a`",
    r"^signals? .* in (‸|\[ .*‸)": "a range has both ends, in square brackets: `in [0, 1]`",
    r"‸ in \[": "only a `signal` has a range; to test a number, write `0 <= x & x <= 1`",
    r"^test .*\{ [^}]*‸ (?!\})": 'a label set lists names; a comparison goes by its text, in quotes: `{"obs[0] > 1"}`',
    r"[\[,] ‸ \.\.\. ": "write `:` for each axis that is taken whole",
    r"\[ .*: (\S+ )?‸ : ": "a slice has no step",
    r"^period \S+ ‸ /": "write a decimal, rounded down so that a second holds all its steps: `period 0.0166666s`",
    r" if ‸": "write `a -> b`",
    r"‸ xor ": "write `oneof(a, b)`",
    r"‸ within ": "put the bound on the operator: `F<=3 a`",
    r"‸ \[ \]": "write `G`, or `always`",
    r"(‸ < >|< ‸ >)": "write `F`, or `eventually`",
    r" - ‸ ->": "write `->`",
    r" [FGOHURS] \( \S+ ‸ ,": "a bound goes in square brackets: `F[0:3] a`",
    r" [FGOHURS] <=? \S+ (‸ [*/]|[-+] \S+ ‸)": "arithmetic in a bound needs parentheses: `F<=(K - 1) a`",
    r" (never|always|eventually|[FG]) \( [^()]*‸ ,": "join them with `|` or `&`",
    r"^(budget|const|cost|pctl) .*\d ‸ , \d": "write a decimal as `0.5`, and a thousand as `1000` or `1_000`",
    r"\d % ‸ ($|\[)": "write a share as a decimal, such as 0.99",
    r"‸ \^": "for a power, write `x ** 2` or `x * x`; for exclusive or, `oneof(a, b)`",
    r"‸ '": 'names are quoted with `"`',
    r'‸ "( |$)': 'a quoted name ends on the same line, with another `"`',
    r"‸ \0": "the file may be UTF-16: save it as UTF-8",
    r"( [-+*/]| [<>=!]=| [<>]) ‸ (!|not|~|¬) ": "inside arithmetic a formula needs parentheses, as in `2 * (!a)`",
    r"^(?!budget|pctl).* [<>]=? [^&|]+ ‸ [<>]=? ": "comparisons do not chain: write `0 < x & x < 1`",
    r"[=:] .*‸ = ": "to compare, write `==`",
}

# The repairs for those slips that have a definite one. Each pattern is tried on the text where the error is.
_NAME, _AMOUNT = r"[^\W\d]\w*", r"[\w.]+"
_TERM = r"-?[\w.]+(?:\[\d+\])*"
_REWRITES = {
    r"\bsafety\s+recovering\b": ["recovering safety"],
    rf"\brecovering\s+({_NAME}\s*:)": [r"recovering safety \1"],
    rf"\blabel(\s+{_NAME}\s*(,|$))": [r"labels\1"],
    rf"\blabels(\s+{_NAME}\s*=)": [r"label\1"],
    r"\breach-avoid\b": ["reach_avoid"],
    r"\b(?:task|safety)(\s+\w+\s*:\s*reach\s+\S)": [r"reach_avoid\1"],
    rf"\b(labels\s+|labels\s.*,\s*)({_NAME}(?:[-.]\w+|\([^()\n]*\))+)": [r'\1"\2"'],
    r"\bprev(\s+\w)": [r"Y\1"],
    r"\b(?:WY|Z)\s+(\w)": [r"!Y !\1"],
    r"\bX\[!\]": ["X"],
    rf"\b({_NAME})\s+xor\s+({_NAME})(?=\s*(\)|$))": [r"oneof(\1, \2)"],
    rf"\bif\s+({_NAME})\s+then\b": [r"\1 ->"],
    rf"\b(F|eventually)\s+({_NAME})\s+within\s+({_AMOUNT})": [r"\1<=\3 \2"],
    r"\[\] ?": ["G "],
    r"<> ?": ["F "],
    rf"(\b(?:forall|exists)\s+\w+\s+in\s*)\[({_AMOUNT}),\s*({_AMOUNT})\]": [r"\1\2..\3"],
    r"-->": ["->"],
    rf"\b([FGOHURS])\(({_AMOUNT}),\s*({_AMOUNT})\)": [r"\1[\2:\3]"],
    rf"\b([FGOHURS]<=?)\s*({_AMOUNT}\s*[-+*/]\s*{_AMOUNT})(\s+\S)": [r"\1(\2)\3"],
    r"\b((?:never|always|eventually|[FG])\s*\([^(),]*),([^(),]*\))": [r"\1 |\2", r"\1 &\2"],
    r"(<=?\s*\d+|>=?\s*\d+|=\s*\d+),(\d+)": [r"\1.\2"],
    r"\b(\d\d)\s*%(\s*\[|$)": [r"0.\1\2"],
    r"\^": ["**"],
    r"'([^'\"\n]*)'": [r'"\1"'],
    r"(?<=\[)\.\.\.": [":"],
    rf"(?<=[-+*/] )(!{_NAME})": [r"(\1)"],
    rf"(?<![-+*/\w.\])])(?<![-+*/] )({_TERM}\s*[<>]=?\s*)({_TERM})(\s*[<>]=?\s*{_TERM})(?![\w.(\[]|\s*[-+*/](?!>))": [
        r"(\1\2 & \2\3)"
    ],
}

FOREIGN_SPELLINGS = {"True": ["true"], "False": ["false"], "done": ["terminated", "truncated"], "WY": ["!Y !"]}
FOREIGN_WORDS = {
    "True": "write `true`",
    "False": "write `false`",
    "done": "write `terminated`, `truncated`, or both",
    "period": "give the length of a step above this, as in `period 50ms`",
    "last": "in a task, `!X true` holds at the last position; so does `terminated | truncated`",
    "WY": _WEAK_PREVIOUSLY,
    "prev": _PREVIOUSLY,
    "nan": "to test for one, write `isnan(x)`",
    "inf": "there is no infinity: write a large number",
}


def pattern_hint(read: list[Word], rest: list[Word]) -> str:
    statement = " ".join([*read[:3], *read[3:][-30:], "‸", *rest[:3], ""])
    return unit_hint([*read, *rest[:1]]) or next(
        (hint for pattern, hint in _PATTERNS.items() if re.search(pattern, statement)), ""
    )


def pattern_fixes(read: list[Word], rest: list[Word]) -> list[Fix]:
    """For an error at the first of `rest` or, if there is none, at the end of `read`."""
    source, at = (rest[0].span.source, rest[0].span.start) if rest else (read[-1].span.source, read[-1].span.end - 1)
    start = max(source.text.rfind("\n", 0, at) + 1, at - 200)
    end = start + len(source.text[start : at + 200].partition("\n")[0])
    for pattern, templates in _REWRITES.items():
        for match in re.compile(pattern).finditer(source.text, start, end):
            if match.start() <= at < match.end():
                return replacements(Span(source, *match.span()), *map(match.expand, templates))
    has_body = any(token in ("=", ":") for token in read)
    return replacements(rest[0].span, "==") if has_body and rest[:1] == ["="] else []


def unit_hint(tokens: list[Word]) -> str:
    """For the last number that has a unit which was not read as one."""
    return next(filter(None, map(advice_on_unit, reversed(suffixes(tokens)))), "")


def advice_on_unit(word: str) -> str:
    if word in SECONDS:
        return "a duration needs the length of a step: add it above, as in `period 50ms`"
    if word.lower() in ("us", "µs", "ms", "msec", "sec", "secs", "second", "seconds", "m", "mins", "h", "hz"):
        return f"the units of time are {listed(SECONDS)}"
    return ""


def unglued(word: str, names: Container[str]) -> str:
    """`G F a` for `GFa`, where `a` is one of `names`; or nothing."""
    for length in range(1, min(len(word), 6)):
        if re.fullmatch(_OPERATORS, word[:length]) and word[length:] in names:
            return f"{operators_meant(word[:length])} {word[length:]}"
    return ""


def operators_meant(word: str) -> str:
    """The operator, or the several, that a name looks like; or nothing."""
    if re.fullmatch(_OPERATORS, word):
        return " ".join(re.findall("WX|.", word))
    match = closest(word, OPERATOR_WORDS, cutoff=0.8) if len(word) > 2 or word.upper() in OPERATOR_WORDS else None
    return match or ""


def spelling_hint(meant: str) -> str:
    return f"operators are separate words: write `{meant}`" if " " in meant else f"did you mean `{meant}`?"


_COMMENT = re.compile(r"[ \t]*(//)([^\n#]*)")
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"


def floor_division(statement: list[Word], consts: set[str], numbers: set[str]) -> Issue | None:
    """`obs // 9 == 0` is Python for a row of a grid, and here it would quietly be `obs`."""
    has_numbers = statement[0] in ("label", "signal", "const", "cost", "budget")
    for token in statement:
        has_numbers |= statement[0] != "def" and (token.type == "SOURCE" or token in numbers)
        source, _, end = token.span
        comment = _COMMENT.match(source.text, end)
        if has_numbers and comment and token.type in ("NAME", "NUMBER", "FIELD", "RPAR", "RBRACKET"):
            operands = re.split(r"[-+*/<>=!]+", re.sub(r"[()]", " ", comment[2]))
            if all(re.fullmatch(_NUMBER, operand.strip()) or operand.strip() in consts for operand in operands):
                hint = "for floor division, write `floor(a / b)`; for a comment that reads as arithmetic, use `#`"
                message = "`//` starts a comment, so the rest would be ignored"
                fix = Fix("Make the rest of the line a comment", (Edit(*comment.span(1), "#"),))
                return Issue("syntax", Span(source, *comment.span(1)), message, hint, [fix])
    return None
