"""Works out the defined labels and signals of one position."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from masa_spec.ir.nodes import Op
from masa_spec.ir.predicates import SOURCES, STEPPED, SUPPLIED
from masa_spec.runtime.predicates import fetching
from masa_spec.runtime.predicates.definitions import Definitions, ReaderLayout
from masa_spec.runtime.predicates.outputs import Meanings
from masa_spec.runtime.predicates.scalar_library import SCALARS
from masa_spec.runtime.predicates.totals import check_totals
from masa_spec.util.threads import cached_property

#: What `prev` needs of the position before. It is never changed once made.
Previous = dict[int, Any] | None
Readout = tuple[frozenset[str], dict[str, float] | None, Previous]
_PARAMETERS = (*SOURCES, SUPPLIED)
_CALL_OF_NUMPY, _WORTH_A_MACHINE, _WORTH_LOADING = 15, 200, 5_000_000  # in lines of Python


class ScalarReader:
    """`read(obs, info, action, reward, terminated, truncated, labels, memory)` is quick, and for positions from 1 on.

    It leaves errors and missing readings to `read_carefully`. `labels` holds the declared labels that are true and, if
    it is a mapping, the declared signals. `memory` is what the position before gave.
    """

    def __init__(self, meanings: Meanings) -> None:
        self._meanings, self._layout = meanings, ReaderLayout(meanings)
        self.signals = tuple(meanings.quick.signals)
        self._label_sets = _LabelSets(tuple(meanings.quick.labels))
        self._quick = self._evaluator(Definitions(self._layout, meanings.quick), gives_up=True)
        self._machine: Callable[..., Any] | None = None
        direct = Definitions(self._layout, meanings.complete, direct=True)
        self.read = self._in_python = self._direct(direct)
        work = len(direct.code.lines) + _CALL_OF_NUMPY * direct.code.count_vector_lines()
        if work > _WORTH_A_MACHINE:
            self.read, self._reads_left = self._counting, _WORTH_LOADING // work

    def read_first(
        self, obs: Any, info: Any, terminated: Any = False, truncated: Any = False, labels: Any = None
    ) -> Readout:
        """For position 0."""
        return self.read_carefully(obs, info, None, None, terminated, truncated, labels, defaultdict(bool), False)

    def read_carefully(
        self, obs: Any, info: Any, action: Any, reward: Any, terminated: Any, truncated: Any,
        labels: Any, memory: Previous, stepped: bool = True,
    ) -> Readout:  # fmt: skip
        sources = dict(zip(_PARAMETERS, (obs, info, action, reward, terminated, truncated, labels), strict=True))
        present = {
            flag: stepped or (flag is not STEPPED and fetching.has(sources[flag.value.source], flag.value.steps))
            for flag in self._layout.flags
        }
        check_totals(self._layout.totals, sources, fetching.item_of, axes=0)
        if self._machine is not None and (readout := self._machine((*sources.values(), memory), present)) is not None:
            return readout
        inputs = self._layout.inputs
        values = [fetching.fetch_if_present(sources[access.reading.source], access, present) for access in inputs]
        arguments = values, list(present.values()), labels, memory
        try:
            if (readout := self._quick(*arguments)) is not None:
                return readout
            with np.errstate(all="ignore"):
                failures, readout = self._careful(*arguments)
        except ValueError as error:
            raise fetching.mismatched_arrays(inputs, [np.shape(value) for value in values]) from error
        for check, (failed, value) in zip(self._meanings.careful.checks, failures, strict=True):
            if failed:
                raise fetching.failed_check(check, value)
        return readout

    def _counting(self, *position: Any) -> Readout:
        """Python reads the first positions, until that has taken about as long as loading numba does."""
        self._reads_left -= 1
        if self._reads_left < 0 and self.read == self._counting:
            from masa_spec.runtime.predicates.machine_reader import machine_reader  # which loads numba

            self._machine = machine = machine_reader(self._layout)
            self.read = lambda *position: machine(position) or self._in_python(*position)
        return self._in_python(*position)

    @cached_property
    def _careful(self) -> Callable[..., Any]:
        return self._evaluator(Definitions(self._layout, self._meanings.careful), gives_up=False)

    def _evaluator(self, definitions: Definitions, gives_up: bool) -> Callable[..., Any]:
        """It gives None at any sign of trouble if it `gives_up`, and otherwise also each check's outcome."""
        result = _result(definitions)
        if gives_up:
            ending = f"return None if {_trouble(definitions)} else ({result})"
        else:
            pairs = zip(definitions.failures, definitions.culprits, strict=True)
            ending = f"return [{', '.join(f'({failed}, {value})' for failed, value in pairs)}], ({result})"
        return definitions.code.finish("values, present, labels, memory", [ending], self._library())

    def _direct(self, definitions: Definitions) -> Callable[..., Readout]:
        code, layout, parameters = definitions.code, self._layout, ", ".join((*_PARAMETERS, "memory"))
        flags = [layout.slot(node, False) for node in layout.remembered if node.op is Op.WAS]
        definitions.kept |= dict.fromkeys(flags, "True")
        singles = [
            " and ".join(f"type({code.value(reading, vector=True)}) is float" for reading in readings)
            for *_, readings in layout.totals
        ]
        trouble = " or ".join([_trouble(definitions), *(f"not memory[{slot}]" for slot in flags), *singles])
        result = _result(definitions)
        if count := sum(access.reading.source == "obs" and not access.vector for access in layout.inputs):
            few = f"type(obs) is ndarray and obs.size <= {4 * count}"  # a list is read 40 ns an item quicker
            code.lines.insert(0, f"items = obs.tolist() if {few} else obs" if count > 2 else "items = obs")
        ending = [f"  if not ({trouble}): return {result}", "except Exception: pass", f"return carefully({parameters})"]
        return code.finish(parameters, ending, self._library() | {"carefully": self.read_carefully}, indent="  ")

    def _library(self) -> dict[str, Any]:
        return SCALARS | {
            "label_sets": self._label_sets,
            "ndarray": np.ndarray,
            "vdot": np.vdot,
            "item_of": fetching.item_of,
            "as_numbers": fetching.as_numbers,
            "holds": lambda labels, name: labels is not None and name in labels,
        }


class _LabelSets(dict[int, frozenset[str]]):
    """From bits to label sets. Reusing a set saves making, hashing and comparing it."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def __missing__(self, bits: int) -> frozenset[str]:
        if len(self) > 4096:
            self.clear()
        labels = self[bits] = frozenset(name for i, name in enumerate(self.names) if bits >> i & 1)
        return labels


def _trouble(definitions: Definitions) -> str:
    """A dot product is NaN exactly when an item is, and is quicker than a search."""
    assign = definitions.code.assign
    numbers = [assign(f"vdot({x}, {x})") if vector else x for x, vector in definitions.numbers.items()]
    return " or ".join([*(f"{x} != {x}" for x in numbers), *definitions.failures]) or "False"


def _result(definitions: Definitions) -> str:
    code = definitions.code
    bits = [f"({1 << i:#x} if {variable} else 0)" for i, variable in enumerate(definitions.labels.values())]
    signals = {code.constant(name): variable for name, variable in definitions.signals.items()}
    return f"label_sets[{code.joined(' + ', bits or ['0'])}], {_mapping(signals)}, {_mapping(definitions.kept)}"


def _mapping(items: dict[Any, str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in items.items()) + "}" if items else "None"
