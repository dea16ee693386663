"""The compiled properties that are run together."""

import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from masa_spec.diagnostics import LabelError, UnknownNameError
from masa_spec.ir.nodes import Node, flattened
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.util.threads import cached_property
from masa_spec.wording import did_you_mean

Property = RuleProperty | BudgetProperty

_WORDING = ("span", "triggers", "warnings", "wording")


class Program:
    """Reports on `names`. `rules` also has those of `compiled` that are left out but that a budget counts."""

    def __init__(self, vocabulary: Vocabulary, compiled: Sequence[Property], names: Iterable[str]) -> None:
        self.vocabulary, self.module, self.compiled = vocabulary, vocabulary.module, compiled
        by_name = {prop.name: prop for prop in compiled}
        self.properties = {name: by_name[name] for name in names}
        self.names = tuple(self.properties)
        self.budgets = [prop for prop in self.properties.values() if isinstance(prop, BudgetProperty)]
        self.shown_rules = [prop for prop in self.properties.values() if isinstance(prop, RuleProperty)]
        self.tasks = [rule for rule in self.shown_rules if rule.definition.finite]
        self.budgeted = {name for budget in self.budgets for name in budget.rules}
        hidden = self.budgeted - set(self.names)
        self.rules = self.shown_rules + [p for p in compiled if p.name in hidden and isinstance(p, RuleProperty)]
        self.index = {prop.name: i for i, prop in enumerate(self.rules)} | {
            b.name: i for i, b in enumerate(self.budgets)
        }
        self.signals = tuple(dict.fromkeys(name for budget in self.budgets for name in budget.signals))
        self.labels_read = tuple(dict.fromkeys(name for prop in self.rules + self.budgets for name in prop.labels))
        self.expectations = tuple(budget.name for budget in self.budgets if budget.definition.expected)
        # Those whose value is not just their total.
        self.aggregated_expectations = [b for b in self.budgets if b.definition.expected and not b.aggregate.is_total]
        self.counted = self.without_repeats(self.names)

    def __getitem__(self, name: str) -> Property:
        if not isinstance(name, str) or name not in self.properties:
            raise UnknownNameError(f"there is no property {name!r}; {did_you_mean(name, self.names)}")
        return self.properties[name]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Program":
        return self

    @cached_property
    def fingerprint(self) -> int:
        """The same for programs whose properties and labels are defined alike, in any process."""
        module, described = self.module, list[Any]()
        roots = [*module.definitions.values(), *module.signals.values(), *(a.formula for a in module.assumptions)]
        for definition in (prop.definition for prop in self.rules + self.budgets):
            fields = {name: value for name, value in vars(definition).items() if name not in _WORDING}
            roots += [value for value in fields.values() if isinstance(value, Node)]
            described.append(fields)
        return zlib.crc32(repr((self.names, module.labels, module.ranges, described, flattened(roots))).encode())

    def without_repeats(self, names: Iterable[str]) -> tuple[str, ...]:
        """Leaves out each budget whose cost another of `names` already is."""
        chosen = {self[name].name for name in names}
        kept: list[str] = []
        wordings: set[str] = set()
        for prop in (prop for prop in self.compiled if prop.name in chosen):
            if isinstance(prop, BudgetProperty):
                if prop.counted_rule in chosen or prop.definition.wording in wordings:
                    continue
                wordings.add(prop.definition.wording)
            kept.append(prop.name)
        return tuple(kept)

    def check_signal_names(self, given: Collection[str]) -> None:
        for name in given:
            if name not in self.module.signals:
                raise LabelError(f"the spec has no signal `{name}`; {did_you_mean(name, self.module.signals)}")
        for name in self.signals:
            if name not in given:
                raise LabelError(
                    f"a budget needs the signal `{name}`: pass `signals=`, as `Spec.signals_of` gives them"
                )
