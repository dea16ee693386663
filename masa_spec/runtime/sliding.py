"""Sliding windows under any associative operation, in any array library, in time that does not grow with the window."""

from collections.abc import Callable, Sequence
from typing import Any

from masa_spec.runtime.arrays import Array

Items = Sequence[Array]  # the parts of each item, whose last axis is the position


def shifted(xp: Any, row: Array, ahead: int, fill: Any) -> Array:
    """What `row` holds so many positions later, and `fill` past its end."""
    return xp.concat([row[..., ahead:], xp.full_like(row[..., :ahead], fill)], axis=-1)


def sliding(
    xp: Any, combine: Callable[[Items, Items], Items], items: Items, neutral: Sequence[Any], span: int
) -> Items:
    """Combines, at each position, the `span` items from there on. It pairs them up and recurses on half as many."""

    def ahead(parts: Items, positions: int) -> Items:
        return [shifted(xp, part, positions, fill) for part, fill in zip(parts, neutral, strict=True)]

    length = items[0].shape[-1]
    if (span := min(span, length)) <= 2:
        return items if span == 1 else combine(items, ahead(items, 1))
    even, odd = [part[..., ::2] for part in items], [part[..., ::2] for part in ahead(items, 1)]
    pairs, half = combine(even, odd), (span - 1) // 2
    inner = sliding(xp, combine, pairs, neutral, half)
    from_even = combine(inner, ahead(even if span % 2 else pairs, half))
    from_odd = combine(odd, ahead(inner, 1))
    if not span % 2:
        from_odd = combine(from_odd, ahead(even, half + 1))
    woven = (xp.stack(both, axis=-1) for both in zip(from_even, from_odd, strict=True))
    return [xp.reshape(part, (*part.shape[:-2], -1))[..., :length] for part in woven]
