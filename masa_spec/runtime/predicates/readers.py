"""A spec's defined labels and signals, as code for each way of running. Each is generated on first use."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from masa_spec.diagnostics import UsageError
from masa_spec.ir.nodes import Node, Op, Reading, postorder
from masa_spec.ir.predicates import SUPPLIED
from masa_spec.ir.properties import Module
from masa_spec.runtime.arrays import NUMPY, Arrays
from masa_spec.runtime.predicates.agreement import Agreement
from masa_spec.runtime.predicates.array_reader import ArrayReader
from masa_spec.runtime.predicates.outputs import Extras, Meanings
from masa_spec.runtime.predicates.scalar_library import SCALARS
from masa_spec.runtime.predicates.scalar_reader import ScalarReader
from masa_spec.util.threads import cached_property


class Predicates:
    """`sources` are those of `obs`, `info` and the rest that the definitions read."""

    def __init__(self, module: Module, extras: Extras = Extras.NONE) -> None:
        self._module, self._extras, self._for_arrays = module, extras, dict[tuple[Arrays, bool], ArrayReader]()
        self._agreements: dict[Arrays | None, Agreement] = {}
        nodes = postorder([*module.definitions.values(), *module.signals.values()])
        self.sources = frozenset(node.value.source for node in nodes if node.op is Op.READ)
        self.has_prev = any(node.op is Op.PREVIOUS for node in nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predicates, (self._module, self._extras)

    @cached_property
    def scalar(self) -> ScalarReader:
        return ScalarReader(self._meanings)

    @cached_property
    def scalar_as_sets(self) -> ScalarReader:
        """For `labels_of`, whose label sets cannot say that a reading is missing."""
        return ScalarReader(self._meanings_as_sets)

    def for_arrays(self, arrays: Arrays, as_sets: bool = False) -> ArrayReader:
        if (arrays, as_sets) not in self._for_arrays:
            self._for_arrays[arrays, as_sets] = ArrayReader(
                self._meanings_as_sets if as_sets else self._meanings, arrays
            )
        return self._for_arrays[arrays, as_sets]

    def agreement(self, arrays: Arrays | None) -> Agreement:
        """With no `arrays`, for single numbers."""
        if arrays not in self._agreements:
            self._agreements[arrays] = Agreement(self._module, SCALARS if arrays is None else arrays.library)
        return self._agreements[arrays]

    def looks_back(self, names: Iterable[str]) -> bool:
        """Whether any of these labels or signals uses `prev`."""
        return self.has_prev and any(node.op is Op.PREVIOUS for name in names for node in self._parts(name))

    def readings(self, name: str) -> list[Reading]:
        """What a label or a signal reads."""
        return [node.value for node in self._parts(name) if node.op is Op.READ]

    def of_models(self, sources: Collection[str], signals: Collection[str]) -> ArrayReader:
        """A reader of just the definitions that need only these sources and declared signals."""
        module, at_hand = self._module, {Reading(SUPPLIED, (name,)) for name in signals}

        def fits(name: str) -> bool:
            return not self.looks_back([name]) and all(r.source in sources or r in at_hand for r in self.readings(name))

        part = replace(
            module,
            definitions={name: formula for name, formula in module.definitions.items() if fits(name)},
            signals={name: signal for name, signal in module.signals.items() if fits(name)},
            ranges={name: allowed for name, allowed in module.ranges.items() if fits(name)},
            inline=frozenset(filter(fits, module.inline)),
            missing={name: depth for name, depth in module.missing.items() if fits(name)},
        )
        return ArrayReader(Meanings(part), NUMPY)

    def _parts(self, name: str) -> list[Node]:
        complete = self._meanings.complete
        return postorder([own[name] for own in (complete.labels, complete.signals) if name in own])

    @cached_property
    def _meanings(self) -> Meanings:
        return Meanings(self._module, extras=self._extras)

    @cached_property
    def _meanings_as_sets(self) -> Meanings:
        if self.has_prev:
            raise UsageError(
                "the spec uses `prev`, which one position alone cannot give: use `observe` of a monitor or of the "
                "spec, or `observe_batch`"
            )
        return Meanings(self._module, as_sets=True)
