"""Lowers `budget` statements, and the budgets inside chance constraints."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from masa_spec.diagnostics import Issue, replacements
from masa_spec.ir.properties import Budget
from masa_spec.lowering.expressions import Expressions
from masa_spec.lowering.operators import steps
from masa_spec.lowering.scope import Scope
from masa_spec.lowering.values import Attribute, Value, as_constant, as_number, as_steps, forbid, is_duration
from masa_spec.syntax import tree
from masa_spec.syntax.tree import Expr
from masa_spec.util.recursion import Recursion, trampoline


def _discount(value: Value) -> Fraction:
    discount = as_constant(value, "a discount")
    if not 0 < discount <= 1:
        message = f"a discount is above 0 and at most 1, not {float(discount):g}"
        raise Issue("budget", value.span, message, "a usual one is `discount=0.99`")
    return discount


# Each aggregate's options, and what checks their values.
_OPTIONS: dict[str, dict[str, Callable[[Value], Fraction | int]]] = {
    "sum": {"discount": _discount, "window": partial(steps, what="a window", least=1, rounded=math.ceil)},
    "mean": {},
    "max": {},
}


def budget_in(statement: tree.PctlStatement, scope: Scope) -> tuple[tree.BudgetStatement, bool] | None:
    """The budget that is a `pctl` property's whole path, if one is, and whether the path is that it is exceeded."""
    path = statement.path
    while path.kind == "group":
        path = path.args[0]
    if path.kind != "operator" or path.value not in ("<=", "<", ">", ">="):
        return None
    call, limit = path.args
    if call.kind != "call" or call.value not in _OPTIONS or sum(arg.kind != "option" for arg in call.args) != 1:
        return None
    if (symbol := scope.resolve(call)) is not None and symbol.macro is not None:
        return None
    if path.value[0] == ">" and statement.comparison in (">", ">="):
        total, least = call.args[0].span.quote(40), limit.span.quote(40)
        hint = f"negate both sides, as in `sum(-({total})) {path.value.replace('>', '<')} -({least})`"
        negated = f"sum(-({call.args[0].span.text})) {path.value.replace('>', '<')} -({limit.span.text})"
        if call.value != "sum" or call.args[1:]:
            hint, negated = "limit what falls short, or say with `F` that it must happen", ""
        message = "a budget is an upper limit, and this asks for episodes that pass it"
        raise Issue("budget", path.head, message, hint, replacements(path.span, negated))
    return tree.BudgetStatement(statement.name, call, False, path.value in ("<", ">="), limit), path.value[0] == ">"


def lower_budget(statement: tree.BudgetStatement, expressions: Expressions, is_chance: bool = False) -> Budget:
    call = statement.aggregate
    options = _options(call)
    expressions.scope.check(*call.args, statement.limit)
    # In a budget, a comparison of signals stays in the cost: as a label, it could renumber a stored file's states.
    cost = expressions.inline.lift(expressions.lower(call.args[0]), "a budget's cost", on_signals=is_chance)
    node = as_number(cost)
    forbid(cost, "a budget", Attribute.READING, *(() if Attribute.SIGNAL in cost.attributes else (Attribute.INEXACT,)))
    option, parameter = None, None
    for option, expr in options.items():
        parameter = _OPTIONS[call.value][option](expressions.lower(expr))
    name, wording = statement.name, trampoline(_wording(call.args[0]))
    limit = _limit(expressions.lower(statement.limit), call.value, cost)
    strict, expected = statement.strict, statement.expected
    return Budget(name.value, name.span, node, wording, limit, call.value, option, parameter, strict, expected)


def _limit(limit: Value, function: str, cost: Value) -> Fraction:
    """A duration is a number of steps, so it can limit only a total that counts them."""
    if is_duration(limit) and (function != "sum" or Attribute.SECONDS in cost.attributes):
        message = "a duration stands for a number of steps, and this budget does not count steps"
        raise Issue(
            "misplaced", limit.span, message, "write a number in the cost's own unit, such as `0.2` for seconds"
        )
    return as_steps(limit, "a budget's limit")


def _options(call: Expr) -> dict[str, Expr]:
    if call.value == "E":
        fixes = replacements(call.span, *[f"E[{inner.span.text}]" for inner in call.args[:1]])
        raise Issue("budget", call.head, "an expectation takes square brackets", "write `E[sum(COST)]`", fixes)
    if call.value not in _OPTIONS:
        raise Issue.misspelt("budget", call.head, f"unknown aggregate `{call.value}`", call.value, _OPTIONS)
    if not call.args or call.args[0].kind == "option":
        raise Issue("budget", call.span, f"`{call.value}` needs a cost first", f"write `{call.value}(COST)`")
    known = _OPTIONS[call.value]
    for option in call.args[1:]:
        if option.kind != "option":
            raise Issue("budget", option.span, f"`{call.value}` takes one cost", "add costs with `+`, and name options")
        if option.value not in known:
            message = f"`{call.value}` has no option `{option.value}`"
            if not known:
                raise Issue("budget", option.head, message, "`sum` has `discount` and `window`")
            raise Issue.misspelt("budget", option.head, message, option.value, known)
    if len(call.args) > 2:
        raise Issue("budget", call.args[2].span, "a sum takes one `discount` or one `window`", "write two budgets")
    return {option.value: option.args[0] for option in call.args[1:]}


def _wording(expr: Expr) -> Recursion[str]:
    """The same for expressions that differ only in layout, quotes, parentheses and spellings of an operator."""
    if expr.kind == "group":
        return (yield _wording(expr.args[0]))
    operands = yield [_wording(arg) for arg in expr.args]
    return f"{expr.value!r}({','.join(operands)})"
