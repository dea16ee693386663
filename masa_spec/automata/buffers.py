"""Runs a formula with no past operator on a bit buffer.

Its bounded parts are worked out on the buffer, as far as the episode has come. What stands above them, the *skeleton*,
is a small automaton that reads their values as they leave the buffer, by when they are certain.
"""

from masa_spec.automata.bdd import TRUE, Bdd, TooLarge
from masa_spec.automata.bit_rows import Rows, formulas_of, mark
from masa_spec.automata.construction import Construction
from masa_spec.automata.context import BuildContext
from masa_spec.automata.gates import CONSTANT_ROWS, Buffer, Ending, Instruction
from masa_spec.automata.symbolic_dfa import SymbolicDFA, explore
from masa_spec.ir import nodes
from masa_spec.ir.nodes import CONNECTIVES, Node, Op, conjunction, label, look_ahead, make, negation, postorder
from masa_spec.ir.properties import Rule, Verdict

_MOST_STATES, _MOST_ATOMS, _MOST_WORK = 500, 10, 100_000


def buffered(formula: Node, context: BuildContext) -> SymbolicDFA:
    """An automaton that only follows the outputs of a new buffer."""
    return _follower(context.outputs_of(_buffer(formula, context.rule)), context)


def _buffer(formula: Node, rule: Rule) -> Buffer:
    skeleton, atoms = _skeleton(_clocked(formula, rule))
    if len(atoms) > _MOST_ATOMS:
        raise TooLarge
    bdd, bits = Bdd(_MOST_WORK), [1 << i for i in range(len(atoms))]
    construction = Construction(skeleton, bdd, {name: i for i, name in enumerate(atoms)}, TRUE, [])
    dfa, owed = construction.unjudged(_MOST_STATES)
    moves = tuple(tuple(dfa.step(q, letter, bits) for letter in range(1 << len(atoms))) for q in range(len(dfa)))

    def obligation(level: int) -> Node:
        return nodes.substituted(construction.obligation(level), lambda n: atoms[n.value] if n.op is Op.LABEL else None)

    horizon = int(max(map(look_ahead, atoms.values()), default=0))
    rows, endings = Rows(horizon), _endings(rule)
    outputs = [[rows.of(own, ending) for ending in endings] for own in formulas_of(bdd, owed, obligation)]
    letters = [rows.of(atom, Ending.FAVOURABLE) for atom in atoms.values()]
    needed = rows.needed_for([*letters, *(row for own in outputs for row in own)])
    inputs = {row: own for row, own in needed.items() if isinstance(own, Node) and not own.temporal}
    marks = {row: own.value.low for row, own in needed.items() if isinstance(own, Node) and own.temporal}
    made = {row: own for row, own in needed.items() if isinstance(own, Instruction)}
    place = {row: i for i, row in enumerate([*CONSTANT_ROWS, *inputs, *marks, *made])}
    return Buffer(
        tuple(inputs.values()),
        tuple(marks.values()),
        horizon,
        tuple(own._replace(left=place[own.left], right=place[own.right]) for own in made.values()),
        tuple(place[row] for row in letters),
        moves,
        tuple(tuple(place[row] for row in own) for own in outputs),
        rule.recovering,
    )


def _endings(rule: Rule) -> list[Ending]:
    """How each output is read. One that cannot fail the rule is read favourably."""
    at_end = Ending.TRUNCATED if rule.finite else Ending.FAVOURABLE if rule.probability is None else Ending.REPEATED
    terminated = Ending.TERMINATED if rule.has_deadlines else Ending.FAVOURABLE
    return [Ending.FAVOURABLE, Ending.UNFAVOURABLE, at_end, terminated]


def _clocked(formula: Node, rule: Rule) -> Node:
    """A bound that counts from the start needs only a clock, and no room in the buffer."""
    new: dict[Node, Node] = {}
    for node in postorder([formula], lambda node: node.args if node.temporal and node.op in CONNECTIVES else ()):
        new[node] = node
        if node.op is Op.UNTIL:
            (left, right), (low, high, weak) = node.args, node.value
            if not low or rule.probability is None:  # where the last labels repeat, the clock would stop too
                in_time = nodes.TRUE if high is None else negation(mark(high))
                new[node] = nodes.until(conjunction([left, in_time]), conjunction([right, mark(low)]), weak=weak)
        elif node.temporal:
            new[node] = make(node.op, tuple([new[arg] for arg in node.args]), node.value)
    return new[formula]


def _skeleton(formula: Node) -> tuple[Node, dict[str, Node]]:
    """With a label for each largest part that has a bound; and those parts, by name."""
    names: dict[Node, str] = {}
    unbounded: dict[Node, Node] = {}

    def part(node: Node) -> Node:
        if node in unbounded or node in (nodes.TRUE, nodes.FALSE):
            return unbounded.get(node, node)
        if node.op is Op.NOT:
            return negation(part(node.args[0]))
        return label(names.setdefault(node, str(len(names))))

    for node in nodes.temporal_parts(formula):
        if (node.op is Op.UNTIL and node.value.high is None) or any(arg in unbounded for arg in node.args):
            args = node.args
            if node.op is Op.AND:
                args = (conjunction(a for a in args if a not in unbounded), *(a for a in args if a in unbounded))
            unbounded[node] = make(node.op, tuple(map(part, args)), node.value)
    return part(formula), {name: node for node, name in names.items()}


def _follower(outputs: list[Node], context: BuildContext) -> SymbolicDFA:
    bdd = Bdd(_MOST_WORK)
    possible, certain, at_end, settled = (bdd.variable(context.levels[output.value]) for output in outputs)

    def pending(satisfied: bool) -> int:
        return bdd.ite(settled, *(bdd.leaf((Verdict.PENDING, satisfied, owing)) for owing in (False, True)))

    start, won = bdd.leaf((Verdict.PENDING, True, False)), bdd.leaf((Verdict.SATISFIED, True, False))
    alive = bdd.ite(certain, won, bdd.ite(at_end, pending(True), pending(False)))
    following = bdd.ite(possible, alive, bdd.leaf((Verdict.VIOLATED, False, False)))

    def successors(state: int) -> int:
        return following if bdd.payload[state][0] is Verdict.PENDING else state

    dfa, states = explore(bdd, start, successors, _MOST_STATES, (lambda _: start) if context.rule.recovering else None)
    dfa.verdicts, dfa.satisfied, owing = map(list, zip(*(bdd.payload[state] for state in states), strict=True))
    dfa.owing = owing if context.rule.has_deadlines else None
    return dfa
