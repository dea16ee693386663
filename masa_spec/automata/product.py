"""The automaton of a conjunction, from the automata of its conjuncts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from masa_spec.automata.machine import Machine, explore
from masa_spec.automata.minimise import minimise
from masa_spec.automata.verdicts import decide
from masa_spec.automata.workshop import Workshop
from masa_spec.ir.properties import Verdict

Pair = tuple[int, int]

# Stands for every pair with a violated member, unless the rule recovers and so still needs their pasts.
VIOLATED: Pair = (-1, -1)


@dataclass
class Product:
    """`machine` is the product of some parts, taken one at a time.

    Part i's state q counts as `renames[i][q]`, and `joins[i - 1]` takes that and the state so far to the next.
    """

    machine: Machine
    renames: list[Sequence[int]]
    joins: list[dict[Pair, int]] = field(default_factory=list)

    def state(self, states: Sequence[int]) -> int:
        joint = self.renames[0][states[0]]
        for join, rename, state in zip(self.joins, self.renames[1:], states[1:], strict=True):
            pair = joint, rename[state]
            joint = join[pair] if pair in join else join[VIOLATED]
        return joint


def multiply(parts: Sequence[Machine], workshop: Workshop, labels: Sequence[str]) -> Product:
    """Minimises between the steps, but not after the last. `labels` are all that the parts read."""
    if len(parts) == 1:
        return Product(parts[0], [range(len(parts[0]))])
    machine, rename = smallest(parts[0], workshop.rule.finite)
    product = Product(machine, [rename])
    for part in parts[1:]:
        if product.joins:
            product.machine, rename = smallest(product.machine, workshop.rule.finite)
            product.joins[-1] = {pair: rename[state] for pair, state in product.joins[-1].items()}
        machine, rename = smallest(part, workshop.rule.finite)
        product.machine, pairs = _pair_up(product.machine, machine, workshop, labels)
        product.renames.append(rename)
        product.joins.append({pair: state for state, pair in enumerate(pairs)})
    return product


def smallest(machine: Machine, finite: bool) -> tuple[Machine, list[int]]:
    return minimise(machine, list(zip(machine.verdicts, _good(machine, finite), strict=True)))


def _good(machine: Machine, finite: bool) -> list[bool]:
    return machine.satisfied if finite else [verdict is not Verdict.VIOLATED for verdict in machine.verdicts]


def _pair_up(left: Machine, right: Machine, workshop: Workshop, labels: Sequence[str]) -> tuple[Machine, list[Pair]]:
    bdd, care = workshop.bench(labels)
    payload, finite = bdd.payload, workshop.rule.finite
    left_roots, right_roots = (
        [bdd.constrain(f, care) for f in machine.diagrams(bdd, [bdd.leaf(q) for q in range(len(machine))])]
        for machine in (left, right)
    )

    def join(p: int, q: int) -> int:
        violated = left.verdicts[p] is Verdict.VIOLATED or right.verdicts[q] is Verdict.VIOLATED
        return bdd.leaf(VIOLATED if violated and left.restarts is None else (p, q))

    pair = bdd.pairing(lambda f, g: join(payload[f], payload[g]))

    def successors(state: int) -> int:
        p, q = payload[state]
        return state if p < 0 else pair(left_roots[p], right_roots[q])

    def restart(state: int) -> int:
        p, q = payload[state]
        assert left.restarts is not None and right.restarts is not None
        return join(left.restarts[p], right.restarts[q])

    machine, states = explore(bdd, join(0, 0), successors, workshop.explored, restart if left.restarts else None)
    pairs: list[Pair] = [payload[state] for state in states]
    left_good, right_good = _good(left, finite), _good(right, finite)
    return decide(machine, [p >= 0 and left_good[p] and right_good[q] for p, q in pairs], finite), pairs
