"""Adapts unified-planning's simulator to our ground actions and to states that change in place.

All that this package uses of that library's private parts is here.
"""

from collections.abc import Mapping
from typing import Any

from unified_planning.engines import UPSequentialSimulator
from unified_planning.exceptions import UPConflictingEffectsException, UPInvalidActionError
from unified_planning.model import FNode, Problem, UPState
from unified_planning.model.walkers import ExpressionQuantifiersRemover, StateEvaluator

from masa_spec.planning.errors import InapplicableActionError, ProblemError
from masa_spec.util.text import shorten
from masa_spec.util.threads import ProcessLock

Values = Mapping[FNode, FNode]

planning_lock = ProcessLock()  # held around unified-planning, whose problems share walkers that keep state


def unsupported_features(problem: Problem) -> list[str]:
    return sorted(problem.kind.features - UPSequentialSimulator.supported_kind().features - {"CONTINGENT"})


def initial_value(problem: Problem, fact: FNode) -> FNode:
    value = problem.explicit_initial_values.get(fact) or problem.fluents_defaults.get(fact.fluent())
    if value is None:
        raise ProblemError(f"`{fact}` is read, but is no fact of problem `{problem.name}`")
    return value


class QuantifierRemover(ExpressionQuantifiersRemover):
    """Expands each quantifier into the `instances` that a subclass gives."""

    def instances(self, expression: FNode, body: FNode) -> list[FNode]:
        raise NotImplementedError

    def _help_walk_quantifiers(self, expression: FNode, args: list[FNode]) -> list[FNode]:
        return self.instances(expression, args[0])


class Simulator(UPSequentialSimulator):
    """States are given as the values that differ from `problem`'s initial ones. `invariants` include type bounds."""

    def __init__(self, problem: Problem, ground: Any) -> None:
        actionless = problem.clone()
        actionless.clear_actions()  # the base class refuses sensing actions
        super().__init__(actionless)
        self._ground, self.invariants = ground, self._state_invariants

    def value(self, expression: FNode, values: Values) -> FNode:
        try:
            return self._se.evaluate(expression, _State(self._problem, values))
        except BaseException as error:
            raise self._recovered(error, expression) from None

    def changes(self, action: Any, values: Values) -> Values:
        """What a `GroundAction` sets. Raises `InapplicableActionError`, with the reason."""
        state = _State(self._problem, values)
        for condition in action.preconditions:
            if not self.value(condition, values).is_true():
                raise _refusal(action, f"its precondition `{shorten(str(condition))}` is false")
        try:
            self.apply_unsafe(state, action.instance)
        except UPConflictingEffectsException as error:
            raise _refusal(action, str(error)) from None
        except UPInvalidActionError:
            after = {**values, **state.changes}
            broken = next(invariant for invariant in self.invariants if not self.value(invariant, after).is_true())
            raise _refusal(action, f"it would break the invariant `{shorten(str(broken))}`") from None
        except BaseException as error:
            raise self._recovered(error, action.instance) from None
        return state.changes

    def _recovered(self, error: BaseException, place: Any) -> BaseException:
        self._se = StateEvaluator(self._problem)  # one that has failed stays busy
        if isinstance(error, ZeroDivisionError):
            return ProblemError(f"`{shorten(str(place))}` divides by zero in this state")
        return error

    def _get_action_and_parameters(self, instance: Any, parameters: Any = None) -> tuple[Any, Any]:
        return instance.action, instance

    def _ground_action(self, action: Any, instance: Any) -> Any:
        return self._ground(instance)


class _State(UPState):
    """A view, so that making one costs nothing. `changes` are those of its latest child."""

    def __init__(self, problem: Problem, *layers: Values) -> None:
        super().__init__({}, problem)
        self._problem, self._layers = problem, layers
        self.changes: Values = {}

    def get_value(self, fact: FNode) -> FNode:
        for layer in self._layers:
            if fact in layer:
                return layer[fact]
        return initial_value(self._problem, fact)

    def make_child(self, updated_values: Values) -> "_State":
        self.changes = updated_values
        return _State(self._problem, updated_values, *self._layers)


def _refusal(action: Any, reason: str) -> InapplicableActionError:
    return InapplicableActionError(f"`{action.instance}` is not applicable: {reason}")
