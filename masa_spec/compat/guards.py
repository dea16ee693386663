"""Boolean conditions on a label set, for the edges of a `DFA`."""

from collections.abc import Callable
from typing import Any

from masa_spec.diagnostics import OptionError
from masa_spec.ir import nodes
from masa_spec.ir.nodes import Node, Op
from masa_spec.runtime.predicates.codegen import Code
from masa_spec.runtime.vocabulary import Labels, label_set
from masa_spec.util.threads import cached_property


class Guard:
    def __init__(self, formula: Node) -> None:
        self.formula = formula

    def sat(self, labels: Labels) -> bool:
        """Whether the guard holds for a label set."""
        return self._holds(label_set(labels))

    def __getstate__(self) -> dict[str, Any]:
        return {"formula": self.formula}

    @cached_property
    def _holds(self) -> Callable[[frozenset[str]], bool]:
        code: Code = Code(lambda node, _: f"{code.constant(node.value)} in labels" if node.op is Op.LABEL else None)
        return code.finish("labels", [f"return {code.value(self.formula)}"], {})


def formula_of(guard: Guard) -> Node:
    if not isinstance(guard, Guard):
        hint = f"write Atom({guard!r})" if isinstance(guard, str) else "use Atom, Truth, Neg, And, Or or Implies"
        raise OptionError(f"{guard!r} is not a guard: {hint}")
    return guard.formula


class Atom(Guard):
    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise OptionError(f"a label's name is a string, not {name!r}")
        super().__init__(nodes.label(name))


class Truth(Guard):
    def __init__(self) -> None:
        super().__init__(nodes.TRUE)


class Neg(Guard):
    def __init__(self, guard: Guard) -> None:
        super().__init__(nodes.negation(formula_of(guard)))


class And(Guard):
    def __init__(self, left: Guard, right: Guard) -> None:
        super().__init__(nodes.conjunction([formula_of(left), formula_of(right)]))


class Or(Guard):
    def __init__(self, left: Guard, right: Guard) -> None:
        super().__init__(nodes.disjunction([formula_of(left), formula_of(right)]))


class Implies(Or):
    def __init__(self, premise: Guard, conclusion: Guard) -> None:
        super().__init__(Neg(premise), conclusion)
