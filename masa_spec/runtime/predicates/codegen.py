"""Compiles expressions to straight-line Python, once, for single numbers and for arrays alike.

No text that the user wrote enters the code: names and keys are passed as values.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from masa_spec.ir.nodes import NUMBER_OPS, Node, Op, postorder
from masa_spec.ir.ranges import Range
from masa_spec.util.recursion import Recursion, trampoline

_TERMS_A_LINE = 50  # Python's own compiler recurses over a long expression
_REDUCTIONS = ("min", "max", "sum", "norm")


class Check(NamedTuple):
    """Where `condition` holds, `number` is NaN or, if there is an `allowed` range, outside it."""

    condition: str
    variable: str
    number: Node
    owner: str
    allowed: Range | None = None


class Code:
    """The body of one function, a variable for each node.

    `leaf(node, vector)` gives the text for the nodes that the caller supplies, and None for the rest. A node is
    *vector* inside `sum(...)` and its like, where it stands for a whole array. The code calls what `finish` is given:
    `abs`, `sqrt`, `min`, `max` and `divide`, each also with `vector_` before it, and `reduce`, `broadcast_last`,
    `count`, `number` and `gate`.
    """

    def __init__(self, leaf: Callable[[Node, bool], str | None]) -> None:
        self.leaf = leaf
        self.lines: list[str] = []
        self.checks: dict[str, Check] = {}
        self.owner = ""
        self._constants: dict[str, Any] = {}
        self._variables: dict[tuple[Node, bool], str] = {}

    def constant(self, value: Any) -> str:
        if type(value) in (int, float) and 0 <= value < 1e18:
            return repr(value)
        name = f"k{len(self._constants)}"
        self._constants[name] = value
        return name

    def assign(self, text: str) -> str:
        if text.isidentifier() or text.replace(".", "").isdigit():
            return text
        self.lines.append(f"v{len(self.lines)} = {text}")
        return f"v{len(self.lines) - 1}"

    def joined(self, operator: str, terms: Sequence[str]) -> str:
        while len(terms) > _TERMS_A_LINE:
            starts = range(0, len(terms), _TERMS_A_LINE)
            terms = [self.assign(operator.join(terms[i : i + _TERMS_A_LINE])) for i in starts]
        return self.assign(operator.join(terms))

    def value(self, root: Node, vector: bool = False) -> str:
        """The variable that holds `root`."""
        return trampoline(self._value(root, vector))

    def _value(self, root: Node, vector: bool) -> Recursion[str]:
        def below(node: Node) -> Sequence[Node]:
            if (node, vector) not in self._variables and (text := self.leaf(node, vector)) is not None:
                self._variables[node, vector] = self.assign(text)
            if (node, vector) in self._variables or _reduces(node) or (vector and not _is_elementwise(node)):
                return ()
            return node.args

        for node in postorder([root], below):
            if (node, vector) not in self._variables:
                self._variables[node, vector] = self.assign((yield from self._text(node, vector)))
        return self._variables[root, vector]

    def whole(self, formulas: Sequence[Node], weights: Sequence[int]) -> str:
        """A weighted count of formulas, in integers."""
        counts = [f"count({self.value(formula)})" for formula in formulas]
        terms = [count if w == 1 else f"{self.constant(w)} * {count}" for count, w in zip(counts, weights, strict=True)]
        return self.joined(" + ", terms or ["0"])

    def finish(self, parameters: str, ending: Sequence[str], library: Mapping[str, Any], indent: str = "") -> Callable:
        """With an `indent`, the lines form a `try` block, which `ending` must close."""
        body = ["try:", *(indent + line for line in self.lines), *ending] if indent else [*self.lines, *ending]
        namespace = {**library, **self._constants}
        exec("\n    ".join([f"def function({parameters}):", *body]), namespace)
        return namespace["function"]

    def _text(self, node: Node, vector: bool) -> Recursion[str]:
        if vector and not _is_elementwise(node):
            single = yield self._value(node, False)
            return single if node.op is Op.LINEAR and not node.args else f"broadcast_last({single})"
        if _reduces(node):
            array = yield self._value(node.args[0], True)
            return f"reduce({node.value!r}, {array})"
        args = [self._variables[arg, vector] for arg in node.args]
        return (
            self._number(node, args, "vector_" if vector else "")
            if node.op in NUMBER_OPS
            else self._formula(node, args)
        )

    def _formula(self, node: Node, args: list[str]) -> str:
        match node.op:
            case Op.NOT:
                return f"{args[0]} ^ True"
            case Op.AND:
                return self.joined(" & ", args)
            case Op.IFF:
                return f"{args[0]} == {args[1]}"
            case Op.AT_MOST:
                return f"{self.whole(node.args, node.value[0])} <= {self.constant(node.value[1])}"
            case Op.COMPARE:
                present = [flag for flag in args[2:] if flag != "True"]
                for side, variable in zip(node.args[:2], args, strict=False):
                    if side.op not in (Op.LINEAR, Op.SIGNAL):
                        self.check_nan(side, variable, present)
                return " & ".join([f"({args[0]} {node.value} {args[1]})", *present])
        assert node.op is Op.TRUE, node
        return "True"

    def _number(self, node: Node, args: list[str], prefix: str) -> str:
        if node.op is Op.LINEAR:
            weights, constant = node.value
            terms = [f"{self._float(w)} * number({arg})" for arg, w in zip(args, weights, strict=True)]
            return self.joined(" + ", [*terms, self._float(constant)] if constant or not terms else terms)
        if node.op is Op.SIGNAL:
            present = [flag for flag in args[1:] if flag != "True"]
            self.check_nan(node.args[0], args[0], present)
            return f"gate({' & '.join(present)}, {args[0]})" if present else args[0]
        if node.op is Op.ARITHMETIC:
            return f"{prefix}divide({args[0]}, {args[1]})" if node.value == "/" else f" {node.value} ".join(args)
        if node.value == "neg":
            return f"-{args[0]}"
        if node.value == "sum":
            return self.joined(" + ", args)
        if node.value == "norm":
            return f"{prefix}sqrt({self.joined(' + ', [f'{arg} * {arg}' for arg in args])})"
        result = args[0]
        for arg in args[1:]:
            result = self.assign(f"{prefix}{node.value}({result}, {arg})")
        return result if args[1:] else f"{prefix}{node.value}({result})"

    def _float(self, number: Fraction) -> str:
        return self.constant(float(number))

    def check_nan(self, number: Node, variable: str, present: Sequence[str] = ()) -> None:
        """Every operation passes a NaN on, so it is enough to look where a number is finally used."""
        condition = " & ".join([f"({variable} != {variable})", *present])
        self.checks.setdefault(condition, Check(condition, variable, number, self.owner))

    def check_range(self, signal: Node, allowed: Range) -> None:
        variable, least, most = self.value(signal), self.constant(allowed.least), self.constant(allowed.most)
        present = [self.value(flag) for flag in signal.args[1:]]
        condition = " & ".join([f"(({variable} < {least}) | ({variable} > {most}))", *present])
        self.checks.setdefault(condition, Check(condition, variable, signal, self.owner, allowed))


def _reduces(node: Node) -> bool:
    return node.op is Op.CALL and node.value in _REDUCTIONS and len(node.args) == 1


def _is_elementwise(node: Node) -> bool:
    return node.op in (Op.READ, Op.ARITHMETIC, Op.CALL) and not _reduces(node)
