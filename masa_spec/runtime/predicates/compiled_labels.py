"""Defined labels over a flat observation, as one machine-code loop: a fifth of numpy's time for 1024 rows."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from masa_spec.ir.nodes import Op, postorder
from masa_spec.ir.properties import Module
from masa_spec.runtime.predicates.scalar_library import SCALARS
from masa_spec.runtime.predicates.scalar_reader import Definitions

_MOST_LINES = 300  # compiling takes about 0.2 s, and then 3 ms a line
_HELPERS = {name: numba.njit(error_model="numpy")(SCALARS[name]) for name in ("sqrt", "min", "max", "divide")}


class CompiledLabels:
    """`fill` is None unless the spec reads only `obs[i]`, and has no signals."""

    def __init__(self, module: Module) -> None:
        self.fill: Callable[[np.ndarray, np.ndarray], bool] | None = None
        definitions = Definitions(module, direct=True)
        code, inputs = definitions.code, definitions.inputs
        indices = [access.obs_index for access in inputs if access.obs_index is not None]
        counts = any(node.op is Op.AT_MOST for node in postorder(module.definitions.values()))
        if not inputs or len(indices) < len(inputs) or module.signals or counts or len(code.lines) > _MOST_LINES:
            return
        self._width = max(index + 1 if index >= 0 else -index for index in indices)
        stores = [f"labels[row, {module.labels.index(name)}] = {value}" for name, value in definitions.labels.items()]
        body = ["obs = batch[row]", *code.lines, *stores, *(f"nan |= {condition}" for condition in code.checks)]
        code.lines = ["nan = False", "for row in range(len(batch)):", *(f"  {line}" for line in body)]
        library = SCALARS | _HELPERS | {"float": np.float64, "number": np.float64}
        self.fill = numba.njit(error_model="numpy")(code.finish("batch, labels", ["return not nan"], library))

    def filled(self, obs: Any, labels: np.ndarray) -> bool:
        """Whether it wrote the defined labels' columns. If not, the general reader does, or says what is wrong."""
        if self.fill is None or type(obs) is not np.ndarray or obs.ndim != 2 or obs.dtype.char not in "fdil":
            return False
        return len(obs) == len(labels) and obs.shape[1] >= self._width and self.fill(obs, labels)
