"""A program's gates, wired together, and the arithmetic that all engines share."""

from collections.abc import Callable, Sequence
from typing import Any

from masa_spec.automata.alphabet import Alphabet
from masa_spec.automata.gates import Gate
from masa_spec.ir.nodes import Node, Op
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.predicates.codegen import Code
from masa_spec.runtime.rules import RuleProperty

#: Steps the gate with this index on its inputs, and gives its outputs.
GateRunner = Callable[[int, list[Array]], Sequence[Array]]


def counted_down(count: Any, left: Any, right: Any, span: int, tick: int) -> Any:
    return (count - (count > 0) * tick) * (left & (right ^ True)) + right * span


def moved_on(clock: Any, state: Any, target: Any, goes_on: Any, horizon: int, longest: int) -> tuple[Any, Any]:
    """A buffer's next clock and state. Its automaton waits for the first position to leave."""
    return (clock + (clock < longest)) * goes_on, (state + (target - state) * (clock >= horizon)) * goes_on


class Network:
    """`gates` are in order of evaluation. `column` places the derived labels, rule by rule, after the alphabet's."""

    def __init__(self, rules: Sequence[RuleProperty], alphabet: Alphabet) -> None:
        self.alphabet = alphabet
        self.gates: list[Gate] = [gate for rule in rules for gate in rule.context.gates]
        self.outputs = [names for rule in rules for names in rule.context.gates.values()]
        derived = (name for names in self.outputs for name in names)
        self.column = {name: i for i, name in enumerate(derived, len(alphabet.labels))}

    def wired(
        self, label: Callable[[str], str], step: Callable[[Code, int, list[str]], list[str]]
    ) -> tuple[Code, dict[str, str]]:
        """Code for one position, and each derived label's variable.

        `label` gives the text for one of the alphabet's, and `step` the texts for a gate's outputs, from its inputs.
        """
        derived: dict[str, str] = {}

        def leaf(node: Node, _: bool) -> str | None:
            return (derived.get(node.value) or label(node.value)) if node.op is Op.LABEL else None

        code = Code(leaf)
        for index, (gate, names) in enumerate(zip(self.gates, self.outputs, strict=True)):
            outputs = step(code, index, [code.value(formula) for formula in gate.inputs])
            derived.update(zip(names, map(code.assign, outputs), strict=True))
        return code, derived

    def for_arrays(self, arrays: Arrays) -> Callable[[Array, GateRunner], list[Array]]:
        """A function from labels, whose last axis is the alphabet, to the derived labels' columns."""

        def step(code: Code, index: int, inputs: list[str]) -> list[str]:
            outputs = code.assign(f"run({index}, [{', '.join(f'column({own}, labels)' for own in inputs)}])")
            return [f"{outputs}[{i}]" for i in range(len(self.outputs[index]))]

        def column(value: Any, labels: Array) -> Array:
            return arrays.xp.broadcast_to(arrays.array(value), labels.shape[:-1]) if type(value) is bool else value

        code, derived = self.wired(lambda name: f"labels[..., {self.alphabet.column[name]}]", step)
        return code.finish(
            "labels, run", [f"return [{', '.join(derived.values())}]"], arrays.library | {"column": column}
        )
