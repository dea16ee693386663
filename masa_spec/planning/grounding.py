"""A problem's facts and actions with their parameters filled in.

unified-planning's own grounder will not do. It takes a hidden fact that no action changes at its default value, and
makes its actions in the global environment, whatever the problem's is.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from unified_planning.model import ContingentProblem, Effect, Fluent, FNode, Problem, SimulatedEffect, Type
from unified_planning.model.types import domain_item, domain_size
from unified_planning.model.walkers import Simplifier
from unified_planning.plans import ActionInstance

from masa_spec.diagnostics import UsageError
from masa_spec.planning.bindings import Binder
from masa_spec.planning.errors import ProblemError
from masa_spec.planning.simulator import unsupported_features
from masa_spec.util.text import did_you_mean, listed, shorten
from masa_spec.util.threads import cached_property


class GroundAction(NamedTuple):
    """Free of quantifiers. It is `possible` unless facts that are known and never change rule it out."""

    instance: ActionInstance
    possible: bool
    preconditions: list[FNode]
    effects: list[Effect]
    simulated_effect: SimulatedEffect | None
    observed: list[FNode]


class GroundProblem:
    """A checked snapshot of a problem. `plain` is the same problem with every hidden fact false."""

    def __init__(self, problem: ContingentProblem) -> None:
        if not isinstance(problem, ContingentProblem) and type(problem) is not Problem:
            raise UsageError(f"problem={shorten(repr(problem))} is not a ContingentProblem; `read_pddl` reads one")
        self.environment = problem.environment  # first, because its expressions unpickle only from inside it
        self.name, self.expressions = problem.name, problem.environment.expression_manager
        self.plain = Problem.clone(problem)  # ContingentProblem's own clone drops the state invariants
        self.stated = dict(problem.explicit_initial_values)
        self.oneofs: list[list[FNode]] = [list(members) for members in getattr(problem, "oneof_constraints", ())]
        self.ors: list[list[FNode]] = [list(members) for members in getattr(problem, "or_constraints", ())]
        self._domains: dict[Type, dict[FNode, int]] = {}
        self._originals = {action.name: action for action in problem.actions}
        self._lifted = {action.name: action for action in self.plain.actions}
        self._ground: dict[tuple[str, tuple[FNode, ...]], GroundAction] = {}
        self.hidden = self._hidden_facts()
        for fact in self.hidden:
            self.plain.set_initial_value(fact, False)
        self._regroup_invariants()
        self._check()
        self._simplifier = Simplifier(self.environment, self.plain)
        self._simplifier.static_fluents -= {fact.fluent() for fact in self.hidden}
        self.fixed: set[Fluent] = self._simplifier.static_fluents
        self._binder = Binder(self.environment, self.domain, self.fixed, self.true_at_start)

    def __deepcopy__(self, memo: dict[int, Any]) -> "GroundProblem":
        return self

    def domain(self, kind: Type) -> dict[FNode, int]:
        """A type's values, numbered in order."""
        if kind not in self._domains:
            if kind.is_user_type():  # `domain_item` would list the objects again for each one
                values = [self.expressions.ObjectExp(item) for item in self.plain.objects(kind)]
            else:
                values = [domain_item(self.plain, kind, i) for i in range(domain_size(self.plain, kind))]
            self._domains[kind] = {value: i for i, value in enumerate(values)}
        return self._domains[kind]

    def facts(self, fluent: Fluent) -> Iterator[FNode]:
        for arguments in product(*(self.domain(parameter.type) for parameter in fluent.signature)):
            yield self.expressions.FluentExp(fluent, arguments)

    def facts_in(self, *expressions: FNode) -> set[FNode]:
        return set().union(*map(self.environment.free_vars_extractor.get, expressions))

    def places(self, parameters: Iterable[Any], arguments: Iterable[FNode]) -> list[int]:
        """Each argument's number among its parameter's values, or -1 if it is not one of them."""
        return [self.domain(p.type).get(argument, -1) for p, argument in zip(parameters, arguments, strict=True)]

    @cached_property
    def true_at_start(self) -> list[FNode]:
        """Hidden facts aside."""
        stated, defaults = self.plain.explicit_initial_values, self.plain.fluents_defaults
        by_default = (fact for fluent, value in defaults.items() if value.is_true() for fact in self.facts(fluent))
        return [fact for fact, value in stated.items() if value.is_true()] + [f for f in by_default if f not in stated]

    def conjuncts(self, condition: FNode) -> list[FNode]:
        """Without quantifiers, and without the facts that are known and never change."""
        simple = self._simplified(condition)
        return list(simple.args) if simple.is_and() else [] if simple.is_true() else [simple]

    def action(self, instance: ActionInstance) -> GroundAction:
        if not isinstance(instance, ActionInstance):
            raise UsageError(f"{shorten(repr(instance))} is not an ActionInstance: write ActionInstance(action, args)")
        name, arguments = instance.action.name, instance.actual_parameters
        if name not in self._lifted:
            raise UsageError(f"problem `{self.name}` has no action `{name}`; {did_you_mean(name, self._lifted)}")
        lifted = self._lifted[name]
        if instance.action is not self._originals[name] and instance.action != lifted:
            raise UsageError(f"this `{name}` is not the action of that name in problem `{self.name}`")
        if (name, arguments) not in self._ground:
            if -1 in self.places(lifted.parameters, arguments):
                raise UsageError(f"`{instance}` has an argument that is not an object of problem `{self.name}`")
            self._ground[name, arguments] = self._instantiate(instance, lifted)
        return self._ground[name, arguments]

    @cached_property
    def actions(self) -> list[GroundAction]:
        """The possible ones, in the order of the problem's actions and then of its objects."""
        found = (
            self.action(ActionInstance(self._originals[name], tuple(values.values())))
            for name, lifted in self._lifted.items()
            for values in self._binder.bindings(lifted.parameters, lifted.preconditions)
        )
        return [action for action in found if action.possible]

    def _instantiate(self, instance: ActionInstance, lifted: Any) -> GroundAction:
        values = dict(zip(lifted.parameters, instance.actual_parameters, strict=True))
        preconditions: list[FNode] = []
        for condition in (written.substitute(values) for written in lifted.preconditions):
            parts = self.conjuncts(condition)
            if self.expressions.FALSE() in parts:
                return GroundAction(instance, False, [condition], [], None, [])
            preconditions += parts
        effects = [single for effect in lifted.effects for single in self._effects(effect, values)]
        if (simulated := lifted.simulated_effect) is not None:
            facts = [fact.substitute(values) for fact in simulated.fluents]
            simulated = SimulatedEffect(facts, partial(_simulate, simulated, values))
        observed = self.expressions.auto_promote(getattr(lifted, "observed_fluents", ()))
        return GroundAction(instance, True, preconditions, effects, simulated, [f.substitute(values) for f in observed])

    def _effects(self, effect: Effect, values: dict[Any, FNode]) -> Iterator[Effect]:
        written = effect.condition.substitute(values)
        for each in self._binder.bindings(effect.forall, [written] if effect.is_forall() else []):
            if not (condition := self._simplified(written.substitute(each))).is_false():
                fact = self._simplified(effect.fluent.substitute(values | each))
                value = self._simplified(effect.value.substitute(values | each))
                yield Effect(fact, value, condition, effect.kind)

    def _simplified(self, expression: FNode) -> FNode:
        return self._simplifier.simplify(self._binder.remove_quantifiers(expression, self.plain))

    def _hidden_facts(self) -> dict[FNode, None]:
        hidden: dict[FNode, None] = {}
        fluents = set(self.plain.fluents)
        for member in (member for members in self.oneofs + self.ors for member in members):
            for fact in sorted(self.facts_in(member), key=str):
                if fact.fluent() not in fluents or -1 in self.places(fact.fluent().signature, fact.args):
                    raise ProblemError(f"an initial constraint has `{fact}`, which is no fact of problem `{self.name}`")
                if not fact.type.is_bool_type():
                    raise ProblemError(f"an initial constraint has `{fact}`, but only Boolean facts can be hidden")
                hidden[fact] = None
        return hidden

    def _regroup_invariants(self) -> None:
        """The simulator takes an invariant only as a lone `always`: not under `and` or `forall`, nor as a constant."""
        pending, lone = self.plain.trajectory_constraints[::-1], []
        while pending:
            if (constraint := pending.pop()).is_and():
                pending += constraint.args[::-1]
            elif constraint.is_forall() and constraint.arg(0).is_always():
                everywhere = self.expressions.Forall(constraint.arg(0).arg(0), *constraint.variables())
                lone.append(self.expressions.Always(everywhere))
            else:
                lone.append(self.expressions.Always(constraint) if constraint.is_constant() else constraint)
        self.plain.trajectory_constraints[:] = lone

    def _check(self) -> None:
        stated, defaults = self.plain.explicit_initial_values, self.plain.fluents_defaults
        for fact in (fact for fluent in self.plain.fluents if fluent not in defaults for fact in self.facts(fluent)):
            if fact not in stated:
                advice = "give it one, or its fluent a default"
                raise ProblemError(f"`{fact}` has no initial value in problem `{self.name}`: {advice}")
        self.plain.clear_quality_metrics()
        if features := unsupported_features(self.plain):
            raise ProblemError(f"problem `{self.name}` has {listed(features)}, which cannot be simulated")


def is_ground(fact: FNode) -> bool:
    """Whether it is one fact, and not one that other facts choose, as `open(position)` is."""
    return all(argument.is_constant() for argument in fact.args)


def _simulate(effect: SimulatedEffect, values: dict[Any, FNode], problem: Problem, state: Any, _: Any) -> list[FNode]:
    return effect.function(problem, state, values)
