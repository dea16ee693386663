"""Where each name is defined and used. It needs only the tree, so it is quick and works on a half-written file."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from masa_spec.diagnostics import Source, Span
from masa_spec.editor.workspace import Workspace
from masa_spec.ir.predicates import SOURCES
from masa_spec.syntax import tree
from masa_spec.syntax.keywords import CLAUSE_WORDS, FUNCTIONS, STATEMENT_FORMS
from masa_spec.syntax.parser import parse, tokenise
from masa_spec.syntax.soft_keywords import NAMES
from masa_spec.syntax.tree import Expr, Word

_BUILT_IN = (*SOURCES, "pi", "period")
Place = tuple[str, int]  # a file's real path, and an offset


class Binding(NamedTuple):
    """What a name stands for. `kind` is its statement's keyword, `parameter`, `variable`, `pattern` or `built-in`.

    It is `unknown` if nothing defines the name. The last two have no `span`.
    """

    name: str
    kind: str
    span: Span | None = None
    statement: tree.Statement | None = None

    @property
    def is_local(self) -> bool:
        return self.kind in ("parameter", "variable")


class Occurrence(NamedTuple):
    span: Span
    binding: Binding

    @property
    def is_definition(self) -> bool:
        return self.span == self.binding.span

    @property
    def place(self) -> Place:
        return os.path.realpath(self.span.source.name), self.span.start


class NameIndex:
    """The names of one spec, with those of the files that it imports."""

    def __init__(self, source: Source, workspace: Workspace) -> None:
        self.source, self._workspace, self.imports = source, workspace, list[Source]()
        self.statements = parse(source, self.imports, unsaved=workspace.unsaved)
        self.globals: dict[str, Binding] = {}
        self.library: dict[str, Binding] = {}
        for statement in self.statements:
            for binding in bindings_of(statement):
                (self.library if binding.kind == "pattern" else self.globals).setdefault(binding.name, binding)

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        return [found for statement in self.statements for found in self.in_statement(statement)]

    def at(self, offset: int) -> Occurrence | None:
        """The name that the cursor is in or just after."""
        own = (found for found in self.occurrences if found.span.source is self.source)
        return next((found for found in own if found.span.start <= offset <= found.span.end), None)

    def in_statement(self, statement: tree.Statement) -> Iterator[Occurrence]:
        if isinstance(statement, tree.Unreadable):
            yield from self._in_tokens(statement.tokens)
            return
        scope = dict[str, Binding]()
        if isinstance(statement, tree.Macro):
            yield Occurrence(statement.name.span, self.globals[statement.name.value])
            scope = {
                name.value: Binding(name.value, "parameter", name.span, statement) for name in statement.parameters
            }
            yield from self._in_parts((statement.parameters, statement.body), scope, statement)
        elif not isinstance(statement, tree.Library):
            yield from self._in_parts(statement, scope, statement)
        if isinstance(statement, tree.TestStatement):
            for name in (name for position in statement.trace for name in position.labels):
                if name.value not in self.globals and name.kind == "quoted" and name.value in self.inline_labels:
                    yield from self._in_inline_label(name)

    @cached_property
    def inline_labels(self) -> frozenset[str]:
        return self._workspace.check(self.source).partial.inline

    def _in_parts(
        self, root: tuple[object, ...], outer: Mapping[str, Binding], statement: tree.Statement
    ) -> Iterator[Occurrence]:
        stack: list[tuple[object, Mapping[str, Binding]]] = [(root, outer)]
        aggregate = statement.aggregate if isinstance(statement, tree.BudgetStatement) else None
        while stack:
            part, scope = stack.pop()
            if not isinstance(part, Expr):
                stack += [(item, scope) for item in reversed(part)] if isinstance(part, tuple) else []
            elif part.kind == "quantifier":
                variable, domain, body = part.args
                binding = Binding(variable.value, "variable", variable.span, statement)
                yield Occurrence(variable.span, binding)
                stack += (body, {**scope, variable.value: binding}), (domain, scope)
            else:
                stack += [(arg, scope) for arg in reversed(part.args[part.has_key :])]
                if part.kind in ("name", "quoted", "reading") and part.value in scope:
                    yield Occurrence(part.head, scope[part.value])
                elif part.kind == "reading" or part is aggregate:
                    yield Occurrence(part.head, Binding(part.value, "built-in"))
                elif part.kind in ("name", "quoted", "call"):
                    yield Occurrence(part.head, self._binding(part.value, part.head, part.kind == "call"))

    def _in_tokens(self, tokens: tuple[Word, ...]) -> Iterator[Occurrence]:
        for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
            name = token.strip('"')
            if token.type in NAMES or (token in CLAUSE_WORDS and name in self.globals):
                yield Occurrence(token.span, self._binding(name, token.span, following == "("))

    def _in_inline_label(self, label: Expr) -> Iterator[Occurrence]:
        """A test names an inline label by its text, which holds the names of signals and consts."""
        for span, binding in self._in_tokens(tuple(tokenise(Source(label.value)))):
            start = label.span.start + 1
            if binding.name in self.globals:
                yield Occurrence(
                    Span(label.span.source, start + span.start, start + span.end), self.globals[binding.name]
                )

    def _binding(self, name: str, use: Span, is_call: bool) -> Binding:
        """As `Scope.resolve` has it, except that a use above its definition still belongs to that."""
        own = self.globals.get(name)
        if name in self.library and (own is None or (is_call and own.kind != "def")):
            return self.library[name]
        is_above = own is not None and own.span is not None and own.span.order <= use.order
        if name in FUNCTIONS and is_call and not (own and is_above and own.kind == "def" and not _holds(own, use)):
            return Binding(name, "built-in") if own is None or own.span != use else own
        if name in _BUILT_IN and not is_call and (not is_above or (own and own.span != use and _holds(own, use))):
            return Binding(name, "built-in")
        return own or Binding(name, "unknown")


def _holds(binding: Binding, use: Span) -> bool:
    """Whether a macro's own body has the use."""
    return isinstance(binding.statement, tree.Macro) and binding.statement.body.span.holds(use)


def bindings_of(statement: tree.Statement) -> Iterator[Binding]:
    """The names that it defines or, if it cannot be read, that it seems meant to."""
    match statement:
        case tree.Library(macros):
            yield from (Binding(macro.name.value, "pattern", macro.name.span, macro) for macro in macros)
        case tree.LabelsStatement(names):
            yield from (Binding(name.value, "labels", name.span, statement) for name in names)
        case tree.SignalsStatement(signals):
            yield from (Binding(name.value, "signals", name.span, statement) for name, _ in signals)
        case tree.Unreadable(tokens=tokens) if tokens and tokens[0] in STATEMENT_FORMS:
            head = 2 if tokens[:2] == ("recovering", "safety") else 1
            kind = " ".join(tokens[:head])
            named = (
                tokens[head:] if kind in ("labels", "signals") else () if kind == "assume" else tokens[head : head + 1]
            )
            yield from (Binding(name.strip('"'), kind, name.span, statement) for name in named if name.type in NAMES)
        case _ if isinstance(statement, tree.NamedStatement):
            yield Binding(statement.name.value, tree.keyword_of(statement), statement.name.span, statement)
