"""Formulas to decision diagrams."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.ir.nodes import CONNECTIVES, Node, Op, connected_by, postorder
from masa_spec.util.recursion import Recursion, trampoline


def encoder(
    bdd: Bdd, atom: Callable[[Node], int | None], operands: Callable[[Node], Sequence[Node]] = connected_by
) -> Callable[[Node], int]:
    """A cached function from formulas to diagrams. `atom` answers first, and None leaves a connective to this.

    A formula's `operands` are encoded before it, so `atom` can ask for them without recursing.
    """
    done: dict[Node, int] = {}

    def encode(formula: Node) -> int:
        if formula not in done:
            for node in postorder([formula], lambda node: () if node in done else operands(node)):
                if node not in done:
                    result = atom(node)
                    done[node] = _connective(bdd, node, [done[arg] for arg in node.args]) if result is None else result
        return done[formula]

    return encode


def label_encoder(bdd: Bdd, levels: Mapping[str, int]) -> Callable[[Node], int]:
    """An `encoder` of formulas over labels, and over rules' violations, which `levels` places by name."""
    return encoder(bdd, lambda node: None if node.op in CONNECTIVES else bdd.variable(levels[node.value]))


def _connective(bdd: Bdd, formula: Node, args: list[int]) -> int:
    match formula.op:
        case Op.NOT:
            return args[0] ^ 1
        case Op.AND:
            return bdd.conjoin(args)
        case Op.IFF:
            return bdd.ite(args[0], args[1], args[1] ^ 1)
        case Op.AT_MOST:
            return _at_most(bdd, args, *formula.value)
    assert formula.op is Op.TRUE, formula
    return TRUE


def _at_most(bdd: Bdd, diagrams: Sequence[int], weights: Sequence[int], bound: int) -> int:
    terms = sorted(zip(diagrams, weights, strict=True), key=lambda term: bdd.level[term[0]])
    # The least and the most that the terms from each index on can add.
    least = [*accumulate((min(w, 0) for _, w in reversed(terms)), initial=0)][::-1]
    most = [*accumulate((max(w, 0) for _, w in reversed(terms)), initial=0)][::-1]
    done: dict[tuple[int, int], int] = {}

    def within(i: int, room: int) -> Recursion[int]:
        if room >= most[i] or room < least[i]:
            return TRUE if room >= most[i] else FALSE
        if (i, room) not in done:
            bdd.spend(3)
            diagram, weight = terms[i]
            counted = yield within(i + 1, room - weight)
            done[i, room] = bdd.ite(diagram, counted, (yield within(i + 1, room)))
        return done[i, room]

    return trampoline(within(0, bound))


def least_total(bdd: Bdd, terms: Sequence[tuple[int, int]], care: int) -> int:
    """The least sum, over the label sets in `care`, of the weights of the diagrams that hold."""
    done: dict[tuple[int, tuple[tuple[int, int], ...]], int] = {}

    def least(terms: Sequence[tuple[int, int]], care: int) -> Recursion[int]:
        settled = sum([weight for diagram, weight in terms if diagram == TRUE])
        unsettled = tuple([term for term in terms if term[0] > TRUE])
        if not unsettled:
            return settled
        if (care, unsettled) not in done:
            bdd.spend(1 + len(unsettled) // 4)
            level = min([bdd.level[care]] + [bdd.level[diagram] for diagram, _ in unsettled])
            totals = yield [
                least([(bdd.cofactors(diagram, level)[side], weight) for diagram, weight in unsettled], rest)
                for side, rest in enumerate(bdd.cofactors(care, level))
                if rest != FALSE
            ]
            done[care, unsettled] = min(totals)
        return settled + done[care, unsettled]

    return trampoline(least(terms, care))
