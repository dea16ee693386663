"""Hash-consed formulas and numbers: equal expressions are one object."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from masa_spec.util.cpython_internals import remove_if_dead


class Op(Enum):
    """Each comment gives the node's `args`, then its `value`."""

    TRUE = auto()
    LABEL = auto()  # ; name
    BROKEN = auto()  # ; the name of a recovering rule that is violated at this position
    NOT = auto()
    AND = auto()
    IFF = auto()
    AT_MOST = auto()  # formulas; (whole weights, whole bound) on the weighted count of those that hold
    TEMPORAL = auto()  # operands; (the operator as written, low, high). Lowering rewrites it to the next two
    UNTIL = auto()  # left, right; Interval. `X a` is `true U[1:1] a`
    SINCE = auto()  # the same, into the past
    PROBABILITY = auto()  # path; (comparison, bound, whether the path rather than its negation is a safety formula)
    COMPARE = auto()  # left, right, *the PRESENT nodes it needs; comparison. In floats
    PRESENT = auto()  # ; the Reading of something that position 0 may lack

    WAS = auto()  # a formula over readings that held at the position before
    LINEAR = auto()  # formulas; (weights, constant), as exact fractions
    READ = auto()  # ; Reading
    SIGNAL = auto()  # definition, *the PRESENT nodes it needs; name
    PREVIOUS = auto()  # a number, which it gives for the position before
    VECTOR = auto()  # ; floats
    ARITHMETIC = auto()  # left, right; one of + - * / % **
    CALL = auto()  # operands; `neg` or a function's name. `where`, `any`, `all` and `count` take a formula first
    __hash__ = object.__hash__  # Enum's own is written in Python, and interning hashes every op


CONNECTIVES = frozenset({Op.TRUE, Op.NOT, Op.AND, Op.IFF, Op.AT_MOST})
NUMBER_OPS = frozenset({Op.LINEAR, Op.READ, Op.SIGNAL, Op.PREVIOUS, Op.VECTOR, Op.ARITHMETIC, Op.CALL})
#: With one operand, these take a whole array and give one number.
REDUCTIONS = ("min", "max", "sum", "norm", "any", "all", "count")
_TEMPORAL_OPS = frozenset({Op.TEMPORAL, Op.UNTIL, Op.SINCE})


class Interval(NamedTuple):
    """A `weak` until also holds if the episode terminates while it waits."""

    low: int = 0
    high: int | None = None
    weak: bool = False


UNBOUNDED = Interval()


class Slice(NamedTuple):
    start: int | None
    stop: int | None


class Get(NamedTuple):
    key: str
    default: float


class Axes(NamedTuple):
    """An index for several axes, of which at least one is a slice."""

    items: tuple[int | Slice, ...]


Step = str | int | Slice | Get | Axes


class Reading(NamedTuple):
    """A path into what a step returns, such as `obs.velocity[0]`."""

    source: str
    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        return self.source + "".join(map(_show_step, self.steps))


def _show_step(step: Step) -> str:
    if isinstance(step, Axes):
        return "[" + ", ".join(_show_step(item)[1:-1] for item in step.items) + "]"
    if isinstance(step, Slice):
        return "[" + ":".join("" if end is None else str(end) for end in step) + "]"
    if isinstance(step, Get):
        return f'.get("{step.key}", {step.default:g})'
    if isinstance(step, str):
        return f".{step}" if step.isidentifier() else f'["{step}"]'
    return f"[{step}]"


class Node:
    """Made only by `make`, so identity is equality. `temporal`: whether it looks at any other position."""

    __slots__ = ("__weakref__", "args", "op", "temporal", "value")
    op: Op
    args: tuple["Node", ...]
    value: Any
    temporal: bool

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, because pickle recurses and a long sum is a deep tree.
        return _rebuild, (flattened([self])[0],)

    def __repr__(self) -> str:
        return f"Node({self.op.name}, {len(self.args)} args, {self.value!r})"


_interned: dict[Any, weakref.ref[Node]] = {}


def make(op: Op, args: tuple[Node, ...] = (), value: Any = None) -> Node:
    """Takes no lock, which a paused thread or a fork could leave held: each change to the table is atomic."""
    key = op, args, value
    reference = _interned.get(key)
    if reference is not None and (found := reference()) is not None:
        return found
    node = Node()
    node.op, node.args, node.value = key
    node.temporal = op in _TEMPORAL_OPS or any(arg.temporal for arg in args)
    reference = weakref.ref(node, partial(_forget, key))
    while (found := _interned.setdefault(key, reference)()) is None:
        _forget(key)
    return found


def _forget(key: Any, _: Any = None, remove: Any = remove_if_dead, table: Any = _interned) -> None:
    # Bound as defaults, since nodes also die while the interpreter shuts down.
    remove(table, key)


def flattened(roots: Sequence[Node]) -> tuple[list[tuple[str, list[int], Any]], list[int]]:
    """Plain data: a row for each node, which names its operands' rows; and the row of each root."""
    index = {node: i for i, node in enumerate(postorder(roots))}
    rows = [(node.op.name, [index[arg] for arg in node.args], node.value) for node in index]
    return rows, [index[root] for root in roots]


def _rebuild(rows: list[tuple[str, list[int], Any]]) -> Node:
    nodes: list[Node] = []
    for op, args, value in rows:
        nodes.append(make(Op[op], tuple(nodes[i] for i in args), value))
    return nodes[-1]


def postorder(roots: Iterable[Node], below: Callable[[Node], Sequence[Node]] = lambda node: node.args) -> list[Node]:
    """Every node once, operands first and left to right."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(arg, False) for arg in reversed(below(node))]
    return order


def connected_by(node: Node) -> Sequence[Node]:
    """The operands of a Boolean connective, and none for any other node."""
    return node.args if node.op in CONNECTIVES else ()


def is_reduction(node: Node) -> bool:
    return node.op is Op.CALL and node.value in REDUCTIONS and len(node.args) == 1


def substituted(root: Node, replace: Callable[[Node], Node | None], done: dict[Node, Node] | None = None) -> Node:
    """`root`, with each outermost node replaced for which `replace` gives another. `done` keeps the results."""
    done = {} if done is None else done

    def below(node: Node) -> Sequence[Node]:
        if node not in done and (replacement := replace(node)) is not None:
            done[node] = replacement
        return () if node in done else node.args

    for node in postorder([root], below):
        if node not in done:
            done[node] = make(node.op, tuple([done[arg] for arg in node.args]), node.value)
    return done[root]


def temporal_parts(*roots: Node) -> list[Node]:
    """Operands first, and without looking inside formulas about one position."""
    return postorder(roots, lambda node: node.args if node.temporal else ())


def labels_in(*roots: Node) -> list[str]:
    """The labels that formulas read, in order of appearance."""
    return [node.value for node in postorder(roots) if node.op is Op.LABEL]


def look_ahead(formula: Node) -> float:
    """How many positions past its own a formula can read; infinite if a future operator has no bound."""
    reach: dict[Node, float] = {}
    for node in postorder([formula]):
        reach[node] = max((reach[arg] for arg in node.args), default=0)
        if node.op is Op.UNTIL:
            high = math.inf if node.value[1] is None else node.value[1]
            reach[node] = high + max(reach[node.args[0]] - 1, reach[node.args[1]])
    return reach[formula]


TRUE = make(Op.TRUE)
FALSE = make(Op.NOT, (TRUE,))


def label(name: str) -> Node:
    return make(Op.LABEL, (), name)


def negation(formula: Node) -> Node:
    return formula.args[0] if formula.op is Op.NOT else make(Op.NOT, (formula,))


def conjunction(formulas: Iterable[Node]) -> Node:
    args = tuple(dict.fromkeys(formula for formula in formulas if formula is not TRUE))
    if FALSE in args:
        return FALSE
    return make(Op.AND, args) if len(args) > 1 else args[0] if args else TRUE


def at_most_one(formulas: Sequence[Node]) -> Node:
    return make(Op.AT_MOST, tuple(formulas), ((1,) * len(formulas), 1))


def disjunction(formulas: Iterable[Node]) -> Node:
    return negation(conjunction(map(negation, formulas)))


def until(left: Node, right: Node, low: int = 0, high: int | None = None, weak: bool = False) -> Node:
    return make(Op.UNTIL, (left, right), Interval(low, high, weak))


def always(formula: Node, low: int = 0, high: int | None = None) -> Node:
    return negation(until(TRUE, negation(formula), low, high))


def since(left: Node, right: Node, low: int = 0, high: int | None = None) -> Node:
    return make(Op.SINCE, (left, right), Interval(low, high))


def call(function: str, *operands: Node) -> Node:
    return make(Op.CALL, operands, function)


def constant(value: Fraction | int) -> Node:
    return make(Op.LINEAR, (), ((), Fraction(value)))


def constant_value(node: Node) -> Fraction | None:
    return node.value[1] if node.op is Op.LINEAR and not node.args else None
