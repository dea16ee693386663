"""Generates the code that works out a position's `Outputs`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from masa_spec.ir.missing import visible_name
from masa_spec.ir.nodes import Axes, Get, Node, Op, Slice, postorder
from masa_spec.ir.predicates import STEPPED, presence
from masa_spec.runtime.predicates.codegen import Code
from masa_spec.runtime.predicates.fetching import Input
from masa_spec.runtime.predicates.nans import HAS_LABELS
from masa_spec.runtime.predicates.outputs import Meanings, Outputs
from masa_spec.runtime.predicates.totals import totals_in


class ReaderLayout:
    """What all the code for one reader shares: a place for each input, each presence and each value to remember."""

    def __init__(self, meanings: Meanings) -> None:
        self.meanings, quick = meanings, meanings.quick
        parts = postorder([*quick.labels.values(), *quick.signals.values()])
        self.remembered = {node: i for i, node in enumerate(n for n in parts if n.op in (Op.PREVIOUS, Op.WAS))}
        flags = [STEPPED, *(presence(node.value) for node in parts if node.op is Op.READ)]
        self.flags = {flag: i for i, flag in enumerate(dict.fromkeys(flag for flag in flags if flag is not None))}
        self.places: dict[tuple[Node, bool], int] = {}
        self.inputs: list[Input] = []
        self.totals = totals_in(meanings)

    def slot(self, node: Node, vector: bool) -> int:
        """Odd for an array. A `prev` that `Nans` has rewritten has the original as its value."""
        return 2 * self.remembered[node.value or node] + vector


class Definitions:
    """Code over the `values` of the layout's inputs, whether its flags are `present`, and the declared `labels`.

    For one position it reads `memory[slot]`, and must then replace that by `kept`. For `arrays` it calls
    `recall(slot, value)`. If `direct`, it reads `obs`, `info` and the rest itself, and takes single numbers of `obs`
    from `items`.
    """

    def __init__(
        self,
        layout: ReaderLayout,
        outputs: Outputs,
        arrays: bool = False,
        direct: bool = False,
        for_gradients: bool = False,
    ) -> None:
        self._layout, self._arrays, self._direct, self._owner = layout, arrays, direct, ""
        self.code = code = Code(self._leaf, self._recall, for_gradients)
        self.kept: dict[int, str] = {}
        module, nodes, variables = layout.meanings.module, outputs.labels | outputs.signals, {}
        named = [name for name in nodes if visible_name(name) in module.spans]
        for name in sorted(
            named, key=lambda n: (n not in module.spans or n in module.inline, module.spans[visible_name(n)].order)
        ):
            self._owner = layout.meanings.owner(visible_name(name))
            variables[name] = code.value(nodes[name])
        variables |= {name: code.value(node) for name, node in nodes.items() if name not in variables}
        self.labels = {name: variables[name] for name in outputs.labels}
        self.signals = {name: variables[name] for name in outputs.signals}
        #: The variables that hold no NaN if all is well, and whether each is vector.
        self.numbers = code.compared | dict.fromkeys(self.signals.values(), False)
        self.checks, self.failures = outputs.checks, [code.value(check.failed) for check in outputs.checks]
        self.culprits = [code.value(check.number) if check.number and check.allowed else "0.0" for check in self.checks]

    def finish_for_arrays(self, numbers: Iterable[str], library: Mapping[str, Any]) -> Callable[..., Any]:
        """A function that gives lists of the labels, the signals, the checks' failures and these `numbers`."""
        results = self.labels.values(), self.signals.values(), self.failures, numbers
        ending = "return " + ", ".join(f"[{', '.join(variables)}]" for variables in results)
        holds = {"holds": lambda labels, name: (labels or {}).get(name, False)}
        return self.code.finish("values, present, labels, recall", [ending], {**library, **holds})

    def _recall(self, node: Node, vector: bool, variable: str) -> str:
        slot, is_truth = self._layout.slot(node, vector), node.op is Op.WAS
        self.kept.setdefault(slot, f"+{variable}" if vector else variable)  # a copy, as `obs` may be overwritten
        if self._arrays:
            return f"recall({slot}, {variable})" + (" != 0" if is_truth else "")
        return f"memory[{slot}]"

    def _leaf(self, node: Node, vector: bool) -> str | None:
        layout = self._layout
        if node is HAS_LABELS and not vector:
            return "labels is not None"
        if node.op is Op.LABEL and not vector:
            return f"holds(labels, {self.code.constant(node.value)})"
        if node.op is Op.PRESENT and not vector:
            return "True" if self._direct else f"present[{layout.flags[node]}]"
        if node.op is not Op.READ:
            return None
        if (node, vector) not in layout.places:
            layout.places[node, vector] = len(layout.inputs)
            layout.inputs.append(Input(node.value, vector, self._owner, presence(node.value)))
        place = layout.places[node, vector]
        return self._path(layout.inputs[place]) if self._direct else f"values[{place}]"

    def _path(self, access: Input) -> str:
        code, (source, steps) = self.code, access.reading
        text = "items" if source == "obs" and not access.vector and not access.keeps_axes else source
        for i, step in enumerate(steps):
            text = code.assign(text) if i % 20 == 19 else text
            if isinstance(step, Get):
                text += f".get({code.constant(step.key)}, {code.constant(step.default)})"
            elif isinstance(step, Slice | Axes):
                text = f"item_of({text}, {code.constant(step)})"
            else:
                text += f"[{code.constant(step)}]"
        return f"as_numbers({text}, {access.keeps_axes})" if access.vector else f"float({text})"
