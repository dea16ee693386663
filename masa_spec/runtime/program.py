"""The compiled properties that are run together."""

import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Self

from masa_spec.automata.alphabet import Alphabet
from masa_spec.automata.decompose import difficulty
from masa_spec.diagnostics import Issue, LabelError
from masa_spec.ir.nodes import Node, flattened
from masa_spec.ir.properties import Budget, Module, Rule
from masa_spec.results import unknown_property
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.gates.network import Network
from masa_spec.runtime.interface import Property
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.util.text import did_you_mean
from masa_spec.util.threads import cached_property

_WORDING = ("span", "triggers", "warnings", "wording")  # the fields of a definition that do not change its meaning


def build(module: Module, max_states: int) -> list[Property]:
    """The automata and accumulators of a checked spec. Raises `SpecError` for what is too large or contradictory."""
    try:
        vocabulary = Vocabulary(module, Alphabet(module))
        rules = [rule for rule in module.properties if isinstance(rule, Rule)]
        rules.sort(key=lambda rule: difficulty(rule.formula), reverse=True)
        built: dict[str, Property] = {rule.name: RuleProperty(rule, vocabulary, max_states) for rule in rules}
        built |= {b.name: BudgetProperty(b, vocabulary) for b in module.properties if isinstance(b, Budget)}
    except Issue as issue:
        raise issue.as_error() from None
    return [built[prop.name] for prop in module.properties]


class Program:
    """Those of the `compiled` properties that `names` picks. It never changes.

    `rules` have automata, and `budgets` accumulators. `all_rules` also has the rules that are left out but that a
    budget counts. `index` has each property's place in `all_rules` or in `budgets`.
    """

    def __init__(self, compiled: Sequence[Property], names: Iterable[str]) -> None:
        self.compiled, self.vocabulary = compiled, compiled[0].vocabulary
        self.module = self.vocabulary.module
        by_name = {prop.name: prop for prop in compiled}
        self.properties = {name: by_name[name] for name in names}
        self.names = tuple(self.properties)
        self.budgets = [prop for prop in self.properties.values() if isinstance(prop, BudgetProperty)]
        self.rules = [prop for prop in self.properties.values() if isinstance(prop, RuleProperty)]
        self.tasks = [rule for rule in self.rules if rule.is_task]
        self.budgeted = dict.fromkeys(name for budget in self.budgets for name in budget.counted_rules)
        hidden = self.budgeted.keys() - self.properties.keys()
        self.all_rules = self.rules + [p for p in compiled if p.name in hidden and isinstance(p, RuleProperty)]
        self.has_deadlines = any(rule.has_deadlines for rule in self.all_rules)
        self.running: list[Property] = [*self.all_rules, *self.budgets]
        self.index = {prop.name: i for group in (self.all_rules, self.budgets) for i, prop in enumerate(group)}
        self.signals_read = tuple(dict.fromkeys(name for budget in self.budgets for name in budget.signals))
        self.labels_read = tuple(dict.fromkeys(name for prop in self.running for name in prop.labels))
        self.expectations = tuple(budget.name for budget in self.budgets if budget.is_expectation)
        #: The expectations whose value is not just their total, so that `info` must carry it.
        self.valued = [budget for budget in self.budgets if budget.is_expectation and not budget.aggregate.is_total]
        self.counted = self.without_repeats(self.names)

    @classmethod
    def of(cls, prop: Property) -> Self:
        """With just one property, which counts no other."""
        return cls([prop], [prop.name])

    def __getitem__(self, name: str) -> Property:
        if not isinstance(name, str) or name not in self.properties:
            raise unknown_property(name, self.names)
        return self.properties[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.compiled, self.names)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @cached_property
    def network(self) -> Network:
        """The gates of the rules that are too large for an automaton."""
        return Network(self.all_rules, self.vocabulary.alphabet)

    def require_automata(self) -> None:
        for rule in self.all_rules:
            rule.require_automaton()

    @cached_property
    def fingerprint(self) -> int:
        """The same for programs whose properties and labels are defined alike, in any process."""
        module, described = self.module, list[Any]()
        roots = [*module.definitions.values(), *module.signals.values(), *(a.formula for a in module.assumptions)]
        for definition in (prop.definition for prop in self.all_rules + self.budgets):
            fields = {name: value for name, value in vars(definition).items() if name not in _WORDING}
            roots += [value for value in fields.values() if isinstance(value, Node)]
            described.append(fields)
        described += [rule.name for rule in self.all_rules if not rule.has_automaton]
        return zlib.crc32(repr((self.names, module.labels, module.ranges, described, flattened(roots))).encode())

    def without_repeats(self, names: Iterable[str]) -> tuple[str, ...]:
        """Leaves out each budget whose cost another of `names` already is."""
        chosen = {self[name].name for name in names}
        kept: list[str] = []
        wordings: set[str] = set()
        for prop in (prop for prop in self.compiled if prop.name in chosen):
            if isinstance(prop, BudgetProperty) and not prop.is_chance:
                if prop.sole_rule in chosen or prop.definition.wording in wordings:
                    continue
                wordings.add(prop.definition.wording)
            kept.append(prop.name)
        return tuple(kept)

    def check_signal_names(self, given: Collection[str]) -> None:
        for name in given:
            if name not in self.module.signals:
                raise LabelError(f"the spec has no signal `{name}`; {did_you_mean(name, self.module.signals)}")
        for name in self.signals_read:
            if name not in given:
                raise LabelError(f"a budget needs the signal `{name}`: use `observe`, or pass `signals=`")
