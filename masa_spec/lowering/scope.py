"""The spec's one namespace, and the checks on names and on how far macros expand."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from masa_spec.diagnostics import Edit, Fix, Issue, Span, replacements
from masa_spec.ir.nodes import constant
from masa_spec.ir.predicates import SOURCES
from masa_spec.lowering.values import Attribute, Value
from masa_spec.syntax.hints import (
    FOREIGN_SPELLINGS,
    FOREIGN_WORDS,
    advice_on_unit,
    operators_meant,
    spelling_hint,
    unglued,
)
from masa_spec.syntax.keywords import FUNCTIONS, FUTURE, PAST, written
from masa_spec.syntax.parser import MAX_ISSUES, MAX_NESTING, statement_spans, too_deep
from masa_spec.syntax.sources import PATTERNS, patterns
from masa_spec.syntax.tree import Expr, Macro
from masa_spec.util.recursion import Recursion, trampoline
from masa_spec.util.text import closest, counted, listed, shorten, unseen_difference

MAX_NODES = 1_000_000

_NESTING_OPERATORS = FUTURE | PAST | {"!", "initially", "->", "<->"}
WITH_VALUE = ("labels", "label", "signal", "signals", "const", "cost", "def", "recovering safety")

Extent = tuple[int, int]  # nodes and nesting depth, after macros expand


class Reported(Exception):
    """This statement cannot be lowered, for a reason that is already in the list of issues."""


@dataclass
class Symbol:
    """`kind` is the keyword that defines it. It has no `value` or `macro` if its statement is faulty."""

    kind: str
    span: Span
    value: Value | None = None
    macro: Macro | None = None
    usable_from: tuple[int, ...] | None = None  # the `order` of a place
    faulty: bool = False
    passed: bool = False  # whether the statement that defines it, unless that is a list of names, gave no issue


class Scope:
    def __init__(self, issues: list[Issue]) -> None:
        self.issues = issues
        self.symbols: dict[str, Symbol] = {}
        self.library: dict[str, Symbol] = {}
        self.period: Fraction | None = None
        self.incomplete = False  # after a failed import, when an unknown name is no news
        self._extents: dict[tuple[Span, tuple[Extent, ...]], Extent] = {}
        self._nodes = 0

    def announce(self, name: str, kind: str, span: Span) -> None:
        """Notes where a name will be defined, so that an early use can be told so."""
        self.symbols.setdefault(name, Symbol(kind, span))

    def define(self, name: Expr) -> Symbol:
        symbol = self.symbols[name.value]
        if symbol.span != name.span and not symbol.faulty:
            message = f"`{name.value}` is already defined, on {symbol.span.line_seen_from(name.span)}"
            raise Issue("defined-twice", name.span, message, "all names share one namespace: rename one")
        return symbol

    def find(self, name: str, at: Span) -> Symbol | None:
        symbol = self.symbols.get(name)
        usable = symbol is not None and symbol.usable_from is not None and symbol.usable_from <= at.order
        return symbol if usable else None

    def resolve(self, use: Expr) -> Symbol | None:
        """A macro of the user's hides the library's, which sees only its own."""
        own = self.symbols.get(use.value)
        if use.span.source.name == PATTERNS:
            return self.library.get(use.value)
        if use.value in self.library and (own is None or (use.kind == "call" and own.kind != "def")):
            return self.library[use.value]
        return self.find(use.value, use.span)

    def duration(self, seconds: Fraction, span: Span) -> Value:
        if self.period is None:  # its statement is faulty
            raise Reported
        return Value(constant(seconds / self.period), {Attribute.DURATION: span}, span)

    def check_room(self, nodes: int, place: Span) -> None:
        if self._nodes + nodes > MAX_NODES:
            self._nodes = 0
            raise _too_large(place)

    def add_nodes(self, nodes: int, place: Span) -> None:
        self.check_room(nodes, place)
        self._nodes += nodes

    def check(self, *exprs: Expr | None, parameters: tuple[str, ...] | None = None) -> None:
        """Reports every unknown name, then refuses what is too large. `parameters` marks a macro's body."""
        known = len(self.issues)
        present = [expr for expr in exprs if expr is not None]
        resolved = [self._names_resolve(expr, parameters or ()) for expr in present]
        if not all(resolved) or len(self.issues) > known:
            raise Reported
        for expr in present:
            nodes, _ = trampoline(self._extent(expr, dict.fromkeys(parameters or (), (1, 0)), expr.span))
            if parameters is None:
                self.add_nodes(nodes, expr.span)

    def unknown(self, name: str, span: Span, extra: tuple[str, ...] = ()) -> Issue:
        later = self.symbols.get(name)
        if later is not None and later.span.order > span.order:
            line = later.span.line_seen_from(span)
            return Issue(
                "unknown-name",
                span,
                f"`{name}` is used before its definition",
                f"move {line} up",
                _moving(later.span, span),
            )
        if later is not None:
            return Issue("recursion", span, f"`{name}` is used in its own definition", "there is no recursion")
        if name in FOREIGN_WORDS:
            hint, fixes = FOREIGN_WORDS[name], replacements(span, *FOREIGN_SPELLINGS.get(name, ()))
        else:
            hint, fixes = self._advice(name, span, extra)
        return Issue("unknown-name", span, f"unknown name `{shorten(name)}`", hint, fixes)

    def _advice(self, name: str, span: Span, extra: tuple[str, ...]) -> tuple[str, list[Fix]]:
        text = span.source.text
        before, after = text[max(0, span.start - 4) : span.start], text[span.end : span.end + 1]
        usable = [other for other, symbol in self.symbols.items() if symbol.kind in WITH_VALUE]
        if before[-1:].isdigit() and (hint := advice_on_unit(name)):
            return hint, []
        if meant := unglued(name, usable):
            return spelling_hint(meant), replacements(span, meant)
        if after == "(" and not self.library and f"\ndef {name}(" in patterns().text:
            return "it is one of the bundled macros: write `import patterns` above", [_adding("import patterns", span)]
        match = closest(name, [*usable, *self.library, *extra])
        meant = written(match) if match else operators_meant(name)
        guess, fixes = (
            f"did you mean `{meant}`?" if match else meant and spelling_hint(meant),
            replacements(span, meant),
        )
        if match and (how := unseen_difference(name, match)):
            return f"it differs from `{written(match)}` only in {how}: copy that one here", fixes
        if after == "(":
            return guess or f"the functions are {listed(FUNCTIONS)}; for a macro, write a `def` above", fixes
        if text[span.start] == '"' and before.rstrip().endswith(("==", "!=")):
            return "quotes make a name, and text cannot be compared: work out such a label in a `label_fn`", []
        declare = f"`labels {written(shorten(name))}`"
        condition = f"{guess} If it is a new label" if guess else "if it is a label"
        return f"{condition}, declare it: {declare}", [*fixes, self._declaring(name, span)]

    def _declaring(self, name: str, use: Span) -> Fix:
        """It goes after the other labels, since their order gives the state numbers."""
        declared = [symbol.span for symbol in self.symbols.values() if symbol.kind == "labels"]
        above = [span for span in declared if span.source is use.source and span.start < use.start]
        if not above:
            return _adding(f"labels {written(name)}", use)
        return Fix(f"Declare the label `{shorten(name)}`", (Edit(above[-1].end, above[-1].end, f", {written(name)}"),))

    def _names_resolve(self, root: Expr, parameters: tuple[str, ...]) -> bool:
        sound, reported, stack = True, set[str](), [(root, 0, parameters)]
        while stack and len(self.issues) < MAX_ISSUES:
            expr, depth, parameters = stack.pop()
            depth += _nests(expr)
            if depth > MAX_NESTING:
                raise too_deep(expr.head)
            if expr.kind == "quantifier":
                variable, domain, body = expr.args
                stack += (body, depth, (*parameters, variable.value)), (domain, depth, parameters)
            else:
                stack += [(arg, depth, parameters) for arg in reversed(expr.args[expr.has_key :])]
            if expr.kind not in ("name", "quoted", "call") or (expr.kind != "call" and expr.value in parameters):
                continue
            symbol, built_in = self.resolve(expr), self._built_in(expr)
            if symbol.faulty if symbol is not None else self.incomplete and expr.value not in built_in:
                sound = False
            elif issue := self._misuse(expr, symbol, built_in, parameters):
                if expr.value not in reported:
                    self.issues.append(issue)
                reported.add(expr.value)
        return sound and not stack

    def _built_in(self, use: Expr) -> tuple[str, ...]:
        if use.kind != "name":
            return tuple(FUNCTIONS) if use.kind == "call" else ()
        constants = ("pi",) if self.period is None else ("pi", "period")
        return SOURCES if use.value in self.symbols else SOURCES + constants

    def _misuse(
        self, expr: Expr, symbol: Symbol | None, built_in: tuple[str, ...], parameters: tuple[str, ...]
    ) -> Issue | None:
        if expr.kind == "call" and expr.value in parameters:
            return Issue("call", expr.head, f"`{expr.value}` is a parameter, so it cannot be called")
        if symbol is not None and symbol.macro is not None:
            names = [parameter.value for parameter in symbol.macro.parameters]
            if len(names) == len(expr.args):
                return None
            message = f"`{expr.value}` takes {counted(len(names), 'argument')}, not {len(expr.args)}"
            return Issue("call", expr.span, message, f"write `{expr.value}({', '.join(names)})`")
        if expr.value in built_in:
            return None
        if symbol is None:
            return self.unknown(expr.value, expr.head, parameters + built_in)
        if expr.kind == "call":
            hint = f'a label whose name holds brackets is quoted whole: `"{expr.span.quote()}"`'
            hint = (expr.span.source.text[expr.span.start - 1].isdigit() and advice_on_unit(expr.value)) or hint
            fixes = replacements(expr.span, None if '"' in expr.span.text else f'"{expr.span.quote(10_000)}"')
            return Issue("call", expr.head, f"`{expr.value}` is not a macro, so it takes no arguments", hint, fixes)
        return None

    def _extent(self, expr: Expr, parameters: Mapping[str, Extent], place: Span) -> Recursion[Extent]:
        """Counts without expanding, so that a doubling macro is refused at once."""
        if expr.kind in ("name", "quoted") and expr.value in parameters:
            return parameters[expr.value]
        if expr.kind == "quantifier":  # lowering counts its cases, once their number is known
            parameters = {**parameters, expr.args[0].value: (1, 0)}
        extents = []
        for arg in expr.args:
            extents.append((yield self._extent(arg, parameters, place)))
        nodes = 1 + sum([nodes for nodes, _ in extents])
        depth = _nests(expr) + max([depth for _, depth in extents], default=0)
        symbol = self.resolve(expr) if expr.kind in ("name", "quoted", "call") else None
        if symbol is not None and symbol.macro is not None and len(extents) == len(symbol.macro.parameters):
            key = symbol.span, tuple(extents)
            if key not in self._extents:
                bound = {p.value: extent for p, extent in zip(symbol.macro.parameters, extents, strict=True)}
                self._extents[key] = yield self._extent(symbol.macro.body, bound, place)
            nodes, depth = max(nodes, self._extents[key][0]), self._extents[key][1]
        if nodes > MAX_NODES:
            raise _too_large(place)
        if depth > MAX_NESTING:
            raise too_deep(place)
        return nodes, depth


def _adding(statement: str, use: Span) -> Fix:
    """Puts a statement first in the file, below any opening comment."""
    at = 0
    while use.source.text.startswith(("#", "//"), at) and (end := use.source.text.find("\n", at, use.start)) >= 0:
        at = end + 1
    return Fix(f"Add `{shorten(statement)}`", (Edit(at, at, f"{statement}\n"),))


def _moving(definition: Span, use: Span) -> list[Fix]:
    if definition.source is not use.source:
        return []
    spans = statement_spans(use.source)
    moved, user = (next(span for span in spans if span.holds(place)) for place in (definition, use))
    has_own_lines = use.source.text[moved.start - 1] == use.source.text[moved.end : moved.end + 1] == "\n"
    edits = Edit(user.start, user.start, f"{moved.text}\n"), Edit(moved.start, moved.end + has_own_lines, "")
    return [] if moved == user else [Fix("Move the definition up", edits)]


def _nests(expr: Expr) -> bool:
    """Parentheses are counted apart, by the parser, so that `X (X (a))` is two deep and not four."""
    if expr.kind == "operator":
        return expr.value in _NESTING_OPERATORS
    return expr.kind in ("probability", "index", "power", "quantifier") or (
        expr.kind == "chain" and len(expr.args) == 1
    )


def _too_large(span: Span) -> Issue:
    message = f"once macros and quantifiers expand, the spec is past the limit of {MAX_NODES:,} nodes"
    return Issue("limit", span, message, "look for a long range, or a macro that repeats its argument or a macro")
