"""The values that parameters and quantified variables can take, given the facts that never change.

Joining those facts keeps the work in line with the result: a grid's moves are not sought among all pairs of cells.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from unified_planning.environment import Environment
from unified_planning.model import Fluent, FNode, Type

from masa_spec.planning.simulator import QuantifierRemover

Arguments = tuple[FNode, ...]
Domain = Callable[[Type], dict[FNode, int]]


class Binder(QuantifierRemover):
    """`domain` numbers a type's values, and `true_facts` are all that hold of the `fixed` fluents."""

    def __init__(
        self, environment: Environment, domain: Domain, fixed: Iterable[Fluent], true_facts: Iterable[FNode]
    ) -> None:
        super().__init__(environment)
        self._domain = domain
        self._rows: dict[Fluent, list[Arguments]] = {fluent: [] for fluent in fixed}
        for fact in true_facts:
            self._rows.get(fact.fluent(), []).append(fact.args)
        self._indices: dict[tuple[Fluent, tuple[int, ...]], dict[Arguments, list[Arguments]]] = {}

    def bindings(self, names: Sequence[Any], conditions: Iterable[FNode]) -> list[dict[Any, FNode]]:
        """Values for the parameters or variables `names`, in order. Those left out make a condition false."""
        rows: list[dict[FNode, FNode]] = [{}]
        bound: set[FNode] = set()
        for atom in filter(self._can_join, _conjuncts(conditions)):
            shared = tuple(i for i, argument in enumerate(atom.args) if argument in bound or argument.is_constant())
            index = self._index(atom.fluent(), shared)
            rows = [
                row | dict(zip(atom.args, match, strict=True))
                for row in rows
                for match in index.get(tuple(row.get(atom.arg(i), atom.arg(i)) for i in shared), ())
            ]
            bound.update(atom.args)
        columns = [(name, self._domain(name.type)) for name in self.manager.auto_promote(names)]
        found = {
            tuple(domain[value] for value, (_, domain) in zip(values, columns, strict=True)): values
            for row in rows
            if all(row[name] in domain for name, domain in columns if name in bound)  # a fact may be of a wider type
            for values in product(*([row[name]] if name in bound else domain for name, domain in columns))
        }
        return [dict(zip(names, found[place], strict=True)) for place in sorted(found)]

    def instances(self, expression: FNode, body: FNode) -> list[FNode]:
        """The instances of a quantifier's body, but for those that cannot affect its value."""
        needs = [body] if expression.is_exists() else [body.arg(0)] if body.is_implies() else []
        return [body.substitute(values) for values in self.bindings(expression.variables(), needs)]

    def _can_join(self, atom: FNode) -> bool:
        plain = all(a.is_constant() or a.is_parameter_exp() or a.is_variable_exp() for a in atom.args)
        return plain and atom.is_fluent_exp() and atom.fluent() in self._rows

    def _index(self, fluent: Fluent, shared: tuple[int, ...]) -> dict[Arguments, list[Arguments]]:
        if (fluent, shared) not in self._indices:
            index = self._indices[fluent, shared] = defaultdict(list)
            for arguments in self._rows[fluent]:
                index[tuple(arguments[i] for i in shared)].append(arguments)
        return self._indices[fluent, shared]


def _conjuncts(conditions: Iterable[FNode]) -> Iterator[FNode]:
    stack = list(conditions)[::-1]
    while stack:
        if (condition := stack.pop()).is_and():
            stack += reversed(condition.args)
        else:
            yield condition
