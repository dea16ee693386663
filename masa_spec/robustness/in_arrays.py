"""Robustness of whole episodes by array operations, which JAX and torch can differentiate, and which can be smooth."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from masa_spec.ir.nodes import TRUE, Node, Op, connected_by, postorder
from masa_spec.robustness.normal_form import is_shift
from masa_spec.runtime.arrays import Array
from masa_spec.runtime.sliding import Items, shifted, sliding


class Lattice:
    """The maximum and minimum, soft if there is a `sharpness`. Then a large number, `top`, stands for infinity."""

    def __init__(self, xp: Any, dtype: Any, sharpness: Any) -> None:
        self.xp, self._sharpness = xp, sharpness
        self.top = xp.inf if sharpness is None else float(xp.finfo(dtype).max) ** 0.5

    def entered(self, values: Array) -> Array:
        return values if self._sharpness is None else self.xp.clip(values, -self.top, self.top)

    def left(self, values: Array) -> Array:
        xp = self.xp
        return xp.where(values >= self.top / 2, xp.inf, xp.where(values <= -self.top / 2, -xp.inf, values))

    def max(self, a: Array, b: Array) -> Array:
        if self._sharpness is None:
            return self.xp.maximum(a, b)
        return self.xp.logaddexp(a * self._sharpness, b * self._sharpness) / self._sharpness

    def min(self, a: Array, b: Array) -> Array:
        return self.xp.minimum(a, b) if self._sharpness is None else -self.max(-a, -b)

    def greatest(self, values: Array) -> Array:
        """Over the last axis."""
        xp, peak = self.xp, self.xp.max(values, axis=-1)
        if self._sharpness is None:
            return peak
        return peak + xp.log(xp.sum(xp.exp((values - peak[..., None]) * self._sharpness), axis=-1)) / self._sharpness


def at_start(lattice: Lattice, formulas: Sequence[Node], margins: Mapping[str, Array], is_read: Array) -> list[Array]:
    """The value of each formula at position 0. All arrays are [episodes, positions], and end with some padding."""
    xp, outer = lattice.xp, postorder(formulas, connected_by)
    top = xp.full_like(next(iter(margins.values())), lattice.top)
    atoms = [node for node in outer if node.op not in (Op.NOT, Op.AND)]
    rows: dict[Node, Array] = {}
    for alike in _in_groups(postorder(node.args[1] if _is_eventually(node) else node for node in atoms)):
        if (node := alike[0]).op is Op.LABEL or node is TRUE:
            rows[node] = top if node is TRUE else lattice.entered(margins[node.value])
        else:
            operands = [xp.stack([rows[own.args[i]] for own in alike]) for i in range(len(node.args))]
            rows |= zip(alike, xp.unstack(_operator(lattice, node, operands, is_read)), strict=True)
    values: dict[Node, Array] = {}
    for node in outer:
        if _is_eventually(node):  # which needs no other position's value
            end = None if node.value.high is None else node.value.high + 1
            values[node] = lattice.greatest(xp.where(is_read, rows[node.args[1]], _fill(lattice, node))[..., :end])
        elif node.op in (Op.NOT, Op.AND):
            values[node] = _operator(lattice, node, [values[arg] for arg in node.args], is_read)
        else:
            values[node] = rows[node][..., 0]
    return [lattice.left(values[formula]) for formula in formulas]


def _in_groups(nodes: Iterable[Node]) -> list[list[Node]]:
    """Each comes after its operands. `forall` makes many alike, which JAX compiles far sooner as one."""
    heights, groups = dict[Node, int](), dict[tuple[Any, ...], list[Node]]()
    for node in nodes:
        heights[node] = height = 1 + max((heights[arg] for arg in node.args), default=0)
        groups.setdefault((height, node.op, node.value, *(arg is TRUE for arg in node.args)), []).append(node)
    return sorted(groups.values(), key=lambda alike: heights[alike[0]])


def _is_eventually(node: Node) -> bool:
    return node.op is Op.UNTIL and node.args[0] is TRUE and not is_shift(node)


def _fill(lattice: Lattice, node: Node) -> float:
    return lattice.top if node.value.weak else -lattice.top


def _operator(lattice: Lattice, node: Node, operands: list[Array], is_read: Array) -> Array:
    xp = lattice.xp
    if node.op is Op.NOT:
        return -operands[0]
    if node.op is Op.AND:
        return reduce(lattice.min, operands)
    if node.op is Op.SINCE:
        return xp.flip(_until(lattice, node, *(xp.flip(row, axis=-1) for row in operands)), axis=-1)
    left, right = xp.where(is_read, operands[0], lattice.top), xp.where(is_read, operands[1], _fill(lattice, node))
    return _until(lattice, node, left, right)


def _until(lattice: Lattice, node: Node, left: Array, right: Array) -> Array:
    xp, (low, high, _) = lattice.xp, node.value
    if low:
        return shifted(xp, right, low, _fill(lattice, node))
    span = right.shape[-1] if high is None else high + 1
    if node.args[0] is TRUE:
        return sliding(xp, lambda near, far: [lattice.max(near[0], far[0])], [right], [-lattice.top], span)[0]

    def combine(near: Items, far: Items) -> Items:
        """Each stretch has the until's value within it, and the least of the left side."""
        return [lattice.max(near[0], lattice.min(near[1], far[0])), lattice.min(near[1], far[1])]

    return sliding(xp, combine, [right, left], [-lattice.top, lattice.top], span)[0]
