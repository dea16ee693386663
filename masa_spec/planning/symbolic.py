"""Expressions and effects in all possible worlds at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product

from unified_planning.model import Effect, FNode, OperatorKind

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.planning.grounding import GroundProblem, is_ground
from masa_spec.planning.simulator import initial_value
from masa_spec.util.recursion import Recursion, trampoline

Cases = dict[FNode, int]  # each value, and the condition on the initial world under which it is taken

_CONNECTIVES = {OperatorKind.NOT, OperatorKind.AND, OperatorKind.OR, OperatorKind.IMPLIES, OperatorKind.IFF}


class SymbolicState:
    """A fact has the cases in the first of `layers` that holds it, or else its initial value."""

    def __init__(self, problem: GroundProblem, bdd: Bdd, *layers: Mapping[FNode, Cases]) -> None:
        self._problem, self._bdd, self._layers = problem, bdd, layers
        self._true, self._false = problem.expressions.TRUE(), problem.expressions.FALSE()

    def after(self, changes: Mapping[FNode, Cases]) -> "SymbolicState":
        return SymbolicState(self._problem, self._bdd, changes, *self._layers)

    def all_hold(self, conditions: Iterable[FNode]) -> int:
        return trampoline(self._all_hold(conditions))

    def holds(self, condition: FNode) -> int:
        return trampoline(self._holds(condition))

    def cases(self, expression: FNode) -> Cases:
        return self._known_cases(expression) or trampoline(self._cases(expression))

    def _all_hold(self, conditions: Iterable[FNode]) -> Recursion[int]:
        parts = []
        for condition in conditions:
            parts.append((yield self._holds(condition)))
            if parts[-1] == FALSE:
                return FALSE
        return self._bdd.conjoin(parts)

    def _holds(self, condition: FNode) -> Recursion[int]:
        if condition.node_type not in _CONNECTIVES:
            cases = self._known_cases(condition) or (yield self._cases(condition))
            return cases.get(self._true, FALSE)
        if condition.is_and():
            return (yield from self._all_hold(condition.args))
        parts = yield [self._holds(argument) for argument in condition.args]
        if condition.is_not():
            return parts[0] ^ 1
        if condition.is_or():
            return self._bdd.conjoin([part ^ 1 for part in parts]) ^ 1
        return self._bdd.ite(parts[0], parts[1], TRUE if condition.is_implies() else parts[1] ^ 1)

    def _cases(self, expression: FNode) -> Recursion[Cases]:
        if (known := self._known_cases(expression)) is not None:
            return known
        if expression.node_type in _CONNECTIVES:
            return self.either_way((yield self._holds(expression)))
        operands = yield [self._cases(argument) for argument in expression.args]
        return self._combined(expression.node_type, operands, expression)

    def _known_cases(self, expression: FNode) -> Cases | None:
        """Those of a fact or a constant."""
        for layer in self._layers:
            if expression in layer:
                return layer[expression]
        if expression.is_fluent_exp() and is_ground(expression):
            expression = initial_value(self._problem.plain, expression)
        return {self._canonical(expression): TRUE} if expression.is_constant() else None

    def has_value(self, expression: FNode, value: FNode) -> int:
        return self.cases(expression).get(self._canonical(value), FALSE)

    def either_way(self, condition: int) -> Cases:
        return self._merged([(self._true, condition), (self._false, condition ^ 1)])

    def changes(self, effects: Iterable[Effect]) -> tuple[dict[FNode, Cases], int]:
        """What the effects set, and the condition under which they do not conflict."""
        by_fact = defaultdict(list)
        for effect in effects:
            if (condition := self.holds(effect.condition)) != FALSE:
                by_fact[effect.fluent].append((effect, condition))
        changes, agree = {}, TRUE
        for fact, active in by_fact.items():
            if fact.type.is_bool_type():
                changes[fact] = self._switched(fact, active)
            else:
                changes[fact], conflict = self._updated(fact, active)
                agree = self._bdd.and_(agree, conflict ^ 1)
        return changes, agree

    def _switched(self, fact: FNode, active: list[tuple[Effect, int]]) -> Cases:
        """Making a fact true wins over making it false."""
        bdd = self._bdd
        untouched = bdd.conjoin([condition ^ 1 for _, condition in active])
        not_added = bdd.conjoin([bdd.and_(condition, self.holds(effect.value)) ^ 1 for effect, condition in active])
        return self.either_way(bdd.ite(untouched, self.holds(fact), not_added ^ 1))

    def _updated(self, fact: FNode, active: list[tuple[Effect, int]]) -> tuple[Cases, int]:
        """Increases add up. An assignment conflicts with one of them, and with an assignment of another value."""
        bdd, now = self._bdd, self.cases(fact)
        assigned = shifted = conflict = FALSE
        for effect, condition in active:
            new = self.cases(effect.value)
            if effect.is_assignment():
                differs = bdd.conjoin([bdd.and_(where, new.get(value, FALSE)) ^ 1 for value, where in now.items()])
                clash = bdd.or_(shifted, bdd.and_(assigned, differs))
                assigned = bdd.or_(assigned, condition)
            else:
                new = self._combined(OperatorKind.PLUS if effect.is_increase() else OperatorKind.MINUS, [now, new])
                clash, shifted = assigned, bdd.or_(shifted, condition)
            conflict = bdd.or_(conflict, bdd.and_(condition, clash))
            branches = (new, condition), (now, condition ^ 1)
            now = self._merged((v, bdd.and_(where, when)) for cases, when in branches for v, where in cases.items())
        return now, conflict

    def _combined(self, operator: OperatorKind, operands: list[Cases], fluent_of: FNode | None = None) -> Cases:
        expressions, results = self._problem.expressions, []
        for choice in product(*(cases.items() for cases in operands)):
            values, where = tuple(value for value, _ in choice), self._bdd.conjoin([where for _, where in choice])
            self._bdd.spend(len(choice) * (where != TRUE))
            if where == FALSE or (operator is OperatorKind.DIV and values[1].constant_value() == 0):
                continue
            if operator is OperatorKind.FLUENT_EXP and fluent_of is not None:
                chosen = self.cases(expressions.FluentExp(fluent_of.fluent(), values))
                results += [(value, self._bdd.and_(where, when)) for value, when in chosen.items()]
            else:
                results.append((self._canonical(expressions.create_node(operator, values).simplify()), where))
        return self._merged(results)

    def _canonical(self, value: FNode) -> FNode:
        """The real 2 and the integer 2 are different nodes."""
        if value.is_real_constant() and value.constant_value().denominator == 1:
            return self._problem.expressions.Int(int(value.constant_value()))
        return value

    def _merged(self, pairs: Iterable[tuple[FNode, int]]) -> Cases:
        cases: Cases = {}
        for value, where in pairs:
            if where != FALSE:
                cases[value] = self._bdd.or_(cases.get(value, FALSE), where)
        return cases
