"""What could be written at the cursor. It goes by tokens, since the statement there is seldom finished."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from masa_spec.editor.occurrences import Binding, NameIndex
from masa_spec.editor.workspace import Workspace
from masa_spec.ir.predicates import SOURCES
from masa_spec.lowering.scope import WITH_VALUE
from masa_spec.syntax import keywords, tree
from masa_spec.syntax.parser import split_statements, tokenise
from masa_spec.syntax.soft_keywords import NAMES
from masa_spec.syntax.tree import Word

_ENDS_OPERAND = (
    *NAMES,
    "NUMBER",
    "FIELD",
    "TRUTH",
    "RPAR",
    "RBRACKET",
    "ELLIPSIS",
    "SATISFIED",
    "UNSATISFIED",
    "VIOLATED",
    "_SEMICOLON",
)
_CLAUSES = {
    "reach_avoid": ("reach", "avoid", "within"),
    "pctl": ("P", "Pmin", "Pmax"),
    "budget": ("E", "mean", "discount", "window"),
}


class Suggestion(NamedTuple):
    """`kind` is that of a `Binding`, or `keyword`, `function` or `file`."""

    text: str
    kind: str
    detail: str = ""


def complete(path: str, offset: int, workspace: Workspace) -> tuple[int, list[Suggestion]]:
    """Where the word that is being typed starts, and what may replace it. The editor picks those that match."""
    source = workspace.source(path)
    line = source.text[source.text.rfind("\n", 0, offset) + 1 : offset]
    code = re.sub(r'"[^"]*"', lambda quoted: "\0" * len(quoted[0]), line)
    if re.match(r'[^"]*(#|//)', code):
        return offset, []
    typed = re.search(r'".*|\w*$', code)
    start = offset - len(typed[0] if typed else "")
    if source.text[start - 1 : start] == "." and source.text[start - 2 : start] != "..":  # only an environment knows
        return start, []
    before = [token for token in tokenise(source) if token.span.end <= start]
    if before[-1:] == ["import"]:
        return start, list(_imports(path, workspace))
    statement = [[], *split_statements(before)][-1]
    leads_line = not line[: len(line) - (offset - start)].strip()
    return start, list(dict.fromkeys(_suggestions(statement, leads_line, NameIndex(source, workspace))))


def _imports(path: str, workspace: Workspace) -> Iterator[Suggestion]:
    yield Suggestion("patterns", "file", "the bundled macros")
    for other in workspace.files_near(path):
        if os.path.isfile(other) and os.path.realpath(other) != os.path.realpath(path):
            relative = os.path.relpath(other, os.path.dirname(path) or os.curdir)
            yield Suggestion(f'"{relative.replace(os.sep, "/")}"', "file")


def _suggestions(statement: list[Word], leads_line: bool, index: NameIndex) -> Iterator[Suggestion]:
    if not statement or leads_line or statement[-1].type in _ENDS_OPERAND:
        yield from (Suggestion(word, "keyword", form) for word, form in keywords.STATEMENT_FORMS.items())
    if statement == ["recovering"]:
        yield Suggestion("safety", "keyword")
    if not statement or not (statement[0] == "assume" or any(token in (":", "=") for token in statement)):
        return  # a new name is being made up
    here = statement[0].span.order
    above = [b for b in index.globals.values() if b.span is not None and b.span.order < here]
    if statement[0] == "test":
        yield from _in_test(statement, above, index)
        return
    yield from (Suggestion(str(name), "parameter") for name in _locals(statement))
    yield from (_named(binding) for binding in above if binding.kind in WITH_VALUE)
    yield from (_named(binding) for binding in index.library.values() if binding.name not in index.globals)
    yield from (Suggestion(name, "function") for name in keywords.FUNCTIONS)
    yield from (Suggestion(name, "built-in", "reading") for name in SOURCES)
    words = (*keywords.OPERATOR_WORDS, *keywords.QUANTIFIERS, *_CLAUSES.get(statement[0], ()))
    yield from (Suggestion(word, "keyword", keywords.SHORT_SPELLING.get(word, "")) for word in words)


def _in_test(statement: list[Word], above: list[Binding], index: NameIndex) -> Iterator[Suggestion]:
    if statement.count("{") > statement.count("}"):  # type: ignore[arg-type]
        yield from (_named(binding) for binding in above if binding.kind in ("labels", "label"))
        yield from (Suggestion(keywords.written(name), "label", "inline label") for name in sorted(index.inline_labels))
    elif "expect" not in statement:
        yield from (Suggestion(word, "keyword") for word in ("expect", "terminated"))
    elif statement[-1] in ("expect", ","):
        yield from (_named(binding) for binding in above if binding.kind in keywords.PROPERTY_KEYWORDS)
    else:
        yield from (Suggestion(word, "keyword") for word in ("violated", "at", "satisfied", "unsatisfied"))


def _locals(statement: list[Word]) -> Iterator[Word]:
    if statement[0] == "def":
        end = next(at for at, token in enumerate(statement) if token in (":", "="))
        yield from (token for token in statement[2:end] if token.type in NAMES)
    yield from (name for word, name in pairwise(statement) if word.type == "QUANTIFIER")


def _named(binding: Binding) -> Suggestion:
    detail = binding.kind
    if isinstance(macro := binding.statement, tree.Macro):
        detail = f"def {binding.name}({', '.join(name.value for name in macro.parameters)})"
    return Suggestion(keywords.written(binding.name), binding.kind, detail)
