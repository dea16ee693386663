"""All that a problem says about its hidden facts, as formulas whose labels are the facts' names."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from unified_planning.model import FNode, OperatorKind

from masa_spec.ir import nodes
from masa_spec.ir.nodes import Node, Op
from masa_spec.planning.errors import ProblemError
from masa_spec.planning.grounding import GroundProblem, is_ground
from masa_spec.planning.simulator import Simulator
from masa_spec.util.recursion import Recursion, trampoline

_CONNECTIVES: dict[OperatorKind, Callable[[list[Node]], Node]] = {
    OperatorKind.NOT: lambda operands: nodes.negation(operands[0]),
    OperatorKind.AND: nodes.conjunction,
    OperatorKind.OR: nodes.disjunction,
    OperatorKind.IMPLIES: lambda operands: nodes.disjunction([nodes.negation(operands[0]), operands[1]]),
    OperatorKind.IFF: lambda operands: nodes.make(Op.IFF, tuple(operands)),
}


class InitialConstraint(NamedTuple):
    """`kind` and `members` are how the problem puts it."""

    formula: Node
    kind: str
    members: list[FNode]

    def __str__(self) -> str:
        return f"{self.kind}({', '.join(map(str, self.members))})"


def initial_constraints(problem: GroundProblem, simulator: Simulator) -> Iterator[InitialConstraint]:
    def formula(expression: FNode) -> Node:
        return trampoline(translated(expression))

    def translated(expression: FNode) -> Recursion[Node]:
        if expression in problem.hidden:
            return nodes.label(str(expression))
        if problem.hidden.keys().isdisjoint(problem.facts_in(expression)) and _has_no_choice(problem, expression):
            return nodes.TRUE if simulator.value(expression, {}).is_true() else nodes.FALSE
        if expression.node_type in _CONNECTIVES:
            operands = yield [translated(argument) for argument in expression.args]
            return _CONNECTIVES[expression.node_type](operands)
        if expression.is_fluent_exp() and problem.hidden.keys().isdisjoint(problem.facts_in(*expression.args)):
            arguments = [simulator.value(argument, {}) for argument in expression.args]
            return formula(problem.expressions.FluentExp(expression.fluent(), arguments))
        raise ProblemError(f"`{expression}` constrains hidden facts by more than not, and, or, implies and iff")

    for members in problem.oneofs:
        options = tuple(dict.fromkeys(map(formula, members)))
        exactly_one = nodes.conjunction([nodes.disjunction(options), nodes.at_most_one(options)])
        yield InitialConstraint(exactly_one, "oneof", members)
    for members in problem.ors:
        yield InitialConstraint(nodes.disjunction(map(formula, members)), "or", members)
    for fact in _stated_hidden_facts(problem):
        literal = fact if problem.stated[fact].is_true() else problem.expressions.Not(fact)
        yield InitialConstraint(formula(literal), "initially", [literal])
    for invariant in simulator.invariants:
        for part in problem.conjuncts(invariant):
            yield InitialConstraint(formula(part), "always", [invariant if part.is_false() else part])


def _has_no_choice(problem: GroundProblem, expression: FNode) -> bool:
    """Whether no fact in it is chosen by another, and so might turn out to be a hidden one."""
    return all(is_ground(fact) or not fact.type.is_bool_type() for fact in problem.facts_in(expression))


def _stated_hidden_facts(problem: GroundProblem) -> list[FNode]:
    """Hashing a problem, or reading its `initial_values`, writes every default in as if it had been stated.

    So where all the facts of a constraint have a value, those that have their default are still hidden.
    """
    defaults = problem.plain.fluents_defaults
    filled_in: set[FNode] = set()
    for members in problem.oneofs + problem.ors:
        facts = [fact for fact in problem.facts_in(*members) if fact.fluent() in defaults]
        if all(fact in problem.stated for fact in facts):
            filled_in.update(fact for fact in facts if problem.stated[fact] is defaults[fact.fluent()])
    return [fact for fact in problem.hidden if fact in problem.stated and fact not in filled_in]
