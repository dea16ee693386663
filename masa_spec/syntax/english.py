"""Reads statements back in plain English, from the tree, so that the words follow what was written.

A clause that starts with "if" or "at every step" reaches as far right as it can. Wherever else an operand has parts of
its own, it stands in parentheses.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from masa_spec.ir.properties import Module
from masa_spec.syntax import tree
from masa_spec.syntax.keywords import COMPARISONS, PAST, REPEATED
from masa_spec.syntax.tree import Expr
from masa_spec.util.text import code_span, shorten

# Past these, a part is quoted as it is written.
_MOST_DEPTH, _MOST_PARTS = 30, 200

_ORDERS = ("<", "<=", ">", ">=")
_RELATIONS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least", "==": "equal to", "!=": "other than"}
_JOINS = {"&": "and", "|": "or", "<->": "if and only if"}
_LISTS = {"oneof": "exactly one", "atmostone": "at most one"}
_AGGREGATES = {"sum": "the total of", "mean": "the mean per step of", "max": "the greatest value of"}
_QUERIES = {"P": "the probability", "Pmin": "the least probability", "Pmax": "the greatest probability"}


class Clause(NamedTuple):
    """`shape` is `atom`, `open` if it reaches to the right, or else its loosest operator."""

    text: str
    shape: str

    @property
    def enclosed(self) -> str:
        return self.text if self.shape == "atom" else f"({self.text})"


class Context(NamedTuple):
    """`arguments` has what each parameter stands for. `at_start` is whether no temporal operator is above.

    A quantifier's variable stands for the name that it is shown by, and `bound` has all such names around the clause.
    """

    arguments: Mapping[str, tuple[Expr, "Context"] | str | None]
    at_start: bool = True
    depth: int = 0
    bound: frozenset[str] = frozenset()


class English:
    """With the spec's `module`, a `const` reads as its value there, which may have been overridden."""

    def __init__(self, statements: Iterable[tree.Statement], module: Module | None = None) -> None:
        self._module = module
        self._macros: dict[str, tree.Macro] = {}
        self._library: dict[str, tree.Macro] = {}
        self._consts: dict[str, Expr] = {}
        self._durations = set(() if module is None else module.durations)
        self._statements: dict[str, tree.NamedStatement] = {}
        self._parts_left = 0
        for statement in statements:
            if isinstance(statement, tree.Library):
                self._library = {macro.name.value: macro for macro in statement.macros}
            elif isinstance(statement, tree.NamedStatement):
                self._note(statement)

    def _note(self, statement: tree.NamedStatement) -> None:
        name = statement.name.value
        self._statements.setdefault(name, statement)
        if isinstance(statement, tree.Macro):
            self._macros[name] = statement
        elif isinstance(statement, tree.Definition) and statement.keyword == "const":
            if self._is_duration(statement.body, Context({})):
                self._durations.add(name)
            self._consts[name] = statement.body

    def of_name(self, name: str) -> str:
        return self.of_statement(self._statements[name])

    def of_statement(self, statement: tree.Statement) -> str:
        """One or two sentences; or nothing, for a statement that has no formula."""
        self._parts_left, start = _MOST_PARTS, Context({})
        match statement:
            case tree.Definition("safety" | "task" | "label" as keyword, _, body):
                return _sentence(self._clause(body, Context({}, at_start=keyword != "label")).text)
            case tree.Definition("recovering safety", _, body):
                return _sentence(self._clause(body, start).text) + " Each violation costs 1, and the rule starts anew."
            case tree.Assume(body):
                return f"It is assumed that at every step, {self._clause(body, start).text}."
            case tree.Macro(_, parameters, body) if self._has_logic(body):
                context = Context(dict.fromkeys(name.value for name in parameters), at_start=False)
                return _sentence(self._clause(body, context).text)
            case tree.ReachAvoidStatement():
                return _sentence(self._reach_avoid(statement))
            case tree.BudgetStatement(_, call, expected, strict, limit):
                text = self._budget(call, "<" if strict else "<=", limit)
                return _sentence(f"on average over episodes, {text}" if expected else text)
            case tree.PctlStatement():
                return _sentence(self._pctl(statement))
        return ""

    def of_part(self, expr: Expr) -> str:
        self._parts_left = _MOST_PARTS
        return _sentence(self._clause(expr, Context({}, at_start=False)).text) if self._has_logic(expr) else ""

    def _reach_avoid(self, statement: tree.ReachAvoidStatement) -> str:
        later, when = Context({}, at_start=False), "at some step"
        if statement.within is not None:
            when = f"within {self._amount(statement.within, later)} of the start"
        reach = self._clause(statement.reach, later)
        if statement.avoid is None:
            return f"{when}, {reach.text}"
        avoid = self._clause(statement.avoid, later)
        return f"{when}, {reach.enclosed}, and up to and including that step, it never happens that {avoid.text}"

    def _budget(self, call: Expr, comparison: str, limit: Expr) -> str:
        plain = Context({})
        if call.value not in _AGGREGATES or not call.args:
            return f"{self._quoted(call, plain)} is {_RELATIONS[comparison]} {self._number(limit, plain)}"
        text = f"{_AGGREGATES[call.value]} {self._quoted(call.args[0], plain)}"
        for option in (arg for arg in call.args[1:] if arg.kind == "option"):
            if option.value == "window":
                how = "some" if comparison[0] == ">" else "every"
                text += f" in {how} window of {self._amount(option.args[0], plain)}"
            else:
                text += f", discounted by {self._number(option.args[0], plain)} a step,"
        return f"{text} is {_RELATIONS[comparison]} {self._number(limit, plain)}"

    def _pctl(self, statement: tree.PctlStatement) -> str:
        path, plain = self._resolved(statement.path, Context({}))
        is_comparison = path.kind == "operator" and path.value in COMPARISONS
        call = path.args[0] if is_comparison else path
        if is_comparison and call.kind == "call" and call.value in _AGGREGATES and call.value not in self._macros:
            text = self._budget(call, path.value, path.args[1])
        else:
            text = self._clause(path, plain).text
        if statement.bound is None:
            return f"it asks for {_QUERIES[statement.operator]} of this: {text}"
        return f"with probability {_RELATIONS[statement.comparison]} {self._number(statement.bound, plain)}: {text}"

    def _clause(self, expr: Expr, context: Context) -> Clause:
        expr, context = self._resolved(expr, context)
        self._parts_left -= 1
        if context.depth > _MOST_DEPTH or self._parts_left < len(expr.args):
            return Clause(f"{self._quoted(expr, context)} holds", "atom")
        context = context._replace(depth=context.depth + 1)
        if expr.kind == "operator":
            return self._operator(expr, context)
        if expr.kind == "choice" and expr.args:
            parts = "; ".join(self._clause(arg, context).enclosed for arg in expr.args)
            return Clause(f"{_LISTS[expr.value]} of these is true: {parts}", "list")
        if expr.kind == "quantifier":
            return self._quantifier(expr, context)
        if expr.kind == "probability":
            bound = f"{_RELATIONS[expr.value]} {self._number(expr.args[0], context)}"
            return Clause(
                f"with probability {bound}, {self._last(expr.args[1], context._replace(at_start=False))}", "open"
            )
        if (macro := self._macro(expr, context)) is not None and self._has_logic(macro.body):
            given = {name.value: (arg, context) for name, arg in zip(macro.parameters, expr.args, strict=True)}
            return self._clause(macro.body, context._replace(arguments=given))
        if macro is None and expr.kind == "call" and expr.value in ("rise", "fall") and len(expr.args) == 1:
            change = "true" if expr.value == "rise" else "false"
            return Clause(f"{self._quoted(expr.args[0], context)} has just become {change}", "atom")
        return Clause(f"{self._quoted(expr, context)} holds", "atom")

    def _operator(self, expr: Expr, context: Context) -> Clause:
        name, operands = expr.value, expr.operands
        if name in COMPARISONS:
            left, right = (self._number(side, context) for side in operands)
            return Clause(f"{left} is {_RELATIONS[name]} {right}", "atom")
        if name in _JOINS:
            return Clause(f" {_JOINS[name]} ".join(self._clause(part, context).enclosed for part in operands), name)
        if name == "->":
            return Clause(
                f"if {self._condition(operands[0], context)}, then {self._last(operands[1], context)}", "open"
            )
        if name == "initially":
            return Clause(f"at the start, {self._last(operands[0], context)}", "open")
        if name == "!":
            return self._negation(operands[0], context)
        return self._temporal(expr, context)

    def _negation(self, operand: Expr, context: Context) -> Clause:
        operand, context = self._resolved(operand, context)
        if self._is_plain(operand, context):
            return Clause(f"{self._quoted(operand, context)} does not hold", "atom")
        if operand.kind == "operator" and operand.value in _ORDERS:
            left, right = (self._number(side, context) for side in operand.args)
            return Clause(f"{left} is not {_RELATIONS[operand.value]} {right}", "atom")
        return Clause(f"it is not true that {self._clause(operand, context).enclosed}", "!")

    def _is_plain(self, expr: Expr, context: Context) -> bool:
        return expr.kind in ("name", "quoted", "reading", "truth") and self._macro(expr, context) is None

    def _temporal(self, expr: Expr, context: Context) -> Clause:
        name, inner = expr.value, context._replace(at_start=False)
        last, own = self._resolved(expr.operands[-1], inner)
        if name in REPEATED:
            count = "1 step" if expr.bound is None else self._amount(expr.bound.args[0], context)
            when = "earlier" if name == "Y" else "after the start" if context.at_start else "later"
            unless = ", if the episode lasts that long" if name == "WX" else ""
            return Clause(f"{count} {when}{unless}, {self._last(last, own)}", "open")
        some, every = self._windows(expr, context)
        is_whole_episode = context.at_start and expr.bound is None
        if name == "G" and is_whole_episode and last.kind == "operator" and last.value == "->":
            return Clause(f"whenever {self._condition(last.args[0], own)}, {self._last(last.args[1], own)}", "open")
        if name == "never" and is_whole_episode and self._is_plain(last, own):
            return Clause(f"{self._quoted(last, own)} never holds", "atom")
        if name == "never":
            return Clause(f"it never happens{every and f',{every},'} that {self._last(last, own)}", "open")
        if name in ("F", "O", "G", "H"):
            when = some if name in ("F", "O") else f"at every step{every}"
            return Clause(f"{when}, {self._last(last, own)}", "open")
        left, right = self._clause(expr.operands[0], inner).enclosed, self._clause(last, own)
        onward = "" if context.at_start else " from then on"
        if name == "U":
            goal = "at some step" if expr.bound is None else some
            return Clause(f"at every step{onward}, {left}, until, {goal}, {right.text}", "open")
        if name == "S":
            return Clause(f"{some}, {right.enclosed}, and at every step since that one, {left}", name)
        if name == "W":
            return Clause(f"at every step{every}, {left}, unless and until {right.enclosed}", name)
        return Clause(f"at every step{every}, {right.enclosed}, unless at an earlier step{onward}, {left}", name)

    def _windows(self, expr: Expr, context: Context) -> tuple[str, str]:
        """The steps that an operator looks at: as a phrase for one of them, and as what follows "at every step"."""
        is_past, bound = expr.value in PAST, expr.bound
        origin = "the start" if context.at_start else "then"
        direction = "earlier" if is_past else "after the start" if context.at_start else "later"
        ends = [None if end.kind == "absent" else self._amount(end, context) for end in bound.args] if bound else []
        low, high = [None, None, *ends][-2:]
        if bound is not None and bound.value == "<":
            every = f" from {origin} to less than {high} {direction}"
        elif low in (None, "0 steps") and high is None:
            every = " up to then" if is_past else "" if context.at_start else " from then on"
        elif low in (None, "0 steps"):
            within = f"within the last {high}" if is_past else f"within {high}{' of the start' * context.at_start}"
            return within, f" from {origin} to {high} {direction}"
        elif high is None:
            every = f" at least {low} {direction}"
        else:
            first = str(low).removesuffix(" steps").removesuffix(" step") if high.endswith(" steps") else low
            every = f" exactly {high} {direction}" if low == high else f" from {first} to {high} {direction}"
        return f"at some step{every}", every

    def _quantifier(self, expr: Expr, context: Context) -> Clause:
        variable, domain, body = expr.args
        items = [self._number(item, context) for item in domain.args]
        among = f"from {items[0]} to {items[1]}" if domain.kind == "numbers" else f"among {', '.join(items)}"
        shown, declared = variable.value, () if self._module is None else (*self._module.labels, *self._module.signals)
        while shown in context.bound or shown in self._statements or shown in declared:  # a macro may mean that one
            shown += "'"
        inner = context._replace(arguments={**context.arguments, variable.value: shown}, bound=context.bound | {shown})
        how = "every" if expr.value == "forall" else "some"
        return Clause(f"for {how} {code_span(shown)} {among}, {self._last(body, inner)}", "open")

    def _last(self, expr: Expr, context: Context) -> str:
        """An operand that ends its clause, and so needs no parentheses."""
        return self._clause(expr, context).text

    def _condition(self, expr: Expr, context: Context) -> str:
        clause = self._clause(expr, context)
        return clause.text if clause.shape in ("&", "|", "!") else clause.enclosed

    def _resolved(self, expr: Expr, context: Context) -> tuple[Expr, Context]:
        """What it stands for, without parentheses."""
        while True:
            if expr.kind == "group":
                expr = expr.args[0]
            elif expr.kind in ("name", "quoted") and isinstance(given := context.arguments.get(expr.value), tuple):
                expr, context = given[0], context._replace(arguments=given[1].arguments)
            else:
                return expr, context

    def _macro(self, use: Expr, context: Context) -> tree.Macro | None:
        if use.kind not in ("name", "quoted", "call") or use.value in context.arguments:
            return None
        macro = self._library.get(use.value)
        if macro is None or macro.name.span.source is not use.span.source:
            macro = self._macros.get(use.value, macro)
        return macro if macro is not None and len(macro.parameters) == len(use.args) else None

    def _has_logic(self, body: Expr) -> bool:
        """Whether reading it out says more than quoting it."""
        body, _ = self._resolved(body, Context({}))
        if body.kind == "operator":
            return body.value not in COMPARISONS
        return body.kind in ("choice", "quantifier") or self._macro(body, Context({})) is not None

    def _amount(self, expr: Expr, context: Context) -> str:
        number = self._number(expr, context)
        if self._is_duration(expr, context):
            return number
        return "1 step" if number == "1" else f"{number} steps"

    def _is_duration(self, expr: Expr, context: Context) -> bool:
        for part in tree.expressions_in(expr):
            if part.kind in ("name", "quoted") and part.value in context.arguments:
                given = context.arguments[part.value]
                self._parts_left -= 1
                if isinstance(given, tuple) and self._parts_left > -_MOST_PARTS and self._is_duration(*given):
                    return True
            elif part.kind == "duration" or (part.kind in ("name", "quoted") and part.value in self._durations):
                return True
        return False

    def _number(self, expr: Expr, context: Context) -> str:
        expr, context = self._resolved(expr, context)
        if expr.kind in ("name", "quoted") and expr.value in self._consts and expr.value not in context.arguments:
            if self._module is not None:
                value = self._module.consts[expr.value]
                if self._module.period is not None and expr.value in self._durations:
                    return f"{float(value * self._module.period):.15g}s"
                return f"{float(value):.15g}"
            if self._consts[expr.value].kind in ("number", "duration"):
                expr = self._consts[expr.value]
        literal = expr.args[0] if expr.kind == "chain" and len(expr.args) == 1 else expr
        return expr.span.quote() if literal.kind in ("number", "duration") else self._quoted(expr, context)

    def _quoted(self, expr: Expr, context: Context) -> str:
        return code_span(
            expr.value if expr.kind == "quoted" and expr.value not in context.arguments else self._text(expr, context)
        )

    def _text(self, expr: Expr, context: Context) -> str:
        """As it is written, with each parameter replaced by its argument."""
        edits = []
        for part in tree.expressions_in(expr) if context.arguments else ():
            given = context.arguments.get(part.value) if part.kind in ("name", "quoted", "reading") else None
            if isinstance(given, str) and given != part.value:
                edits.append((part.head, given))
            elif isinstance(given, tuple):
                self._parts_left -= 1
                text = self._text(*given) if self._parts_left > -_MOST_PARTS else "..."
                is_compound = part is not expr and given[0].kind in ("chain", "operator", "power", "quantifier")
                edits.append((part.head, f"({text})" if is_compound else text))
        return shorten(tree.text_with(expr, edits))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
