"""Builds the syntax tree as Lark reduces: one method for each rule or alias of the grammar."""

import unicodedata
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

from lark import Transformer

from masa_spec.diagnostics import Issue, Span, replacements
from masa_spec.syntax import tree
from masa_spec.syntax.hints import QUANTIFIER_HINT, REWARD_HINT
from masa_spec.syntax.keywords import BOUNDED, REPEATED, SECONDS, SHORT_SPELLING
from masa_spec.syntax.tree import Expr, Word
from masa_spec.util.text import closest, shorten

MAX_DIGITS = 300  # on either side of the point, so that every number is a finite float too

_LOOK_ALIKES = {"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "–": "-", "×": "*", "“": '"', "”": '"', "□": "G", "◇": "F"}


def check_name(token: Word) -> None:
    """The lexer takes any character beyond ASCII into a name; this refuses those that no identifier has."""
    if token.isidentifier():
        return
    at = next(i for i, c in enumerate(token) if not (c if i == 0 else "a" + c).isidentifier())
    start, character = token.span.start + at, token[at]
    plain = _LOOK_ALIKES.get(character)
    hint = f"write `{plain}`" if plain else "a name that holds it goes in double quotes"
    message = f"unexpected character `{character}` ({unicodedata.name(character, 'unnamed').lower()})"
    span = Span(token.span.source, start, start + 1)
    spaced = f"{plain} " if plain in ("G", "F") else plain
    fixes = replacements(span, spaced) or replacements(token.span, f'"{token}"')
    raise Issue("syntax", span, message, hint, fixes)


def exact(text: str) -> Fraction | None:
    """The decimal in `text`, or None if there is none or it is out of range."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    if not number.is_finite() or number.adjusted() >= MAX_DIGITS or int(number.as_tuple().exponent) < -MAX_DIGITS:
        return None
    return Fraction(number)


def _expr(kind: str, value: Any, args: Any, first: Word | Expr, last: Word | Expr, head: Word | Expr) -> Expr:
    return Expr(kind, value, tuple(args), first.span.through(last.span), head.span)


def _leaf(kind: str, value: Any, token: Word) -> Expr:
    span = token.span
    return Expr(kind, value, (), span, span)


def _exprs(items: list[Any]) -> tuple[Expr, ...]:
    return tuple(item for item in items if isinstance(item, Expr))


def _operator(token: Word, operands: list[Expr], bounds: list[Expr], first: Word | Expr) -> Expr:
    name = SHORT_SPELLING.get(token, str(token))
    for bound in bounds:
        if name in REPEATED and bound.value != "repeat":
            fixes = replacements(bound.span, *[f"[{end.span.text}]" for end in bound.args if end.kind != "absent"])
            raise Issue("bound", bound.span, f"`{token}` takes a count, not a range", f"write `{token}[3]`", fixes)
        if name in BOUNDED and bound.value == "repeat":
            hint = f"write `{token}[0:3]` for within 3 steps, or `{token}[3:3]` for in exactly 3"
            count = bound.args[0].span.text
            fixes = replacements(bound.span, f"[0:{count}]", f"[{count}:{count}]")
            raise Issue("bound", bound.span, f"`{token}` takes a range, not a count", hint, fixes)
        if name not in REPEATED and name not in BOUNDED:
            raise Issue("bound", bound.span, f"`{token}` takes no bound")
    return _expr("operator", name, operands + bounds, first, operands[-1], token)


def _range(kind: str, value: str | None, items: list[Any]) -> Expr:
    opening, *ends, closing = items
    ends = [_leaf("absent", None, opening) if end is None else end for end in ends]
    return _expr(kind, value, ends, opening, closing, opening)


class TreeBuilder(Transformer):
    def start(self, statements: list[tree.Statement]) -> list[tree.Statement]:
        return statements

    def labels(self, items: list[Any]) -> tree.LabelsStatement:
        names = _exprs(items)
        return tree.LabelsStatement(names, open=len(names) < len(items) - 1)

    def definition(self, items: list[Any]) -> tree.Definition:
        *keywords, name, body = items
        return tree.Definition(" ".join(keywords), name, body)

    rule = definition

    def signal(self, items: list[Any]) -> tree.Definition:
        keyword, name, body, limits = items
        return tree.Definition(str(keyword), name, body, limits)

    def signals(self, items: list[Any]) -> tree.SignalsStatement:
        return tree.SignalsStatement(tuple(map(tuple, items[1:])))

    def declared(self, items: list[Any]) -> list[Any]:
        return items

    def period(self, items: list[Any]) -> tree.Period:
        return tree.Period(self.duration(items[1:]))

    def import_(self, items: list[Any]) -> tree.Import:
        return tree.Import(items[1])

    def range(self, items: list[Any]) -> Expr:
        return _range("range", None, items[1:])

    def macro(self, items: list[Any]) -> tree.Macro:
        _, name, parameters, body = items
        return tree.Macro(name, parameters or (), body)

    def parameters(self, items: list[Any]) -> tuple[Expr, ...]:
        return _exprs(items)

    def assumption(self, items: list[Any]) -> tree.Assume:
        return tree.Assume(items[1])

    def reach_avoid(self, items: list[Any]) -> tree.ReachAvoidStatement:
        _, name, _, reach, avoid, within = items
        return tree.ReachAvoidStatement(name, reach, avoid, within)

    def avoid(self, items: list[Any]) -> Expr:
        return items[1]

    within = avoid

    def aggregate(self, items: list[Any]) -> tuple[Expr, bool]:
        if len(items) > 1 and items[0] != "E":
            span = items[0].span
            raise Issue(
                "syntax", span, f"unknown operator `{items[0]}`", "write `E[sum(COST)]`", replacements(span, "E")
            )
        return _exprs(items)[0], len(items) > 1

    def budget(self, items: list[Any]) -> tree.BudgetStatement:
        _, name, (call, expected), comparison, limit = items
        if comparison not in ("<=", "<"):
            hint = "write `<=` or `<`; for a lower bound, negate the cost and the limit"
            fixes = replacements(comparison.span, "<=", "<") if ">" not in comparison else []  # or it would be reversed
            raise Issue("budget", comparison.span, "a budget is an upper bound", hint, fixes)
        return tree.BudgetStatement(name, call, expected, comparison == "<", limit)

    def pctl(self, items: list[Any]) -> tree.PctlStatement:
        _, name, operator, comparison, *bound, _, path, _ = items
        if operator in ("R", "Rmin", "Rmax"):
            raise Issue("syntax", operator.span, f"unknown operator `{operator}`", REWARD_HINT)
        if operator not in (operators := ("P", "Pmin", "Pmax")):
            raise Issue.misspelt("syntax", operator.span, f"unknown operator `{operator}`", operator, operators)
        if not bound:
            return tree.PctlStatement(name, str(operator), "=?", None, path)
        if operator != "P":
            hint = f"write `{operator}=?`, or `P{comparison}`, which must hold under every policy"
            fixes = replacements(operator.span.through(bound[0].span), f"{operator}=?") + replacements(
                operator.span, "P"
            )
            raise Issue("probability", operator.span, f"`{operator}` is only for queries", hint, fixes)
        return tree.PctlStatement(name, "P", self._probability_comparison(comparison), bound[0], path)

    def probability(self, items: list[Any]) -> Expr:
        operator, comparison, bound, opening, path, closing = items
        if (operator.kind, operator.value) != ("name", "P"):
            raise Issue("syntax", opening.span, "unexpected `[`", "only `obs`, `info` and `action` can be indexed")
        relation = self._probability_comparison(comparison)
        return _expr("probability", relation, [bound, path], operator, closing, operator)

    def _probability_comparison(self, token: Word) -> str:
        if token in ("==", "!="):
            hint = "write `>=`, `>`, `<=` or `<`, or `P=?` to ask for the value"
            fixes = replacements(token.span, ">=", ">", "<=", "<")
            raise Issue("probability", token.span, f"a probability cannot be tested with `{token}`", hint, fixes)
        return str(token)

    def test(self, items: list[Any]) -> tree.TestStatement:
        trace = tuple(item for item in items if isinstance(item, tree.TracePosition))
        claims, ending = tuple(item for item in items if isinstance(item, tree.ClaimSyntax)), items[2 + len(trace)]
        if ending not in (None, "terminated"):
            hint = "a trace may end with the word `terminated`; without it, the episode is truncated"
            fixes = replacements(ending.span, closest(ending, ["terminated"], cutoff=0.8))
            raise Issue("syntax", ending.span, f"expected `{{` or `expect`, found `{shorten(ending, 40)}`", hint, fixes)
        return tree.TestStatement(items[1], trace, claims, ending is not None)

    def position(self, items: list[Any]) -> tree.TracePosition:
        return tree.TracePosition(_exprs(items[:-1]), items[-1])

    def claim(self, items: list[Any]) -> tree.ClaimSyntax:
        return tree.ClaimSyntax(items[0], str(items[1]), items[-1] if isinstance(items[-1], Expr) else None)

    def infix(self, items: list[Any]) -> Expr:
        left, token, *bounds, right = items
        return _operator(token, [left, right], bounds, left)

    def prefix(self, items: list[Any]) -> Expr:
        token, *bounds, operand = items
        if token in ("+", "-"):
            return _expr("chain", str(token), [operand], token, operand, token)
        return _operator(token, [operand], bounds, token)

    def quantifier(self, items: list[Any]) -> Expr:
        token, name, _, domain, body = items
        return _expr("quantifier", str(token), [name._replace(kind="variable"), domain, body], token, body, token)

    def domain(self, items: list[Any]) -> Expr:
        first, last = items
        if last is not None:
            return _expr("numbers", None, items, first, last, first)
        if first.kind != "group":
            raise Issue("syntax", first.span, "this is neither a range nor a list", QUANTIFIER_HINT)
        return first._replace(kind="items")

    def items(self, items: list[Any]) -> Expr:
        return _range("items", None, items)

    def power(self, items: list[Any]) -> Expr:
        base, token, exponent = items
        return _expr("power", "**", [base, exponent], base, exponent, token)

    def vector(self, items: list[Any]) -> Expr:
        return _range("vector", None, items)

    def disjunction(self, items: list[Expr]) -> Expr:
        return _expr("operator", "|", items, items[0], items[-1], items[0])

    def conjunction(self, items: list[Expr]) -> Expr:
        return _expr("operator", "&", items, items[0], items[-1], items[0])

    def sum(self, items: list[Any]) -> Expr:
        return _expr("chain", "+" + "".join(items[1::2]), items[::2], items[0], items[-1], items[1])

    def product(self, items: list[Any]) -> Expr:
        return _expr("chain", "*" + "".join(items[1::2]), items[::2], items[0], items[-1], items[1])

    def group(self, items: list[Any]) -> Expr:
        return _expr("group", None, [items[1]], items[0], items[2], items[0])

    def truth(self, items: list[Word]) -> Expr:
        return _leaf("truth", items[0] == "true", items[0])

    def number(self, items: list[Word]) -> Expr:
        (token,) = items
        value = exact(token)
        if value is None:
            message = f"the number {shorten(token, 30)} is past the limit of {MAX_DIGITS} digits around the point"
            raise Issue("limit", token.span, message)
        return _leaf("number", value, token)

    def duration(self, items: list[Word]) -> Expr:
        number, unit = items
        return _expr("duration", self.number([number]).value * SECONDS[unit], (), number, unit, number)

    def name(self, items: list[Word]) -> Expr:
        (token,) = items
        if token.type == "QUOTED":
            return _leaf("quoted", token[1:-1], token)
        check_name(token)
        return _leaf("name", str(token), token)

    def call(self, items: list[Any]) -> Expr:
        name = items[0].value if isinstance(items[0], Expr) else str(items[0])
        kind = "choice" if isinstance(items[0], Word) else "call"
        return _expr(kind, name, _exprs(items[1:]), items[0], items[-1], items[0])

    def option(self, items: list[Any]) -> Expr:
        return _expr("option", str(items[0]), [items[1]], items[0], items[1], items[0])

    def repeat(self, items: list[Any]) -> Expr:
        return _range("bound", "repeat", items)

    def interval(self, items: list[Any]) -> Expr:
        return _range("bound", "interval", items)

    def deadline(self, items: list[Any]) -> Expr:
        comparison, limit = items
        if comparison not in ("<=", "<"):
            hint = "write `<=3`, `<3`, or a range such as `[3:]` or `[3:3]`"
            count = limit.span.text
            ranges = {">=": f"[{count}:]", ">": f"[{count} + 1:]", "==": f"[{count}:{count}]"}
            fixes = replacements(comparison.span.through(limit.span), ranges.get(comparison))
            raise Issue("bound", comparison.span, f"a bound cannot start with `{comparison}`", hint, fixes)
        return _expr("bound", str(comparison), [limit], comparison, limit, comparison)

    def reading(self, items: list[Any]) -> Expr:
        return _expr("reading", str(items[0]), items[1:], items[0], items[-1], items[0])

    def field(self, items: list[Word]) -> Expr:
        return _leaf("field", items[0][1:], items[0])

    def get(self, items: list[Any]) -> Expr:
        method, _, key, default, closing = items
        if method != ".get":
            raise Issue("syntax", method.span, f"`{method}` cannot be called", 'only `.get("key", default)` can')
        return _expr("get", None, [key, default], method, closing, method)

    def index(self, items: list[Any]) -> Expr:
        return _range("index", None, items)

    def slice(self, items: list[Any]) -> Expr:
        colon = items[1]
        start, stop = (_leaf("absent", None, colon) if end is None else end for end in items[::2])
        return _expr("slice", None, [start, stop], start, stop, colon)

    def colon(self, items: list[Word]) -> Word:
        return items[0]
