"""`check`: lowers a whole spec, statement by statement, and collects every error."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice

from masa_spec.diagnostics import Diagnostic, Issue, Source, Span
from masa_spec.ir import linear, predicates
from masa_spec.ir.nodes import FALSE, Node, Op, conjunction, constant, label, make, negation
from masa_spec.ir.properties import Assumption, Bound, Budget, Claim, Module, Rule, Test, Trigger
from masa_spec.ir.ranges import Range
from masa_spec.lowering import fragments, operators, values
from masa_spec.lowering.budget_statements import lower_budget
from masa_spec.lowering.expressions import Expressions
from masa_spec.lowering.scope import Reported, Scope, Symbol
from masa_spec.lowering.values import TEMPORAL, Attribute, Value, as_constant, as_formula, as_number, forbid
from masa_spec.syntax import tree
from masa_spec.syntax.parser import MAX_ISSUES, parse
from masa_spec.syntax.tree import Expr
from masa_spec.util.text import did_you_mean, fold

_NOT_OF_LABELS = (Attribute.READING, Attribute.SIGNAL, Attribute.RULE, Attribute.INEXACT)
_NOT_OF_READINGS = (*TEMPORAL, Attribute.PROBABILITY, Attribute.DECLARED, Attribute.RULE)
_KINDS = {
    tree.Macro: "def",
    tree.ReachAvoidStatement: "reach_avoid",
    tree.BudgetStatement: "budget",
    tree.PctlStatement: "pctl",
    tree.TestStatement: "test",
}


@dataclass(frozen=True)
class Analysis:
    """All that is known of a text before any automaton is built. It has a `module` only if it has no `errors`."""

    statements: list[tree.Statement]
    symbols: dict[str, Symbol]
    errors: list[Diagnostic]
    module: Module | None


def check(source: Source, consts: Mapping[str, Fraction] | None = None) -> Analysis:
    """Never raises, whatever the text. `consts` replace the values of `const` statements."""
    statements, lowering = parse(source), _Lowering(source, consts or {})
    module = lowering.module(statements)
    errors = [issue.diagnostic() for issue in {issue.args: issue for issue in lowering.issues}.values()]
    return Analysis(statements, lowering.scope.symbols, errors, None if errors else module)


class _Lowering:
    def __init__(self, source: Source, consts: Mapping[str, Fraction]) -> None:
        self.source, self.consts = source, consts
        self.issues: list[Issue] = []
        self.scope = Scope(self.issues)
        self.expressions = Expressions(self.scope)
        self.labels: list[str] = []
        self.open = False
        self.definitions: dict[str, Node] = {}
        self.signals: dict[str, Node] = {}
        self.ranges: dict[str, Range] = {}
        self.assumptions: list[Assumption] = []
        self.properties: dict[str, Rule | Budget] = {}
        self.tests: list[Test] = []

    def module(self, statements: list[tree.Statement]) -> Module:
        for statement in statements:
            self._announce(statement)
        for statement in statements:
            if len(self.issues) >= MAX_ISSUES:
                break
            try:
                self._statement(statement)
            except Issue as issue:
                self.issues.append(issue)
            except Reported:
                pass
        if not self.issues:
            self._check_whole()
        return Module(
            self.source,
            tuple(self.labels),
            self.open,
            self.definitions,
            self.signals,
            self.ranges,
            tuple(self.assumptions),
            tuple(self.properties.values()),
            tuple(self.tests),
            {name: symbol.span for name, symbol in self.scope.symbols.items()},
        )

    def _announce(self, statement: tree.Statement) -> None:
        if isinstance(statement, tree.LabelsStatement):
            for name in statement.names:
                self.scope.announce(name.value, "labels", name.span)
        elif isinstance(statement, tree.NamedStatement):
            kind = statement.keyword if isinstance(statement, tree.Definition) else _KINDS[type(statement)]
            self.scope.announce(statement.name.value, kind, statement.name.span)

    def _check_whole(self) -> None:
        known = [name for name, symbol in self.scope.symbols.items() if symbol.kind == "const"]
        for name in self.consts:
            if name not in known:
                message = f"there is no `const {name}` to override"
                self.issues.append(Issue("unknown-const", Span(self.source, 0, 0), message, did_you_mean(name, known)))
        if not self.properties:
            hint = "add one, such as `safety no_crash: never crash`"
            message = "the spec has no property, so it checks nothing"
            self.issues.append(Issue("no-property", Span(self.source, 0, 0), message, hint))

    def _statement(self, statement: tree.Statement) -> None:
        if isinstance(statement, tree.Unreadable):
            for name in statement.names:
                self.scope.symbols.setdefault(name, Symbol("", statement.issue.span, usable_from=0, faulty=True))
            raise statement.issue
        if isinstance(statement, tree.LabelsStatement):
            self._declare(statement)
        elif isinstance(statement, tree.Assume):
            value = self._value(statement.body)
            forbid(value, "an assumption", *TEMPORAL, Attribute.PROBABILITY, *_NOT_OF_LABELS)
            self.assumptions.append(Assumption(as_formula(value), statement.body.span))
        else:
            symbol = self.scope.define(statement.name)
            self.expressions.triggers.clear()
            try:
                self._define(statement, symbol)
            except (Issue, Reported):
                symbol.faulty = True
                raise
            finally:
                # A macro's body is lowered where it is called, and must not see the macro itself even then.
                end = statement.body.span.end if isinstance(statement, tree.Macro) else symbol.span.end
                symbol.usable_from = end

    def _declare(self, statement: tree.LabelsStatement) -> None:
        self.open |= statement.open
        for name in statement.names:
            try:
                symbol = self.scope.define(name)
            except Issue as issue:
                self.issues.append(issue)
                continue
            attributes = dict.fromkeys((Attribute.BARE, Attribute.DECLARED), name.span)
            symbol.value = Value(label(name.value), attributes, name.span)
            symbol.usable_from = name.span.end
            self.labels.append(name.value)

    def _define(self, statement: tree.NamedStatement, symbol: Symbol) -> None:
        match statement:
            case tree.Macro(_, parameters, body):
                names = tuple(parameter.value for parameter in parameters)
                for i, parameter in enumerate(parameters):
                    if parameter.value in names[:i]:
                        raise Issue("defined-twice", parameter.span, f"two parameters are named `{parameter.value}`")
                self.scope.check(body, parameters=names)
                symbol.macro = statement
            case tree.Definition("safety" | "recovering safety" | "task"):
                symbol.value = self._rule(statement)
            case tree.Definition():
                symbol.value = self._definition(statement)
            case tree.ReachAvoidStatement():
                self._reach_avoid(statement)
            case tree.BudgetStatement():
                self.properties[statement.name.value] = lower_budget(statement, self.expressions)
            case tree.PctlStatement():
                self._pctl(statement)
            case tree.TestStatement():
                self._test(statement)

    def _value(self, expr: Expr) -> Value:
        self.scope.check(expr)
        return self.expressions.lower(expr)

    def _definition(self, statement: tree.Definition) -> Value:
        name, span, value = statement.name.value, statement.name.span, self._value(statement.body)
        if statement.keyword == "const":
            return Value(constant(self.consts.get(name, as_constant(value, "a `const`"))), {}, span)
        if statement.keyword == "cost":
            forbid(value, "a cost", *_NOT_OF_LABELS)
            return Value(as_number(value), value.attributes, span)
        forbid(value, f"a {statement.keyword}'s definition", *_NOT_OF_READINGS)
        if statement.keyword == "signal":
            if statement.range is not None:
                self.ranges[name] = self._range(statement.range)
            self.signals[name] = predicates.signal(name, as_number(value), ranged=name in self.ranges)
            return Value(self.signals[name], {Attribute.SIGNAL: span}, span)
        self.definitions[name] = as_formula(value)
        self.labels.append(name)
        return Value(label(name), {Attribute.BARE: span}, span)

    def _range(self, expr: Expr) -> Range:
        least, most = (as_constant(self._value(end), "the end of a range") for end in expr.args)
        declared = Range(float(least), float(most))
        if least > most:
            raise Issue("bound", expr.span, "this range holds no number", f"did you mean `{Range(*declared[::-1])}`?")
        return declared

    def _rule(self, statement: tree.Definition) -> Value | None:
        name, span, value = statement.name.value, statement.name.span, self._value(statement.body)
        finite, recovering = statement.keyword == "task", statement.keyword == "recovering safety"
        formula = as_formula(value)
        forbid(value, "a formula", Attribute.PROBABILITY)
        self.issues += fragments.position_zero(statement.body, value, task=finite)
        forbid(value, "a formula", *_NOT_OF_LABELS)
        if not finite:
            self.issues += fragments.safety(statement.body, value)
        self.properties[name] = Rule(
            name, statement.keyword, span, formula, finite=finite, recovering=recovering, triggers=self._triggers()
        )
        return Value(linear.indicator(make(Op.BROKEN, (), name)), {Attribute.RULE: span}, span) if recovering else None

    def _triggers(self) -> tuple[Trigger, ...]:
        return tuple(self.expressions.triggers.values())[:100]

    def _reach_avoid(self, statement: tree.ReachAvoidStatement) -> None:
        name, span = statement.name.value, statement.name.span
        self.scope.check(statement.reach, statement.avoid, statement.within)
        reach = self.expressions.lower(statement.reach)
        avoid = Value(FALSE, {}, span) if statement.avoid is None else self.expressions.lower(statement.avoid)
        within = None if statement.within is None else self.expressions.lower(statement.within)
        deadline = None if within is None else operators.steps(within, "a bound")
        clear = Value(negation(as_formula(avoid)), {}, span)
        arrived = Value(conjunction([as_formula(reach), clear.node]), values.merged([reach, avoid]), span)
        value = operators.temporal("U", [clear, arrived], (0, deadline), span, span)
        forbid(value, "a formula", Attribute.PROBABILITY, *_NOT_OF_LABELS)
        self.properties[name] = Rule(name, "reach_avoid", span, value.node, finite=True)

    def _pctl(self, statement: tree.PctlStatement) -> None:
        name, span = statement.name.value, statement.name.span
        self.scope.check(statement.bound, statement.path)
        path = self.expressions.lower(statement.path)
        formula = as_formula(path)
        self.issues += fragments.probability_path(statement.path, path)
        forbid(path, "a formula", *_NOT_OF_LABELS)
        bound = None if statement.bound is None else values.as_probability(self.expressions.lower(statement.bound))
        probability = Bound(statement.operator, statement.comparison, bound)
        unwanted = probability.is_upper
        negated = (Attribute.ALWAYS if unwanted else Attribute.EVENTUALLY) in path.attributes
        watched = negation(formula) if unwanted != negated else formula
        warnings = tuple(islice(fragments.probability_warnings(statement.path), MAX_ISSUES))
        rule = Rule(name, "pctl", span, watched, negated=negated, probability=probability, triggers=self._triggers())
        self.properties[name] = replace(rule, warnings=warnings)

    def _test(self, statement: tree.TestStatement) -> None:
        trace = []
        for labels, repeat in statement.trace:
            for name in labels:
                self._check_test_label(name)
            count = 1 if repeat is None else operators.steps(self._value(repeat), "a count", least=1)
            trace.append((frozenset(name.value for name in labels), count))
        claims = []
        for name, outcome, at in statement.claims:
            symbol = self.scope.find(name.value, name.span)
            if name.value not in self.properties and not (symbol and symbol.faulty):
                message = f"no property above is named `{name.value}`"
                raise Issue("unknown-name", name.span, message, did_you_mean(name.value, self.properties))
            position = None if at is None else operators.steps(self._value(at), "a position")
            claims.append(Claim(name.value, outcome, position))
        self.tests.append(Test(statement.name.value, tuple(trace), tuple(claims)))

    def _check_test_label(self, name: Expr) -> None:
        symbol = self.scope.find(name.value, name.span)
        if symbol is not None and not symbol.faulty and symbol.kind not in ("labels", "label"):
            raise Issue("type", name.span, f"`{name.value}` is not a label")
        if symbol is None and (not self.open or fold(name.value) in map(fold, self.labels)):
            raise self.scope.unknown(name.value, name.span)
