"""A spec's definitions as instructions for one compiled loop, for readings of known shapes.

The loop is the same for every spec, so numba compiles it once and for all. An instruction takes a few
nanoseconds, where a line of Python takes thirty and a call of numpy a thousand.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Op, postorder
from masa_spec.runtime.predicates import instructions as op
from masa_spec.runtime.predicates.definitions import Definitions, ReaderLayout
from masa_spec.runtime.predicates.fetching import fetch_one
from masa_spec.runtime.predicates.tracing import Tape, TooLong, Traced

Shape = tuple[int, ...]


class RegisterMachine:
    """It takes the inputs that are `in_obs` from one array, and is *given* all else, as numbers in this order: whether
    the row is active, the layout's flags, the other inputs, which have `shapes`, and the previous value of each slot.

    It gives the labels, and as *numbers* the signals and then the slots' new values. If the rows are `consecutive`,
    it needs and gives no slots.
    """

    def __init__(self, layout: ReaderLayout, obs_shape: Shape, shapes: Sequence[Shape], consecutive: bool) -> None:
        self._tape, self._consecutive, self.given = Tape(), consecutive, 0
        module, tape = layout.meanings.module, self._tape
        self.signals = tuple(layout.meanings.quick.signals)
        self.numbers = len(self.signals)
        #: Each slot's shape, and its first place among what is given and among the numbers.
        self.slots: dict[int, tuple[Shape, int, int]] = {}
        active, present = self._take(()), [self._take(()) for _ in layout.flags]
        places, others = np.arange(math.prod(obs_shape)).reshape(obs_shape), iter(shapes)
        values = [
            tape.load(op.LOAD_OBS, np.int64(fetch_one(places, access))) if access.in_obs else self._take(next(others))
            for access in layout.inputs
        ]
        definitions = Definitions(layout, layout.meanings.quick, arrays=True)
        evaluate = definitions.finish_for_arrays(definitions.numbers, tape.library())
        labels, signals, failures, numbers = evaluate(values, present, None, self._recall)
        columns = {name: i for i, name in enumerate(module.labels + module.hidden)}
        for name, value in zip(definitions.labels, labels, strict=True):
            tape.store(op.STORE_LABEL, value, columns[name])
        for i, value in enumerate(signals):
            tape.store(op.STORE_NUMBER, value, i)
        for value in numbers:
            tape.store(op.CHECK_NAN, value, where=active)
        for failed in failures:
            tape.store(op.CHECK_NAN, math.nan, where=active * failed)
        self._program = tape.finish()

    def run(self, obs: np.ndarray, given: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
        """Fills `labels`, and gives the numbers; or None if it meets a NaN or a failed check."""
        rows, numbers = len(labels), np.empty((self.numbers, len(labels)))
        flat = obs.reshape(rows, -1)
        if not (flat.flags.carray and flat.dtype.char in "fd" and flat.dtype.isnative):  # each kind would be compiled
            flat = flat.astype(float, order="C")
        return numbers if op.run(*self._program, flat, given, labels, numbers) else None

    def _take(self, shape: Shape) -> Traced:
        first, self.given = self.given, self.given + math.prod(shape)
        return self._tape.load(op.LOAD_GIVEN, np.arange(first, self.given).reshape(shape))

    def _recall(self, slot: int, value: Any) -> Traced:
        if self._consecutive:
            return self._tape.emit(op.SHIFT, value)
        shape = self._tape.traced(value).items.shape
        self.slots[slot], first = (shape, self.given, self.numbers), self.numbers
        self.numbers += math.prod(shape)
        self._tape.store(op.STORE_NUMBER, value, np.arange(first, self.numbers).reshape(shape))
        return self._take(shape)


def machine_for(
    layout: ReaderLayout, obs_shape: Shape, shapes: Sequence[Shape], consecutive: bool
) -> RegisterMachine | None:
    """None if it would be long or inexact, or if the shapes do not fit: the general reader then says why."""
    quick = layout.meanings.quick
    counts = (
        node.value for node in postorder([*quick.labels.values(), *quick.signals.values()]) if node.op is Op.AT_MOST
    )
    if any(sum(map(abs, weights)) + abs(bound) >> 53 for weights, bound in counts):
        return None
    try:
        return RegisterMachine(layout, obs_shape, shapes, consecutive)
    except (TooLong, LabelError, ValueError):
        return None
