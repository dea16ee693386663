"""Defined labels over an array observation, as one machine-code loop: a fifth of numpy's time for 1024 rows."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from masa_spec.ir.nodes import Op, is_reduction, postorder
from masa_spec.runtime.predicates.definitions import Definitions, ReaderLayout
from masa_spec.runtime.predicates.fetching import is_within
from masa_spec.runtime.predicates.outputs import Meanings
from masa_spec.runtime.predicates.scalar_library import SCALARS, STANDARD

_MOST_LINES = 300  # compiling takes about 0.2 s, and then 3 ms a line
_HELPERS = {name: getattr(np, theirs) for name, theirs in STANDARD.items()} | {
    **{name: numba.njit(error_model="numpy")(SCALARS[name]) for name in ("min", "max", "divide", "isnan", "where")},
    **{"atan2": np.arctan2, "power": np.power, "round": np.rint, "float": np.float64, "number": np.float64},
}


class CompiledLabels:
    """`fill` is None unless the spec reads only single numbers of `obs`, at one position, and has no signals."""

    def __init__(self, meanings: Meanings) -> None:
        self.fill: Callable[[np.ndarray, np.ndarray], bool] | None = None
        module, layout = meanings.module, ReaderLayout(meanings)
        definitions = Definitions(layout, meanings.complete, direct=True)
        code, self._indices = definitions.code, [access.obs_index for access in layout.inputs]
        counts = any(node.op is Op.AT_MOST or is_reduction(node) for node in postorder(module.definitions.values()))
        if not self._indices or None in self._indices or module.signals or module.missing or counts:
            return
        if len(code.lines) > _MOST_LINES:
            return
        self._fits: dict[tuple[int, ...], bool] = {}
        stores = [f"labels[row, {module.labels.index(name)}] = {value}" for name, value in definitions.labels.items()]
        body = ["items = batch[row]", *code.lines, *stores, *(f"nan |= {x} != {x}" for x in definitions.numbers)]
        code.lines = ["nan = False", "for row in range(len(batch)):", *(f"  {line}" for line in body)]
        self.fill = numba.njit(error_model="numpy")(code.finish("batch, labels", ["return not nan"], _HELPERS))

    def filled(self, obs: Any, labels: np.ndarray) -> bool:
        """Whether it wrote the defined labels' columns. If not, the general reader does, or says what is wrong."""
        if self.fill is None or type(obs) is not np.ndarray or obs.ndim < 2 or obs.dtype.char not in "fdil":
            return False
        if (shape := obs.shape[1:]) not in self._fits:
            self._fits[shape] = all(is_within(index, shape) for index in self._indices)
        return len(obs) == len(labels) and self._fits[shape] and self.fill(obs, labels)
