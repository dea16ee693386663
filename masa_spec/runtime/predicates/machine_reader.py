"""Reads one position by a register machine, for specs with many comparisons."""

from collections.abc import Callable
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError
from masa_spec.ir.nodes import Node, Op
from masa_spec.ir.predicates import SOURCES, SUPPLIED
from masa_spec.runtime.predicates.definitions import ReaderLayout
from masa_spec.runtime.predicates.fetching import fetch_if_present, fetch_one
from masa_spec.runtime.predicates.register_machine import machine_for


def machine_reader(layout: ReaderLayout) -> Callable[..., Any]:
    """A function of the arguments of `ScalarReader.read`, as a tuple, and of the flags that are `present` if some may
    not be. It gives None for what the machine cannot do: Python then does it, or says why not.
    """
    module, every_flag = layout.meanings.module, [1.0] * (1 + len(layout.flags))
    names, ndarray = module.labels + module.hidden, np.ndarray
    others = [((*SOURCES, SUPPLIED).index(own.reading.source), own) for own in layout.inputs if not own.in_obs]
    has_arrays = any(access.vector for _, access in others)
    machines = lru_cache(16)(lambda obs_shape, shapes: machine_for(layout, obs_shape, shapes, consecutive=False))
    label_sets = lru_cache(4096)(lambda row: frozenset(compress(names, row)))
    truths = {layout.slot(node, False) for node in layout.remembered if node.op is Op.WAS}
    single = ((),) * len(others)

    def by_machine(position: tuple[Any, ...], present: dict[Node, bool] | None) -> Any:
        obs, memory = position[0], position[-1]
        if present is None:
            flags, values = every_flag, [fetch_one(position[source], access) for source, access in others]
        else:
            flags = [1.0, *present.values()]
            values = [fetch_if_present(position[source], access, present) for source, access in others]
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

    def read(position: tuple[Any, ...], present: dict[Node, bool] | None = None) -> Any:
        if type(obs := position[0]) is not ndarray or obs.dtype.kind not in "biuf":
            return None
        try:
            return by_machine(position, present)
        except (LabelError, LookupError, TypeError, ValueError):
            return None

    return read
