"""`check`: lowers a whole spec, statement by statement, and collects every error."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from masa_spec.diagnostics import Diagnostic, Issue, Source, Span
from masa_spec.ir import linear, predicates
from masa_spec.ir.missing import Missing
from masa_spec.ir.nodes import FALSE, Node, Op, Reading, conjunction, constant, label, make, negation
from masa_spec.ir.properties import Bound, Budget, Claim, Located, Module, Rule, Test, Trigger
from masa_spec.ir.ranges import Range
from masa_spec.lowering import fragments, operators, values
from masa_spec.lowering.budget_statements import budget_in, lower_budget
from masa_spec.lowering.expressions import Expressions
from masa_spec.lowering.inline_labels import InlineLabels
from masa_spec.lowering.polarity import rewritten
from masa_spec.lowering.scope import Reported, Scope, Symbol
from masa_spec.lowering.values import TEMPORAL, Attribute, Value, as_constant, as_formula, as_number, forbid
from masa_spec.syntax import tree
from masa_spec.syntax.keywords import written
from masa_spec.syntax.parser import MAX_ISSUES, parse
from masa_spec.syntax.tree import Expr
from masa_spec.util.text import did_you_mean, fold

_NOT_OF_LABELS = (Attribute.READING, Attribute.SIGNAL, Attribute.RULE, Attribute.INEXACT)
_NOT_OF_READINGS = (
    *TEMPORAL,
    Attribute.PROBABILITY,
    Attribute.DECLARED,
    Attribute.RULE,
    Attribute.DURATION,
    Attribute.ARRAY,
)


class Override(NamedTuple):
    """A new value for a `const`: a number, or a duration in seconds."""

    number: Fraction
    is_duration: bool = False


@dataclass(frozen=True)
class Analysis:
    """All that is known of a text before any automaton is built. It has a `module` only if it has no `errors`."""

    statements: list[tree.Statement]
    symbols: dict[str, Symbol]
    errors: list[Diagnostic]
    partial: Module  # what could be lowered

    @property
    def module(self) -> Module | None:
        return None if self.errors else self.partial


def check(
    source: Source,
    consts: Mapping[str, Override] | None = None,
    more: Sequence[Source] = (),
    unsaved: Mapping[str, str] | None = None,
) -> Analysis:
    """Never raises, whatever the text. `consts` replace the values of `const`s. The rest are as for `parse`."""
    lowering = _Lowering(source, consts or {})
    statements = parse(source, lowering.imported, more, unsaved)
    module = lowering.module(statements)
    errors = [issue.diagnostic() for issue in {issue.args: issue for issue in lowering.issues}.values()]
    return Analysis(statements, lowering.scope.symbols, errors, module)


class _Lowering:
    def __init__(self, source: Source, consts: Mapping[str, Override]) -> None:
        self.source, self.consts = source, consts
        self.imported: list[Source] = []
        self.issues: list[Issue] = []
        self.scope = Scope(self.issues)
        self.labels: list[str] = []
        self.open = False
        self.definitions: dict[str, Node] = {}
        self.missing = Missing({})
        self.inline = InlineLabels(self.scope.symbols, self.definitions, self.missing)
        self.expressions = Expressions(self.scope, self.inline)
        self.initial: list[Located] = []
        self.signals: dict[str, Node] = {}
        self.ranges: dict[str, Range] = {}
        self.assumptions: list[Located] = []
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
        consts = {name: s.value for name, s in self.scope.symbols.items() if s.kind == "const" and s.value is not None}
        return Module(
            self.source,
            (*self.labels, *self.inline.definitions),
            self.open,
            self.definitions | self.inline.definitions,
            self.signals,
            self.ranges,
            tuple(self.assumptions),
            tuple(self.properties.values()),
            tuple(self.tests),
            {name: symbol.span for name, symbol in self.scope.symbols.items()} | self.inline.spans,
            self.scope.period,
            self.missing.depths,
            frozenset(self.inline.definitions),
            tuple(node for node in self.inline.written if node.value == "!="),
            tuple(self.inline.contexts),
            tuple(self.initial),
            {name: values.as_steps(value, "a `const`") for name, value in consts.items()},
            tuple(name for name, value in consts.items() if values.is_duration(value)),
            tuple(self.imported),
        )

    def _announce(self, statement: tree.Statement) -> None:
        if isinstance(statement, tree.LabelsStatement):
            for name in statement.names:
                self.scope.announce(name.value, "labels", name.span)
        elif isinstance(statement, tree.SignalsStatement):
            for name, _ in statement.signals:
                self.scope.announce(name.value, "signals", name.span)
        elif isinstance(statement, tree.NamedStatement):
            self.scope.announce(statement.name.value, tree.keyword_of(statement), statement.name.span)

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
            self.scope.incomplete |= statement.names is None
            for name in statement.names or ():
                self.scope.symbols.setdefault(name, Symbol("", statement.issue.span, usable_from=(), faulty=True))
            raise statement.issue
        if isinstance(statement, tree.LabelsStatement):
            self._declare(statement)
        elif isinstance(statement, tree.SignalsStatement):
            for declared, limits in statement.signals:
                self._declare_signal(declared, limits)
        elif isinstance(statement, tree.Period):
            self._period(statement.duration)
        elif isinstance(statement, tree.Library):
            self.scope.library = {m.name.value: Symbol("def", m.name.span, macro=m) for m in statement.macros}
        elif isinstance(statement, tree.Assume):
            value = self._formula(self._value(statement.body), "an assumption")
            forbid(value, "an assumption", *TEMPORAL, Attribute.PROBABILITY, *_NOT_OF_LABELS)
            self.assumptions.append(Located(as_formula(value), statement.body.span))
        elif isinstance(statement, tree.NamedStatement):
            symbol, known = self.scope.define(statement.name), len(self.issues)
            self.expressions.triggers.clear()
            try:
                self._define(statement, symbol)
                symbol.passed = len(self.issues) == known
            except (Issue, Reported):
                symbol.faulty = True
                raise
            finally:
                # A macro's body is lowered where it is called, and must not see the macro itself even then.
                end = statement.body.span.end if isinstance(statement, tree.Macro) else symbol.span.end
                symbol.usable_from = (*symbol.span.source.imported_at, end)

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
            symbol.usable_from = name.span.order
            self.labels.append(name.value)

    def _declare_signal(self, name: Expr, limits: Expr | None) -> None:
        symbol = self.scope.define(name)
        symbol.usable_from, symbol.faulty = name.span.order, True  # until its range has passed
        symbol.value = self._signal(name, make(Op.READ, (), Reading(predicates.SUPPLIED, (name.value,))), limits)
        symbol.faulty = False

    def _period(self, duration: Expr) -> None:
        if not duration.value:
            raise Issue("bound", duration.span, "a period must be above 0")
        if self.scope.period not in (None, duration.value):
            message = f"the period is already {float(self.scope.period or 0):g} seconds"
            raise Issue("defined-twice", duration.span, message, "a spec and the files that it imports share one")
        self.scope.period = duration.value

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
                self.properties[statement.name.value] = self._budget(statement)
            case tree.PctlStatement():
                self._pctl(statement)
            case tree.TestStatement():
                self._test(statement)

    def _value(self, expr: Expr) -> Value:
        self.scope.check(expr)
        return self.expressions.lower(expr)

    def _formula(self, value: Value, place: str = "a formula") -> Value:
        forbid(value, place, Attribute.DURATION)
        return self.inline.lift(value._replace(node=as_formula(value)), place)

    def _definition(self, statement: tree.Definition) -> Value:
        name, span, value = statement.name.value, statement.name.span, self._value(statement.body)
        if statement.keyword == "const":
            return self._const(statement.name, value)
        if statement.keyword == "cost":
            value = self.inline.lift(value, "a cost")
            forbid(value, "a cost", *_NOT_OF_LABELS)
            return Value(as_number(value), value.attributes, span)
        forbid(value, f"a {statement.keyword}'s definition", *_NOT_OF_READINGS)
        if statement.keyword == "signal":
            return self._signal(statement.name, as_number(value), statement.range)
        self.definitions[name] = as_formula(value)
        self.missing.define(name, self.definitions[name])
        self.labels.append(name)
        return Value(label(name), {Attribute.BARE: span}, span)

    def _const(self, name: Expr, value: Value) -> Value:
        number, override = values.as_steps(value, "a `const`"), self.consts.get(name.value)
        if override is None:
            return Value(constant(number), value.attributes, name.span)
        if override.is_duration and self.scope.period is None:
            raise Issue("type", name.span, "its new value is a duration, and there is no `period` above it")
        if override.is_duration:
            return self.scope.duration(override.number, name.span)
        if values.is_duration(value):
            message = f"`{name.value}` is a duration, and its new value could mean steps or seconds"
            raise Issue("type", name.span, message, f'give that a unit, as in "{float(override.number):g}s"')
        return Value(constant(override.number), value.attributes, name.span)

    def _signal(self, name: Expr, definition: Node, limits: Expr | None) -> Value:
        if limits is not None:
            self.ranges[name.value] = self._range(limits)
        self.missing.define(name.value, definition)
        self.signals[name.value] = predicates.signal(name.value, definition, ranged=limits is not None)
        return Value(self.signals[name.value], dict.fromkeys((Attribute.SIGNAL, Attribute.BARE), name.span), name.span)

    def _budget(self, statement: tree.BudgetStatement, is_chance: bool = False) -> Budget:
        budget = lower_budget(statement, self.expressions, is_chance)
        return replace(budget, cost=self.missing.cost(budget.cost)) if self.missing.depths else budget

    def _range(self, expr: Expr) -> Range:
        least, most = (as_constant(self._value(end), "the end of a range") for end in expr.args)
        declared = Range(float(least), float(most))
        if least > most:
            hint = f"did you mean `{Range(*declared[::-1])}`?"
            raise Issue("bound", expr.span, "this range holds no number", hint, operators.swapping(expr))
        return declared

    def _rule(self, statement: tree.Definition) -> Value | None:
        name, span, value = statement.name.value, statement.name.span, self._formula(self._value(statement.body))
        finite, recovering = statement.keyword == "task", statement.keyword == "recovering safety"
        forbid(value, "a formula", Attribute.PROBABILITY)
        self.issues += fragments.position_zero(statement.body, value, task=finite)
        forbid(value, "a formula", *_NOT_OF_LABELS)
        if not finite:
            self.issues += fragments.safety(statement.body, value)
        formula, has_deadlines = self._rewritten(value, is_safety=not finite)
        self.properties[name] = Rule(
            name, statement.keyword, span, formula, finite, recovering, has_deadlines=has_deadlines,
            triggers=self._triggers(value),
        )  # fmt: skip
        return Value(linear.indicator(make(Op.BROKEN, (), name)), {Attribute.RULE: span}, span) if recovering else None

    def _rewritten(self, value: Value, is_safety: bool = False) -> tuple[Node, bool]:
        """The formula in `U` and `S`, and whether it has deadlines. One for `verify` alone misses no reading."""
        missing = None if Attribute.PROBABILITY in value.attributes else self.missing
        formula, has_deadlines, initial = rewritten(value.node, missing, is_safety)
        self.initial += [Located(part, value.attributes.get(Attribute.INITIALLY, value.span)) for part in initial]
        return formula, has_deadlines

    def _triggers(self, whole: Value) -> tuple[Trigger, ...]:
        triggers = []
        for trigger in islice(self.expressions.triggers.values(), 100):
            formula = (
                self.inline.lifted(trigger.formula, whole)
                if self.inline.written or self.inline.definitions
                else trigger.formula
            )
            triggers.append(trigger._replace(formula=rewritten(formula).formula if formula.temporal else formula))
        return tuple(triggers)

    def _reach_avoid(self, statement: tree.ReachAvoidStatement) -> None:
        name, span = statement.name.value, statement.name.span
        self.scope.check(statement.reach, statement.avoid, statement.within)
        reach = self._formula(self.expressions.lower(statement.reach))
        avoid = (
            Value(FALSE, {}, span)
            if statement.avoid is None
            else self._formula(self.expressions.lower(statement.avoid))
        )
        within = None if statement.within is None else self.expressions.lower(statement.within)
        deadline = None if within is None else operators.steps(within, "a bound", rounded=math.floor)
        clear = Value(negation(as_formula(avoid)), {}, span)
        arrived = Value(conjunction([as_formula(reach), clear.node]), values.merged([reach, avoid]), span)
        value = operators.temporal("U", [clear, arrived], (0, deadline), span, span)
        forbid(value, "a formula", Attribute.PROBABILITY, *_NOT_OF_LABELS)
        self.properties[name] = Rule(name, "reach_avoid", span, self._rewritten(value)[0], finite=True)

    def _pctl(self, statement: tree.PctlStatement) -> None:
        name, span = statement.name.value, statement.name.span
        if chance := budget_in(statement, self.scope):
            self.scope.check(statement.bound)
            budget, probability = self._budget(chance[0], is_chance=True), self._probability(statement)
            self.properties[name] = replace(budget, kind="pctl", probability=probability, negated=chance[1])
            return
        self.scope.check(statement.bound, statement.path)
        path = self._formula(self.expressions.lower(statement.path))
        self.issues += fragments.probability_path(statement.path, path)
        forbid(path, "a formula", *_NOT_OF_LABELS)
        probability, (formula, _) = self._probability(statement), self._rewritten(path)
        unwanted = probability.is_upper
        negated = (Attribute.ALWAYS if unwanted else Attribute.EVENTUALLY) in path.attributes
        watched = negation(formula) if unwanted != negated else formula
        warnings = tuple(islice(fragments.probability_warnings(statement.path), MAX_ISSUES))
        rule = Rule(
            name, "pctl", span, watched, negated=negated, probability=probability, triggers=self._triggers(path)
        )
        self.properties[name] = replace(rule, warnings=warnings)

    def _probability(self, statement: tree.PctlStatement) -> Bound:
        bound = None if statement.bound is None else values.as_probability(self.expressions.lower(statement.bound))
        return Bound(statement.operator, statement.comparison, bound)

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
                raise Issue.misspelt("unknown-name", name.span, message, name.value, self.properties, written)
            position = None if at is None else operators.steps(self._value(at), "a position")
            claims.append(Claim(name.value, outcome, position))
        self.tests.append(Test(statement.name.value, tuple(trace), tuple(claims), statement.terminated))

    def _check_test_label(self, name: Expr) -> None:
        if name.value in self.inline.definitions:
            return
        symbol = self.scope.find(name.value, name.span)
        if symbol is not None and not symbol.faulty and symbol.kind not in ("labels", "label"):
            raise Issue("type", name.span, f"`{name.value}` is not a label")
        if symbol is None and (not self.open or fold(name.value) in map(fold, self.labels)):
            raise self.scope.unknown(name.value, name.span, tuple(self.inline.definitions))
