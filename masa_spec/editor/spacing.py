"""The formatter's first half: which neighbouring tokens have a space between them."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from masa_spec.diagnostics import Span
from masa_spec.syntax import tree
from masa_spec.syntax.keywords import COMPARISONS, FUNCTIONS
from masa_spec.syntax.tree import Expr, Word

_NO_SPACE_AFTER = frozenset({"(", "[", "{", "..", "!", "~", "¬"})
_NO_SPACE_BEFORE = frozenset({")", "]", "}", ",", ":", "..", ";"})
_COMPARING_FUNCTIONS = ("any", "all", "isnan")


class Spacing:
    """`spaced[i]` is whether a space comes before token i of a file, whose `statements` these are.

    An inline label is named by its text. So the gaps in the places where `inline_labels` are written, and in what a
    macro could make part of such a name, are `fixed`: empty if they were empty, and otherwise not.
    """

    def __init__(
        self, tokens: list[Word], statements: Iterable[tree.Statement], inline_labels: Sequence[tuple[str, Span | None]]
    ) -> None:
        self._tokens, self._starts = tokens, [token.span.start for token in tokens]
        self._names = "\n".join(name for name, _ in inline_labels)
        self._naming = {(span.start, span.end) for _, span in inline_labels if span is not None}
        self._macros: set[str] = set()
        self.fixed = [False] * len(tokens)
        self.spaced = [
            at > 0 and tokens[at - 1] not in _NO_SPACE_AFTER and token not in _NO_SPACE_BEFORE
            for at, token in enumerate(tokens)
        ]
        for statement in statements:
            self._statement(statement)
        self._restore_fixed()

    def fix_all(self) -> None:
        self.fixed = [True] * len(self._tokens)
        self._restore_fixed()

    def _restore_fixed(self) -> None:
        for at in range(1, len(self._tokens)):
            if self.fixed[at]:
                self.spaced[at] = self._tokens[at - 1].span.end < self._starts[at]

    def _first(self, span: Span) -> int:
        return bisect_left(self._starts, span.start)

    def _next(self, span: Span) -> int:
        return bisect_left(self._starts, span.end)

    def _join(self, *places: int) -> None:
        for at in places:
            self.spaced[at] = False

    def _statement(self, statement: tree.Statement) -> None:
        match statement:
            case tree.Macro(name):
                self._macros.add(name.value)
                if self._tokens[self._next(name.span)] == "(":
                    self._join(self._next(name.span))
            case tree.BudgetStatement(aggregate=call, expected=True):
                self._join(self._first(call.span) - 1)
            case tree.PctlStatement(name, bound=bound, path=path):
                self._probability(self._next(name.span) + 1, bound, path)
            case tree.TestStatement(trace=trace):
                for count in (self._first(repeat.span) for _, repeat in trace if repeat is not None):
                    self._join(count - 1, count)
        for expr in tree.expressions_in(statement):
            self._expression(expr)
            self._fix_names(expr, in_macro=isinstance(statement, tree.Macro))

    def _probability(self, letter: int, bound: Expr | None, path: Expr) -> None:
        self._join(letter + 1, *(() if bound is None else (letter + 2,)))
        self.spaced[self._first(path.span)] = self.spaced[self._next(path.span)] = True

    def _expression(self, expr: Expr) -> None:
        match expr.kind:
            case "call" | "choice" | "duration":
                self._join(self._first(expr.span) + 1)
            case "chain" if len(expr.args) == 1:
                self._join(self._first(expr.span) + 1)
            case "field" | "index":
                self._join(self._first(expr.span))
            case "get":
                self._join(self._first(expr.span), self._first(expr.span) + 1)
            case "option":
                self._join(self._first(expr.span) + 1, self._first(expr.span) + 2)
            case "slice":
                self._join(self._next(expr.head))
            case "probability":
                self._probability(self._first(expr.span), *expr.args)
            case "bound":
                self._join(self._first(expr.span))
                for end in (end for end in expr.args if end.kind != "absent"):
                    self._join(self._first(end.span))

    def _fix_names(self, expr: Expr, in_macro: bool) -> None:
        is_comparison = expr.kind == "operator" and expr.value in COMPARISONS
        is_test = expr.kind == "call" and expr.value in _COMPARING_FUNCTIONS
        if (is_comparison or is_test) and (in_macro or (expr.span.start, expr.span.end) in self._naming):
            self._fix(expr)
        if expr.kind == "items" or (
            expr.kind == "call" and (expr.value in self._macros or expr.value not in FUNCTIONS)
        ):
            for argument in (argument for argument in expr.args if argument.args):
                if argument.kind != "operator" if in_macro else tree.text_with(argument, ()) in self._names:
                    self._fix(argument)

    def _fix(self, expr: Expr) -> None:
        first, end = self._first(expr.span) + 1, self._next(expr.span)
        self.fixed[first:end] = [True] * (end - first)
