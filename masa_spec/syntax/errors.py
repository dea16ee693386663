"""Says what a syntax error most likely is, in the user's terms."""

import re
from collections.abc import Collection

from lark import Token

from masa_spec.diagnostics import Mistake, Span, closest, listed, shorten
from masa_spec.syntax.builder import check_name, span_of
from masa_spec.syntax.words import OPERATOR_WORDS, RESERVED, STATEMENT_FORMS

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_SHOWN = {
    "_COLON": "`:`",
    "_EQUALS": "`=`",
    "_COMMA": "`,`",
    "_LBRACE": "`{`",
    "_RBRACE": "`}`",
    "LPAR": "`(`",
    "LBRACKET": "`[`",
    "COMPARE": "a comparison",
    "QUERY": "`=?`",
    "SAFETY": "`safety`",
    "REACH": "`reach`",
    "EXPECT": "`expect`",
    "VIOLATED": "`violated`",
    "SATISFIED": "`satisfied`",
    "UNSATISFIED": "`unsatisfied`",
}
_PARENTHESISE = "inside arithmetic a formula needs parentheses, as in `2 * (!a)`"
_STRAY_HINTS = {
    '"': 'a quoted name ends on the same line, with another `"`',
    "'": 'names are quoted with `"`',
    "%": "write a share as a decimal, such as 0.99",
    "^": "there is no power or exclusive or: write `x * x` or `oneof(a, b)`",
    "\0": "the file may be UTF-16: save it as UTF-8",
}


def starts_line(previous: Token, token: Token) -> bool:
    return previous.line != token.line or previous == ";"


def operator_hint(word: str) -> str:
    """For a name that looks like one or more operators."""
    if re.fullmatch(r"(WX|[XFGYOH])+", word):
        return f"operators are separate words: write `{' '.join(re.findall('WX|.', word))}`"
    match = closest(word, OPERATOR_WORDS, cutoff=0.75)
    return f"did you mean `{match}`?" if match else ""


def explain(read: list[Token], token: Token | None, expected: Collection[str], ended: bool) -> Mistake:
    """`read` is the statement so far. `token` does not fit; if `ended`, it starts the next statement, if any."""
    form = f"the form is `{STATEMENT_FORMS[read[0]]}`" if read and read[0] in STATEMENT_FORMS else ""
    if token is None or (ended and starts_line(read[-1], token)):
        return _unfinished(read, token, expected, form)
    span, shown = span_of(token), shorten(token, 40)
    if token.type == "STRAY":
        return Mistake("syntax", span, f"unexpected character `{shown}`", _STRAY_HINTS.get(token, ""))
    if token.type == "NAME":
        check_name(token)
    if token in RESERVED and "NAME" in expected and (ended or "NUMBER" not in expected):
        return _reserved(token)
    if read and read[-1] in RESERVED and read[-1].type == "PREFIX":
        hint = f'if `{read[-1]}` is meant as a name, it must be quoted: `"{read[-1]}"`'
        return Mistake("syntax", span, f"expected a formula after `{read[-1]}`, found `{shown}`", hint)
    if unknown := _unknown_statement(read, token):
        return unknown
    if token.type in ("_SEMICOLON", "RPAR", "RBRACKET") and (unclosed := _unclosed(read, token)):
        return unclosed
    message = f"expected {_expectation(expected)}, found `{shown}`"
    return Mistake("syntax", span, message, _guess(read, token, expected) or form)


def _reserved(token: Token) -> Mistake:
    what = "a keyword" if token in STATEMENT_FORMS else "an operator"
    message = f'`{token}` is {what}, so as a name it must be quoted: `"{token}"`'
    return Mistake("reserved-word", span_of(token), message, "quote it everywhere, or choose another name")


def _unfinished(read: list[Token], token: Token | None, expected: Collection[str], form: str) -> Mistake:
    if "NAME" not in expected and (unclosed := _unclosed(read, None)):
        return unclosed
    last, end = read[-1], span_of(read[-1]).end
    suspect = last if last in RESERVED and len(read) > 1 else token if last == "," else None
    if suspect is not None and "NAME" in expected:
        form += f'; if `{suspect}` is meant as a name, it must be quoted: `"{suspect}"`'
    message = f"expected {_expectation(expected)} after `{shorten(last, 40)}`"
    return Mistake("syntax", Span(end, end + 1), message, form)


def _unclosed(read: list[Token], found: Token | None) -> Mistake | None:
    opened: list[Token] = []
    for token in read:
        if token in _CLOSERS:
            opened.append(token)
        elif token in _CLOSERS.values():
            opened.pop()
    if not opened:
        if found is None or found == ";":
            return None
        return Mistake("syntax", span_of(found), f"this `{found}` closes nothing", "remove it")
    closer = _CLOSERS[opened[-1]]
    if found == closer:
        return None
    return Mistake("syntax", span_of(opened[-1]), f"this `{opened[-1]}` is never closed", f"add the missing `{closer}`")


def _unknown_statement(read: list[Token], token: Token) -> Mistake | None:
    match = closest(token, STATEMENT_FORMS) if token.type == "NAME" else None
    if not read or read[-1] == ";" or (match and starts_line(read[-1], token)):
        hint = f"did you mean `{match}`?" if match else f"a statement starts with one of {listed(STATEMENT_FORMS)}"
        return Mistake("unknown-statement", span_of(token), f"`{shorten(token, 40)}` does not start a statement", hint)
    return None


def _expectation(expected: Collection[str]) -> str:
    if "NUMBER" in expected:
        return "a formula" if "PREFIX" in expected else "a number or a name"
    if "NAME" in expected:
        return "a name"
    if "_AND" in expected or "PLUS" in expected:
        return "an operator"
    shown = [
        text for name, text in _SHOWN.items() if name in expected and not (name == "SAFETY" and "TASK" in expected)
    ]
    return " or ".join(shown) or "the next statement"


def _guess(read: list[Token], token: Token, expected: Collection[str]) -> str:
    last = read[-1]
    if last.type == "NAME" and token.type in ("LBRACKET", "FIELD", "COMPARE") and (hint := operator_hint(last)):
        return hint
    if token.type == "NAME" and "NAME" not in expected and "_AND" in expected:
        return operator_hint(last) or operator_hint(token) or _clause_hint(read, token)
    if last.type == "NAME" and "_AND" in expected:
        if token.type in ("LBRACKET", "FIELD"):
            match = closest(last, ("obs", "info", "action"))
            return f"did you mean `{match}`?" if match else "only `obs`, `info` and `action` have items and fields"
        if token.type == "PREFIX":
            return operator_hint(last)
    if token in RESERVED and "NAME" in expected:
        if token.type == "PREFIX":
            return _PARENTHESISE
        return f'if `{token}` is meant as a name, it must be quoted: `"{token}"`'
    if token.type == "PREFIX" and "NUMBER" in expected:
        return _PARENTHESISE
    if token.type == "COMPARE" and "_AND" in expected:
        return "comparisons do not chain: write `0 < x & x < 1`"
    if token.type == "_EQUALS" and "_AND" in expected:
        return "to compare, write `==`"
    if last.type == "TIMES" and token.type == "TIMES":
        return _STRAY_HINTS["^"]
    if read[0] == "labels" and token.type in ("MINUS", "LPAR", "FIELD"):
        return 'a name with other characters than letters, digits and `_` goes in double quotes: `"near-wall"`'
    if last.type == "NUMBER" and token.type == "_COMMA" and read[0] in ("budget", "const", "cost", "pctl"):
        return "decimals are written with a point, as in `0.5`"
    return ""


def _clause_hint(read: list[Token], token: Token) -> str:
    match = closest(token, ("avoid", "within")) if read[0] == "reach_avoid" else None
    return f"did you mean `{match}`?" if match else "join two formulas with an operator such as `&`"
