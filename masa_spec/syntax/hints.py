"""Slips that people make, and what to write instead."""

import re

from masa_spec.diagnostics import Issue, Span
from masa_spec.syntax.keywords import OPERATOR_WORDS
from masa_spec.syntax.tree import Word
from masa_spec.util.text import closest

# Each pattern is tried on a statement's tokens, joined by spaces, with `‸` before the one that does not fit.
_PATTERNS = {
    r"^safety ‸ recovering": "write `recovering safety`",
    r"^recovering ‸": "write `recovering safety`",
    r"^pctl \S+ : ‸": "the path goes in brackets after its bound: `P>=0.99 [ PATH ]`",
    r"^label \S+ ‸ (,|$)": "to declare labels, write `labels a, b`",
    r"^labels \S+ ‸ =": "to define a label from readings, write `label NAME = ...`",
    r"‸ reach - avoid": "write `reach_avoid`",
    r"^labels .*‸ [-(.]": 'a name with more than letters, digits and `_` goes in double quotes: `"near-wall"`',
    r"^(task|safety) \S+ : reach ‸": "`reach` and `avoid` belong to the statement `reach_avoid`",
    r"^signal .* in (‸|\[ .*‸)": "a range has both ends, in square brackets: `in [0, 1]`",
    r"‸ in \[": "only a `signal` has a range; to test a number, write `0 <= x & x <= 1`",
    r" if ‸": "write `a -> b`",
    r"‸ xor ": "write `oneof(a, b)`",
    r"‸ within ": "put the bound on the operator: `F<=3 a`",
    r"‸ \[ \]": "write `G`, or `always`",
    r"(‸ < >|< ‸ >)": "write `F`, or `eventually`",
    r" - ‸ ->": "write `->`",
    r" [FGOHURS] \( \S+ ‸ ,": "a bound goes in square brackets: `F[0:3] a`",
    r" [FGOHURS] <=? \S+ (‸ [*/]|[-+] \S+ ‸)": "arithmetic in a bound needs parentheses: `F<=(K - 1) a`",
    r" (never|always|eventually|[FG]) \( [^()]*‸ ,": "join them with `|` or `&`",
    r" \[ \S+ ‸ ,": "index one axis at a time: `obs[0][1]`",
    r"^(budget|const|cost|pctl) .*\d ‸ , \d": "write a decimal as `0.5`, and a thousand as `1000` or `1_000`",
    r"\d ‸ % ($|\[)": "write a share as a decimal, such as 0.99",
    r"‸ %": "there is no remainder: work out such labels in a `label_fn`",
    r"(‸ \^|\* ‸ \*)": "there is no power or exclusive or: write `x * x` or `oneof(a, b)`",
    r"‸ '": 'names are quoted with `"`',
    r'‸ "( |$)': 'a quoted name ends on the same line, with another `"`',
    r"‸ \0": "the file may be UTF-16: save it as UTF-8",
    r"( [-+*/]| [<>=!]=| [<>]) ‸ (!|not|~|¬) ": "inside arithmetic a formula needs parentheses, as in `2 * (!a)`",
    r"^(?!budget|pctl).* [<>]=? \S+ ‸ [<>]=? ": "comparisons do not chain: write `0 < x & x < 1`",
    r"[=:] .*‸ = ": "to compare, write `==`",
}

FOREIGN_WORDS = {
    "True": "write `true`",
    "False": "write `false`",
    "done": "write `terminated`, `truncated`, or both",
    "pi": "name it first: `const pi = 3.14159265`",
    "inf": "there is no infinity: write a large number",
}


def pattern_hint(read: list[Word], rest: list[Word]) -> str:
    statement = " ".join([*read[:3], *read[3:][-30:], "‸", *rest[:3], ""])
    return next((hint for pattern, hint in _PATTERNS.items() if re.search(pattern, statement)), "")


def operator_hint(word: str) -> str:
    """A hint for a name that looks like one or more operators, or nothing."""
    if re.fullmatch(r"(WX|[XFGYOH])+", word):
        return f"operators are separate words: write `{' '.join(re.findall('WX|.', word))}`"
    match = closest(word, OPERATOR_WORDS, cutoff=0.8) if len(word) > 2 or word.upper() in OPERATOR_WORDS else None
    return f"did you mean `{match}`?" if match else ""


_NUMBER = r"[0-9]+(?:\.[0-9]+)?"


def floor_division(statement: list[Word], consts: set[str]) -> Issue | None:
    """`obs // 9 == 0` is Python for a row of a grid, and here it would quietly be `obs`."""
    if statement[0] not in ("label", "signal", "const", "cost", "budget"):
        return None
    for token in statement:
        source, _, end = token.span
        comment = re.compile(r"[ \t]*(//)([^\n#]*)").match(source.text, end)
        if comment and token.type in ("NAME", "NUMBER", "FIELD", "RPAR", "RBRACKET"):
            operands = re.split(r"[-+*/<>=!]+", re.sub(r"[()]", " ", comment[2]))
            if all(re.fullmatch(_NUMBER, operand.strip()) or operand.strip() in consts for operand in operands):
                hint = "there is no floor division; for a comment that reads as arithmetic, use `#`"
                message = "`//` starts a comment, so the rest would be ignored"
                return Issue("syntax", Span(source, *comment.span(1)), message, hint)
    return None
