"""Picking and joining rows of the infos that Gymnasium batches."""

from contextlib import suppress
from typing import Any

import numpy as np

from masa_spec.runtime.batch.batch_labelling import is_mask
from masa_spec.runtime.info import Info


def only(infos: Info, rows: np.ndarray) -> Info:
    """As if only the marked environments had reported."""
    kept: Info = {}
    for key, value in infos.items():
        if not is_mask(infos, key) and (mask := rows & infos.get(f"_{key}", True)).any():
            if isinstance(value, dict):
                kept[key] = only(value, mask)
            else:
                kept[key] = np.full_like(value, None) if value.dtype == object else np.zeros_like(value)
                kept[key][mask] = value[mask]
            kept[f"_{key}"] = mask
    return kept


def joined(one: Info, other: Info) -> Info:
    """The infos of two sets of environments that have none in common."""
    both = one | other
    for key in one.keys() & other.keys():
        if isinstance(one[key], dict):
            both[key] = joined(one[key], other[key])
        elif is_mask(one, key):
            both[key] = one[key] | other[key]
        else:
            mask = other[f"_{key}"]
            both[key] = np.where(mask.reshape(-1, *[1] * (other[key].ndim - 1)), other[key], one[key])
    return both


def widen(batched: Info, info: Info) -> None:
    """Makes room in `batched` for a member's `info`. Gymnasium takes each key's dtype from the first member.

    So a speed of 0 there would turn 0.7 elsewhere into 0, and the labels `["ok"]` would cut `"bomb"` to `"bo"`.
    """
    for key, value in info.items():
        array = batched.get(key)
        if type(array) is not np.ndarray or array.dtype == object:
            continue
        if not (type(value) is float and array.dtype == float and array.ndim == 1):
            batched[key] = _able_to_hold(value, array, batched[f"_{key}"])


def _able_to_hold(value: Any, array: np.ndarray, reported: np.ndarray) -> np.ndarray:
    with suppress(ValueError):  # a ragged list
        value = np.asarray(value)
    if type(value) is np.ndarray and (value.shape == array.shape[1:] or (value.ndim == 0 and array[0].size == 1)):
        kind = value.dtype
        if kind == array.dtype or (kind.kind in "biuf" and array.dtype.kind in "biuf"):
            return array.astype(np.promote_types(array.dtype, kind), copy=False)
    boxed = np.full(len(array), None, object)
    for row in np.flatnonzero(reported).tolist():
        boxed[row] = array[row]
    return boxed
