"""What `attach` adds to `info`, for a batch, in Gymnasium's layout: an array and a mask for each key."""

from collections.abc import Iterable

import numpy as np

from masa_spec.runtime.batch import kernels
from masa_spec.runtime.batch.in_place import InPlaceBatch
from masa_spec.runtime.info import COST, COSTS, EPISODE_SPEC, EPISODE_VALUES, LABELS, VIOLATED, Info, mask_of
from masa_spec.runtime.status import SUMMARY_FIELDS

_MASKS = [mask_of(key) for key in (LABELS, COST, COSTS, VIOLATED)]
_SUMMARY_MASKS = [mask_of(field) for field in SUMMARY_FIELDS]


class InfoWriter:
    """`counted` are the properties whose costs make up `cost`."""

    def __init__(self, batch: InPlaceBatch, counted: Iterable[str]) -> None:
        self._batch, self._program = batch, batch.args.program
        self._keys = [(name, mask_of(name), batch.row[name]) for name in self._program.names]
        self._rows = np.array([row for *_, row in self._keys])
        self._counted = np.isin(np.arange(len(batch.cum_costs)), [batch.row[name] for name in counted])
        self._everybody = np.ones(batch.size, bool)

    def __call__(self, labels: np.ndarray, costs: np.ndarray, ended: np.ndarray) -> Info:
        batch, everybody = self._batch, self._everybody.copy()
        size, shape = batch.size, (len(self._keys), batch.size)
        cost, violated = np.zeros(size), np.zeros(size, bool)
        satisfied, cum_costs, violated_at = np.zeros(shape, bool), np.zeros(shape), np.zeros(shape, np.int64)
        kernels.summarise(
            self._rows, self._counted, costs, batch.violated_at, batch.cum_costs, ended,
            cost, violated, satisfied, cum_costs, violated_at,
        )  # fmt: skip
        each: Info = {}
        for name, mask, row in self._keys:
            each[name], each[mask] = costs[row], everybody
        infos: Info = {LABELS: labels, COST: cost, COSTS: each, VIOLATED: violated}
        for mask in _MASKS:
            infos[mask] = everybody
        if np.count_nonzero(ended):
            self._add_summaries(infos, ended.copy(), (satisfied, cum_costs, violated_at))
        return infos

    def _add_summaries(self, infos: Info, ended: np.ndarray, columns: tuple[np.ndarray, ...]) -> None:
        summaries: Info = {}
        masks = dict.fromkeys(_SUMMARY_MASKS, ended)
        for i, (name, mask, _) in enumerate(self._keys):
            summaries[name], summaries[mask] = masks.copy(), ended
            for field, column in zip(SUMMARY_FIELDS, columns, strict=True):
                summaries[name][field] = column[i]
        infos[EPISODE_SPEC], infos[mask_of(EPISODE_SPEC)] = summaries, ended
        for budget in self._program.valued:
            values, infos[mask_of(EPISODE_VALUES)] = infos.setdefault(EPISODE_VALUES, {}), ended
            values[budget.name], values[mask_of(budget.name)] = np.where(ended, self._batch.value(budget), 0.0), ended
