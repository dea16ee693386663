"""Works out the defined labels and signals of one position."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Get, Node, Op, Reading, Slice, postorder
from masa_spec.ir.predicates import SOURCES, STEPPED, presence
from masa_spec.ir.properties import Module
from masa_spec.ir.ranges import Range
from masa_spec.runtime.predicates.codegen import Check, Code
from masa_spec.runtime.predicates.scalar_library import SCALARS, unmasked
from masa_spec.util.text import did_you_mean, shorten

Readout = tuple[frozenset[str], dict[str, float] | None]

_ABSENT = 0.0  # any number would do: what needs it is switched off


class Input(NamedTuple):
    """Something that a definition reads. `presence` is None if it must be there at position 0 too."""

    reading: Reading
    vector: bool
    owner: str
    presence: Node | None

    @property
    def obs_index(self) -> int | None:
        """The i of a single number `obs[i]`."""
        source, steps = self.reading
        plain = source == "obs" and len(steps) == 1 and not self.vector
        return steps[0] if plain and isinstance(steps[0], int) else None


class Definitions:
    """Code for a spec's defined labels and signals, from the `values` of `inputs` and whether `flags` are `present`.

    With `direct`, the code instead reads `obs`, `info` and the rest itself, and takes all to be present. If
    `listed`, it takes single numbers of `obs` from `items`.
    """

    def __init__(self, module: Module, direct: bool = False, listed: bool = False) -> None:
        self.inputs: list[Input] = []
        self.labels: dict[str, str] = {}
        self.signals: dict[str, str] = {}
        self.code = code = Code(self._leaf)
        self._direct, self._listed = direct, listed
        self.flags: dict[Node, int] = {}
        for name in sorted([*module.definitions, *module.signals], key=module.spans.__getitem__):
            if name in module.signals:
                code.owner = f"signal `{name}`"
                self.signals[name] = code.value(module.signals[name])
                if name in module.ranges:
                    code.check_range(module.signals[name], module.ranges[name])
            else:
                code.owner = f"label `{name}`"
                self.labels[name] = code.value(module.definitions[name])

    def _leaf(self, node: Node, vector: bool) -> str | None:
        if node.op is Op.LABEL:
            return self.labels[node.value]
        if node.op is Op.PRESENT:
            return "True" if self._direct else f"present[{self.flags.setdefault(node, len(self.flags))}]"
        if node.op is not Op.READ:
            return None
        reading = node.value
        self.inputs.append(Input(reading, vector, self.code.owner, presence(reading)))
        if not self._direct:
            return f"values[{len(self.inputs) - 1}]"
        text = "items" if self._listed and reading.source == "obs" and not vector else reading.source
        for i, step in enumerate(reading.steps):
            text = self.code.assign(text) if i else text
            if isinstance(step, Get):
                text += f".get({self.code.constant(step.key)}, {self.code.constant(step.default)})"
            elif isinstance(step, Slice):
                text = f"sliced({text}, {self.code.constant(step)})"
            else:
                text += f"[{self.code.constant(step)}]"
        return f"flat({text})" if vector else f"float({text})"


class ScalarReader:
    """`read(obs, info, action, reward, terminated, truncated)` is quick, and leaves errors to `read_carefully`."""

    def __init__(self, module: Module) -> None:
        self._label_sets = _LabelSets(tuple(module.definitions))
        self.read = self._quick(Definitions(module, direct=True, listed=True))
        careful = Definitions(module)
        self._inputs, self._flags, self._checks = careful.inputs, careful.flags, list(careful.code.checks.values())
        failures = "".join(f"({check.condition}, {check.variable}), " for check in self._checks)
        ending = [f"return ({failures}), {_result(careful)}"]
        self._evaluate = careful.code.finish("values, present", ending, self._library())

    def read_first(self, obs: Any, info: Any, terminated: Any = False, truncated: Any = False) -> Readout:
        """The labels and signals of position 0."""
        return self.read_carefully(obs, info, None, None, terminated, truncated, stepped=False)

    def read_carefully(self, *position: Any, stepped: bool = True) -> Readout:
        """`position` has a value for each of `SOURCES`."""
        sources = dict(zip(SOURCES, position, strict=True))
        present = {f: stepped or (f is not STEPPED and has(sources["info"], f.value.steps)) for f in self._flags}
        values = [
            _fetch(sources[access.reading.source], access)
            if access.presence is None or present[access.presence]
            else _ABSENT
            for access in self._inputs
        ]
        try:
            failures, labels, signals = self._evaluate(values, list(present.values()))
        except ValueError as error:
            raise mismatched_arrays(self._inputs, [np.size(value) for value in values]) from error
        for check, (failed, value) in zip(self._checks, failures, strict=True):
            if failed:
                raise failed_check(check, value)
        return labels, signals

    def _quick(self, definitions: Definitions) -> Callable[..., Readout]:
        code, parameters = definitions.code, ", ".join(SOURCES)
        failed, result = " or ".join(code.checks) or "False", _result(definitions)
        if count := sum(access.reading.source == "obs" and not access.vector for access in definitions.inputs):
            few = f"type(obs) is ndarray and obs.size <= {4 * count}"  # a list is read 40 ns an item quicker
            code.lines.insert(0, f"items = obs.tolist() if {few} else obs" if count > 2 else "items = obs")
        ending = [f"  if not ({failed}): return {result}", "except Exception: pass", f"return carefully({parameters})"]
        return code.finish(parameters, ending, self._library() | {"carefully": self.read_carefully}, indent="  ")

    def _library(self) -> dict[str, Any]:
        return SCALARS | {"label_sets": self._label_sets, "ndarray": np.ndarray, "sliced": _sliced, "flat": _flat}


class _LabelSets(dict[int, frozenset[str]]):
    """From bits to label sets. Reusing a set saves making, hashing and comparing it."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def __missing__(self, bits: int) -> frozenset[str]:
        if len(self) > 4096:
            self.clear()
        labels = self[bits] = frozenset(name for i, name in enumerate(self.names) if bits >> i & 1)
        return labels


def _result(definitions: Definitions) -> str:
    code = definitions.code
    bits = [f"({1 << i:#x} if {variable} else 0)" for i, variable in enumerate(definitions.labels.values())]
    signals = ", ".join(f"{code.constant(name)}: {variable}" for name, variable in definitions.signals.items())
    return f"label_sets[{code.joined(' + ', bits or ['0'])}], " + (f"{{{signals}}}" if signals else "None")


def has(info: Any, keys: Sequence[Any], masked: bool = False) -> Any:
    """Whether `info` has a nested field. If it is `masked`, as Gymnasium's batches are, that may be an array."""
    there = True
    for key in keys:
        if info is None or (isinstance(info, Mapping) and key not in info):
            return False
        if not isinstance(info, Mapping):
            break  # there, but of the wrong kind: fetching it says so
        there, info = there & info.get(f"_{key}", True) if masked else True, info[key]
    return there


def follow(value: Any, access: Input, item: Callable[[Any, int | Slice], Any]) -> Any:
    """Walks an input's path; `item` takes an index or a slice."""
    source, steps = access.reading
    if value is None and source == "info":
        value = {}
    for at, step in enumerate(steps):
        try:
            if isinstance(step, str | Get) and not isinstance(value, Mapping):
                raise LookupError(f"is {_described(value)}, which is no mapping")
            if isinstance(step, str) and step not in value:
                raise LookupError(f"has no field `{step}`; {did_you_mean(step, map(str, value))}")
            if isinstance(step, Get):
                value = value.get(*step)
            else:
                value = value[step] if isinstance(step, str) else item(value, step)
        except (LookupError, TypeError, ValueError) as error:
            plain = type(error) is LookupError
            problem = error.args[0] if plain else f"is {_described(value)}, which has no such item"
            raise unreadable(access, f"`{Reading(source, steps[:at])}` {problem}") from None
    return value


def unreadable(access: Input, problem: str) -> LabelError:
    return LabelError(f"{access.owner} reads `{access.reading}`, but {problem}")


def too_many(access: Input, count: int) -> LabelError:
    return unreadable(access, f"it holds {count} numbers: index it, or use `min`, `max`, `sum` or `norm`")


def failed_check(check: Check, value: float, where: str = "") -> LabelError:
    if check.allowed is not None:
        return out_of_range(check.number.value, value, check.allowed, where)
    inputs = ", ".join(f"`{node.value}`" for node in postorder([check.number]) if node.op is Op.READ)
    place = inputs if check.number.op is Op.READ else f"its arithmetic on {inputs}"
    return LabelError(f"{check.owner} meets a NaN{where}, in {place}")


def is_outside(module: Module, signal: str, value: Any, first: Any) -> Any:
    """Whether a supplied value is out of range. Where `first`, a signal that position 0 may lack can also be 0."""
    least, most = module.ranges[signal]
    outside = (value < least) | (value > most)
    return outside & ((value != 0) | (first ^ True)) if module.signals[signal].args[1:] else outside


def out_of_range(signal: str, value: float, allowed: Range, where: str = "") -> LabelError:
    return LabelError(f"signal `{signal}` is {float(value)!r}{where}, outside its range {allowed}")


def mismatched_arrays(inputs: Sequence[Input], sizes: Sequence[int]) -> LabelError:
    shown = ", ".join(
        f"`{access.reading}` has {size}" for access, size in zip(inputs, sizes, strict=True) if access.vector
    )
    return LabelError(f"arrays of different lengths are combined: {shown}")


def _fetch(source: Any, access: Input) -> Any:
    value = follow(source, access, lambda value, step: _sliced(value, step) if isinstance(step, Slice) else value[step])
    if type(value) is float and not access.vector:
        return value
    try:
        numbers = _flat(value)
    except (TypeError, ValueError, OverflowError):
        raise unreadable(access, f"it is {_described(value)}, not a number") from None
    if not access.vector and numbers.size > 1:
        raise too_many(access, numbers.size)
    return numbers if access.vector else float(numbers[0])


def check_slice(ends: Slice, length: int) -> slice:
    """Python would quietly cut a slice short, and a sum over nothing is a safe-looking 0."""
    if any(end is not None and abs(end) > length for end in ends) or not range(length)[slice(*ends)]:
        raise LookupError(f"has {length} items, so that slice is out of range or empty")
    return slice(*ends)


def _sliced(value: Any, ends: Slice) -> Any:
    return value[check_slice(ends, len(value))]


def _flat(value: Any) -> np.ndarray:
    if value is None:  # numpy would make it a NaN
        raise TypeError
    numbers = np.asarray(unmasked(value), dtype=np.float64).ravel()
    if not numbers.size:
        raise ValueError
    return numbers


def _described(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"a mapping with the keys {shorten(', '.join(map(repr, value)))}"
    return f"an array of shape {tuple(value.shape)}" if getattr(value, "ndim", 0) else shorten(repr(value), 60)
