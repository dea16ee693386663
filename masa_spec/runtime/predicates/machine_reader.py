"""Reads one position by a register machine, for specs with many comparisons."""

from collections.abc import Callable
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Op
from masa_spec.ir.predicates import SOURCES, SUPPLIED
from masa_spec.runtime.predicates.definitions import ReaderLayout
from masa_spec.runtime.predicates.fetching import fetch_one
from masa_spec.runtime.predicates.register_machine import machine_for


def machine_reader(layout: ReaderLayout, in_python: Callable[..., Any]) -> Callable[..., Any]:
    """As `ScalarReader.read`. What the machine cannot do, `in_python` does, or says why not."""
    module, flags = layout.meanings.module, [1.0] * (1 + len(layout.flags))
    names, ndarray = module.labels + module.hidden, np.ndarray
    others = [((*SOURCES, SUPPLIED).index(own.reading.source), own) for own in layout.inputs if not own.in_obs]
    has_arrays = any(access.vector for _, access in others)
    machines = lru_cache(16)(lambda obs_shape, shapes: machine_for(layout, obs_shape, shapes, consecutive=False))
    label_sets = lru_cache(4096)(lambda row: frozenset(compress(names, row)))
    truths = {layout.slot(node, False) for node in layout.remembered if node.op is Op.WAS}
    single = ((),) * len(others)

    def by_machine(position: tuple[Any, ...]) -> Any:
        obs, memory = position[0], position[-1]
        values = [fetch_one(position[source], access) for source, access in others]
        if (machine := machines(obs.shape, tuple(map(np.shape, values)) if has_arrays else single)) is None:
            return None
        given = flags + values
        for slot, (shape, _, _) in machine.slots.items():
            given.append(np.broadcast_to(memory[slot], shape) if shape else memory[slot])
        is_flat = len(given) == machine.given and not has_arrays and not any(slot % 2 for slot in machine.slots)
        column = np.array(given, float) if is_flat else np.concatenate(given, axis=None, dtype=float)
        labels = np.zeros((1, len(names)), bool)
        if len(column) != machine.given or (numbers := machine.run(obs, column.reshape(-1, 1), labels)) is None:
            return None
        found, kept = numbers.ravel().tolist(), {}
        for slot, (shape, _, at) in machine.slots.items():
            if shape:
                kept[slot] = numbers[at : at + np.prod(shape)].reshape(shape)
            else:
                kept[slot] = found[at] if slot not in truths else found[at] != 0
        return label_sets(labels.tobytes()), dict(zip(machine.signals, found, strict=False)) or None, kept or None

    def read(*position: Any) -> Any:
        if type(obs := position[0]) is ndarray and obs.dtype.kind in "biuf":
            try:
                if (readout := by_machine(position)) is not None:
                    return readout
            except (LabelError, LookupError, TypeError, ValueError):
                pass
        return in_python(*position)

    return read
