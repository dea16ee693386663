"""What `attach` adds to `info`, for a batch, in Gymnasium's layout: an array and a mask for each key."""

from collections.abc import Iterable

import numpy as np

from masa_spec.runtime.batch import kernels
from masa_spec.runtime.batch.in_place import InPlaceBatch
from masa_spec.runtime.info import COST, COSTS, EPISODE_SPEC, EPISODE_VALUES, LABELS, VIOLATED, Info, mask_of
from masa_spec.runtime.status import SUMMARY_FIELDS

_MASKS = [mask_of(key) for key in (LABELS, COST, COSTS, VIOLATED)]
_SUMMARY_MASKS = [mask_of(field) for field in SUMMARY_FIELDS]
_SATISFIED, _CUM_COST, _VIOLATED_AT = SUMMARY_FIELDS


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
        if self._program.vocabulary.hidden:
            labels = labels[:, : len(self._program.module.labels)].copy()
        infos: Info = dict.fromkeys(_MASKS, everybody)
        infos[LABELS], infos[COST], infos[COSTS], infos[VIOLATED] = labels, cost, each, violated
        if not np.count_nonzero(ended):
            return infos
        summaries, ended = infos.setdefault(EPISODE_SPEC, {}), ended.copy()
        masks, infos[mask_of(EPISODE_SPEC)] = dict.fromkeys(_SUMMARY_MASKS, ended), ended
        for i, (name, mask, _) in enumerate(self._keys):
            summaries[name] = {_SATISFIED: satisfied[i], _CUM_COST: cum_costs[i], _VIOLATED_AT: violated_at[i], **masks}
            summaries[mask] = ended
        for budget in self._program.valued:
            values, infos[mask_of(EPISODE_VALUES)] = infos.setdefault(EPISODE_VALUES, {}), ended
            values[budget.name], values[mask_of(budget.name)] = np.where(ended, self._batch.value(budget), 0.0), ended
        return infos
