"""Whether labels that are given by name agree with the declared signals that are given beside them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Node, Op, is_reduction, postorder
from masa_spec.ir.predicates import is_declared
from masa_spec.ir.properties import Module
from masa_spec.runtime.predicates.codegen import Code


class Agreement:
    """For the labels that declared signals alone define. `library` is that of single numbers, or of arrays."""

    def __init__(self, module: Module, library: Mapping[str, Any]) -> None:
        self._checks = []
        for name, formula in module.definitions.items():
            parts = postorder([formula], _operands)
            if not any(part.op in (Op.READ, Op.PREVIOUS, Op.LABEL) or is_reduction(part) for part in parts):
                needed = [part.value for part in parts if _is_declared(part)]
                self._checks.append((name, needed, _compiled(formula, library)))

    def contradicted(self, holds: Callable[[str], Any], signals: Mapping[str, Any], at: Any) -> dict[str, Any]:
        """Where each label is not what the signals make it. At position 0, a 0 may stand for a missing signal."""
        found = {}
        for name, needed, value in self._checks:
            if needed and all(signal in signals for signal in needed):
                found[name] = value(signals) != holds(name)
                for signal in needed:
                    found[name] = found[name] & (holds(name) | (at > 0) | (signals[signal] != 0))
        return found


def contradiction(label: str, where: str = "") -> LabelError:
    return LabelError(f"the label `{label}` is not what the given signals make it{where}: use `observe`")


def _is_declared(node: Node) -> bool:
    return node.op is Op.SIGNAL and is_declared(node)


def _operands(node: Node) -> Sequence[Node]:
    return () if _is_declared(node) else node.args


def _compiled(formula: Node, library: Mapping[str, Any]) -> Callable[[Mapping[str, Any]], Any]:
    def leaf(node: Node, _: bool) -> str | None:
        if _is_declared(node):
            return f"signals[{code.constant(node.value)}]"
        return "True" if node.op is Op.PRESENT else None

    code = Code(leaf)
    return code.finish("signals", [f"return {code.value(formula)}"], library)
