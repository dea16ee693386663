"""A spec's defined labels and signals, as code for each way of running. Each is generated on first use."""

from typing import TYPE_CHECKING, Any

from masa_spec.ir.nodes import Op, postorder
from masa_spec.ir.properties import Module
from masa_spec.runtime.arrays import Arrays
from masa_spec.runtime.predicates.array_reader import ArrayReader
from masa_spec.runtime.predicates.scalar_reader import ScalarReader
from masa_spec.util.threads import cached_property

if TYPE_CHECKING:
    from masa_spec.runtime.predicates.compiled_labels import CompiledLabels


class Predicates:
    """`sources` are those of `obs`, `info` and the rest that the definitions read."""

    def __init__(self, module: Module) -> None:
        self._module, self._for_arrays = module, dict[Arrays, ArrayReader]()
        nodes = postorder([*module.definitions.values(), *module.signals.values()])
        self.sources = frozenset(node.value.source for node in nodes if node.op is Op.READ)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predicates, (self._module,)

    @cached_property
    def scalar(self) -> ScalarReader:
        return ScalarReader(self._module)

    @cached_property
    def compiled(self) -> "CompiledLabels":
        from masa_spec.runtime.predicates.compiled_labels import CompiledLabels  # which loads numba

        return CompiledLabels(self._module)

    def for_arrays(self, arrays: Arrays) -> ArrayReader:
        if arrays not in self._for_arrays:
            self._for_arrays[arrays] = ArrayReader(self._module, arrays)
        return self._for_arrays[arrays]
