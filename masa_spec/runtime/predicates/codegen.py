"""Compiles expressions to straight-line Python, once, for single numbers and for arrays alike.

No text that the user wrote enters the code: names and keys are passed as values.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

from masa_spec.ir.nodes import CONNECTIVES, NUMBER_OPS, Node, Op, is_reduction, postorder
from masa_spec.util.recursion import Recursion, trampoline

_TERMS_A_LINE = 50  # Python's own compiler recurses over a long expression
_OPERATORS = {"/": "divide", "%": "remainder", "**": "power"}  # whose Python forms can raise


class Code:
    """The body of one function, a variable for each node.

    `leaf(node, vector)` gives the text for the nodes that the caller supplies, and None for the rest. A node is
    *vector* inside `sum(...)` and its like, where it stands for a whole array. The code calls what `finish` is given,
    as `scalar_library.py` lists it. `recall(node, vector, variable)` gives the text for a variable's previous value.

    Every operation passes a NaN on, so it is enough to look for one in the `compared` variables and in the results.
    """

    def __init__(
        self,
        leaf: Callable[[Node, bool], str | None],
        recall: Callable[[Node, bool, str], str] | None = None,
        for_gradients: bool = False,
    ) -> None:
        self.leaf, self.recall = leaf, recall
        self._product = "multiply({}, {})" if for_gradients else "{} * {}"  # a call can keep a NaN out of a gradient
        self.lines: list[str] = []
        self.compared: dict[str, bool] = {}  # and whether each is vector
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
            if (node, vector) in self._variables or is_reduction(node) or (vector and not _is_elementwise(node)):
                return ()
            return node.args

        for node in postorder([root], below):
            if (node, vector) not in self._variables:
                self._variables[node, vector] = self.assign((yield from self._text(node, vector)))
        return self._variables[root, vector]

    def whole(self, formulas: Sequence[Node], weights: Sequence[int], vector: bool = False) -> str:
        """A weighted count of formulas, in integers."""
        counts = [f"{_prefix(vector)}count({self.value(formula, vector)})" for formula in formulas]
        terms = [count if w == 1 else f"{self.constant(w)} * {count}" for count, w in zip(counts, weights, strict=True)]
        return self.joined(" + ", terms or ["0"])

    def count_vector_lines(self) -> int:
        return sum(vector for _, vector in self._variables)

    def finish(self, parameters: str, ending: Sequence[str], library: Mapping[str, Any], indent: str = "") -> Callable:
        """With an `indent`, the lines form a `try` block, which `ending` must close."""
        body = ["try:", *(indent + line for line in self.lines), *ending] if indent else [*self.lines, *ending]
        namespace = {**library, **self._constants}
        exec("\n    ".join([f"def function({parameters}):", *body]), namespace)
        return namespace["function"]

    def _text(self, node: Node, vector: bool) -> Recursion[str]:
        if vector and not _is_elementwise(node):
            single = yield self._value(node, False)
            return single if single == "True" or (node.op is Op.LINEAR and not node.args) else f"broadcast({single})"
        if is_reduction(node):
            array = yield self._value(node.args[0], True)
            return f"reduce({node.value!r}, {array})"
        args = [self._variables[arg, vector] for arg in node.args]
        if node.op in (Op.PREVIOUS, Op.WAS) and self.recall is not None:
            return self.recall(node, vector, args[0])
        return self._number(node, args, vector) if node.op in NUMBER_OPS else self._formula(node, args, vector)

    def _formula(self, node: Node, args: list[str], vector: bool) -> str:
        match node.op:
            case Op.NOT:
                return f"{args[0]} ^ True"
            case Op.AND:
                return self.joined(" & ", args)
            case Op.IFF:
                return f"{args[0]} == {args[1]}"
            case Op.AT_MOST:
                return f"{self.whole(node.args, node.value[0], vector)} <= {self.constant(node.value[1])}"
            case Op.COMPARE:
                for side, variable in zip(node.args[:2], args, strict=False):
                    if side.op is not Op.LINEAR:
                        self.compared.setdefault(variable, vector)
                present = [flag for flag in args[2:] if flag != "True"]
                return " & ".join([f"({args[0]} {node.value} {args[1]})", *present])
        assert node.op is Op.TRUE, node
        return "True"

    def _number(self, node: Node, args: list[str], vector: bool) -> str:
        prefix = _prefix(vector)
        if node.op is Op.LINEAR:
            weights, constant = node.value
            terms = [f"{self._float(w)} * {prefix}number({arg})" for arg, w in zip(args, weights, strict=True)]
            return self.joined(" + ", [*terms, self._float(constant)] if constant or not terms else terms)
        if node.op is Op.SIGNAL:
            present = [flag for flag in args[1:] if flag != "True"]
            return f"where({' & '.join(present)}, {args[0]}, 0.0)" if present else args[0]
        if node.op is Op.VECTOR:
            return f"vector({self.constant(node.value)})"
        if node.op is Op.ARITHMETIC and node.value == "*":
            return self._product.format(*args)
        if node.op is Op.ARITHMETIC and node.value not in _OPERATORS:
            return f" {node.value} ".join(args)
        if node.value == "neg":
            return f"-{args[0]}"
        if node.value == "sum":
            return self.joined(" + ", args)
        if node.value == "norm":
            return f"{prefix}sqrt({self.joined(' + ', [self._product.format(arg, arg) for arg in args])})"
        if node.value in ("min", "max"):
            return reduce(lambda best, arg: self.assign(f"{prefix}{node.value}({best}, {arg})"), args)
        return f"{prefix}{_OPERATORS.get(node.value, node.value)}({', '.join(args)})"

    def _float(self, number: Fraction) -> str:
        return self.constant(float(number))


def _prefix(vector: bool) -> str:
    return "vector_" if vector else ""


def _is_elementwise(node: Node) -> bool:
    if node.op is Op.LINEAR or node.op in CONNECTIVES:
        return bool(node.args)
    return node.op not in (Op.LABEL, Op.BROKEN, Op.PRESENT, Op.WAS, Op.SIGNAL) and not is_reduction(node)
