"""Says what a syntax error most likely is, in the user's terms."""

from collections.abc import Collection

from masa_spec.diagnostics import Edit, Fix, Issue, Span, replacements
from masa_spec.syntax.builder import check_name
from masa_spec.syntax.hints import operators_meant, pattern_fixes, pattern_hint, spelling_hint
from masa_spec.syntax.keywords import RESERVED, SECONDS, SOFT_STATEMENTS, STATEMENT_FORMS
from masa_spec.syntax.tree import Word
from masa_spec.util.text import closest, listed, shorten

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MARKS = {"_COLON": ":", "_EQUALS": "=", "_COMMA": ",", "_LBRACE": "{", "_RBRACE": "}", "LPAR": "(", "LBRACKET": "["}
_WORDS = ("SAFETY", "REACH", "EXPECT", "VIOLATED", "SATISFIED", "UNSATISFIED")
_SHOWN = {name: f"`{mark}`" for name, mark in _MARKS.items()} | {"COMPARE": "a comparison", "QUERY": "`=?`"}
_SHOWN |= {name: f"`{name.lower()}`" for name in _WORDS}


def starts_line(previous: Word, token: Word) -> bool:
    return previous.line != token.line or previous == ";"


def diagnose(read: list[Word], rest: list[Word], expected: Collection[str], ended: bool) -> Issue:
    """`read` is the statement so far. The first of `rest` does not fit; if `ended`, it starts the next statement."""
    token, hint = rest[0] if rest else None, pattern_hint(read, rest)
    form = f"the form is `{STATEMENT_FORMS[read[0]]}`" if read and read[0] in STATEMENT_FORMS else ""
    if token is None or (ended and starts_line(read[-1], token)):
        return _unfinished(read, token, expected, pattern_hint(read, []) or form)
    span, shown, fixes = token.span, shorten(token, 40), pattern_fixes(read, rest) if hint else []
    if token.type == "STRAY":
        return Issue("syntax", span, f"unexpected character `{shown}`", hint, fixes)
    if token.type == "NAME":
        check_name(token)
    if not hint and (issue := _recognised(read, token, expected, ended)):
        return issue
    message = f"expected {_expectation(expected)}, found `{shown}`"
    if not hint:
        hint, fixes = _guess(read, token, expected)
    return Issue("syntax", span, message, hint or form, fixes)


def _recognised(read: list[Word], token: Word, expected: Collection[str], ended: bool) -> Issue | None:
    if token in RESERVED and "NAME" in expected and (ended or "NUMBER" not in expected):
        return _reserved(token)
    if read and read[-1] in RESERVED and read[-1].type == "PREFIX":
        hint = f'if `{read[-1]}` is meant as a name, it must be quoted: `"{read[-1]}"`'
        message = f"expected a formula after `{read[-1]}`, found `{shorten(token, 40)}`"
        return Issue("syntax", token.span, message, hint, _quoting(read[-1]))
    closes = token.type in ("_SEMICOLON", "RPAR", "RBRACKET")
    return _unknown_statement(read, token) or (_unclosed(read, token) if closes else None)


def _reserved(token: Word) -> Issue:
    what = "a keyword" if token in STATEMENT_FORMS else "an operator"
    message = f'`{token}` is {what}, so as a name it must be quoted: `"{token}"`'
    return Issue("reserved-word", token.span, message, "quote it everywhere, or choose another name", _quoting(token))


def _quoting(token: Word) -> list[Fix]:
    return replacements(token.span, f'"{token}"')


def _unfinished(read: list[Word], token: Word | None, expected: Collection[str], form: str) -> Issue:
    if "NAME" not in expected and (unclosed := _unclosed(read, None)):
        return unclosed
    last, end = read[-1], read[-1].span.end
    suspect = last if last in RESERVED and len(read) > 1 else token if last == "," else None
    fixes = pattern_fixes(read, [])
    if suspect is not None and "NAME" in expected:
        fixes = _quoting(suspect)
        form += f'; if `{suspect}` is meant as a name, it must be quoted: `"{suspect}"`'
    message = f"expected {_expectation(expected)} after `{shorten(last, 40)}`"
    return Issue("syntax", Span(last.span.source, end, end + 1), message, form, fixes)


def _unclosed(read: list[Word], found: Word | None) -> Issue | None:
    opened: list[Word] = []
    for token in read:
        if token in _CLOSERS:
            opened.append(token)
        elif token in _CLOSERS.values():
            opened.pop()
    if not opened:
        if found is None or found == ";":
            return None
        removal = Fix(f"Remove the `{found}`", (Edit(found.span.start, found.span.end, ""),))
        return Issue("syntax", found.span, f"this `{found}` closes nothing", "remove it", [removal])
    closer = _CLOSERS[opened[-1]]
    if found == closer:
        return None
    fix = Fix(f"Add `{closer}`", (Edit(read[-1].span.end, read[-1].span.end, closer),))
    return Issue(
        "syntax", opened[-1].span, f"this `{opened[-1]}` is never closed", f"add the missing `{closer}`", [fix]
    )


def _unknown_statement(read: list[Word], token: Word) -> Issue | None:
    if token in SOFT_STATEMENTS and (not read or starts_line(read[-1], token)):
        hint = f"the form is `{STATEMENT_FORMS[token]}`" + (f", in {listed(SECONDS)}" if token == "period" else "")
        return Issue("syntax", token.span, f"`{token}` is not followed by what it needs", hint)
    match = closest(token, STATEMENT_FORMS) if token.type == "NAME" else None
    if not read or read[-1] == ";" or (match and starts_line(read[-1], token)):
        hint = f"did you mean `{match}`?" if match else f"a statement starts with one of {listed(STATEMENT_FORMS)}"
        message = f"`{shorten(token, 40)}` does not start a statement"
        return Issue("unknown-statement", token.span, message, hint, replacements(token.span, match))
    return None


def _expectation(expected: Collection[str]) -> str:
    if "NUMBER" in expected:
        return "a formula" if "PREFIX" in expected else "a number or a name"
    if "NAME" in expected:
        return "a name"
    if "_AND" in expected or "PLUS" in expected or "IFF" in expected:
        return "an operator"
    keywords = "TASK" in expected
    shown = [text for name, text in _SHOWN.items() if name in expected and not (name == "SAFETY" and keywords)]
    return " or ".join(shown) or "the next statement"


def _guess(read: list[Word], token: Word, expected: Collection[str]) -> tuple[str, list[Fix]]:
    """A hint from the words on either side of the error."""
    last = read[-1]
    if token in RESERVED and "NAME" in expected:
        return f'if `{token}` is meant as a name, it must be quoted: `"{token}"`', _quoting(token)
    if "_AND" not in expected:
        return "", []
    if last.type == "NAME" and token.type in ("LBRACKET", "FIELD"):
        operators = operators_meant(last) if last.isupper() or len(last) > 1 else ""
        if meant := operators or closest(last, ("obs", "info", "action")):
            return spelling_hint(meant), replacements(last.span, meant)
        return "only `obs`, `info` and `action` have items and fields", []
    for word in (last, token):
        if word.type == "NAME" and (meant := operators_meant(word)):
            return spelling_hint(meant), replacements(word.span, meant)
    if token.type != "NAME":
        return "", []
    if read[0] == "reach_avoid" and (meant := closest(token, ("avoid", "within"))):
        return spelling_hint(meant), replacements(token.span, meant)
    return "join two formulas with an operator such as `&`", replacements(token.span, f"& {token}", f"| {token}")
