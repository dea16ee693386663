"""What all the automata of one property share: the order of their labels, their gates, and the limits on their size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from masa_spec.automata.alphabet import Alphabet
from masa_spec.automata.bdd import Bdd, TooLarge
from masa_spec.automata.gates import OUTPUTS, Buffer, Gate
from masa_spec.automata.growth import Forecast, TimeBounds
from masa_spec.diagnostics import Issue
from masa_spec.ir.missing import is_hidden
from masa_spec.ir.nodes import Node, label, labels_in
from masa_spec.ir.properties import Rule

MAX_STATES = 200_000
_WORK_PER_STATE = 20  # at the default limit, a few seconds and under 1 GB


class BuildContext:
    def __init__(self, rule: Rule, alphabet: Alphabet, max_states: int) -> None:
        self.rule, self.alphabet, self.max_states = rule, alphabet, max_states
        self.atoms = labels_in(rule.formula)
        self.labels = [name for name in self.atoms if not is_hidden(name)]
        # The limit is on the minimal automaton, so exploring may go somewhat past it.
        self.explored = max(max_states, MAX_STATES // 10) * 5 // 4
        self.work = _WORK_PER_STATE * max(max_states, MAX_STATES)
        self.start(patient=False)

    def start(self, patient: bool) -> None:
        """Drops any gates. If `patient`, an automaton is given up only once it is sure to be too large."""
        # Labels that are written together tend to interact, so their order in the formula keeps diagrams small.
        self.order = self.alphabet.order(self.atoms)
        self.levels = {name: level for level, name in enumerate(self.order)}
        self.bits = [self.alphabet.bit[name] for name in self.order]
        #: If the one automaton is too large: the gates, each with its derived labels, which come last in `order`.
        self.has_automaton, self.gates, self.derived = True, dict[Gate, tuple[str, ...]](), list[str]()
        self._patient = patient

    def forecast(self, bdd: Bdd, bounds: TimeBounds | None) -> Forecast:
        """With no `bounds`, it is patient."""
        return Forecast(bdd, bounds or TimeBounds(), max(self.max_states, MAX_STATES), self._patient or not bounds)

    def outputs_of(self, gate: Gate) -> list[Node]:
        """Adds a gate, if it is new. A derived label's bit lies past the alphabet's, and is this rule's own."""
        if gate not in self.gates:
            numbers = range(len(self.derived), len(self.derived) + (OUTPUTS if isinstance(gate, Buffer) else 1))
            self.gates[gate] = names = tuple(f"{self.rule.name}\n{number}" for number in numbers)
            self.levels |= {name: len(self.order) + i for i, name in enumerate(names)}
            self.bits += [1 << len(self.alphabet.labels) + number for number in numbers]
            self.order += names
            self.derived += names
        return list(map(label, self.gates[gate]))

    def new_manager(self, labels: Sequence[str], work: int | None = None) -> tuple[Bdd, int]:
        """A fresh manager, and in it the feasible values of `labels`."""
        bdd = Bdd(self.work if work is None else work)
        return bdd, self.alphabet.feasible(labels, bdd, self.levels)

    def feasible_early(self, labels: Sequence[str], bdd: Bdd) -> int:
        return self.alphabet.feasible_early(labels, bdd, self.levels)

    @contextmanager
    def within_limits(self, what: str, advice: str) -> Iterator[None]:
        """Turns `TooLarge` into a `SpecError` at the property."""
        try:
            yield
            return
        except TooLarge:
            pass  # raised outside the handler, so that the error does not keep the tables alive
        message = f"{what} `{self.rule.name}` is past the limit of {self.max_states:,} states, or the work they allow"
        raise Issue("limit", self.rule.span, message, f"{advice}, or raise `max_states`").as_error()
