"""A spec's labels and signals in each state of a model.

One that reads `action`, `reward` or `terminated` belongs to a step. So a state then gets a copy for each way that a
step into it can be labelled. The model's own states come first, and stand for position 0, which no step leads to.
"""

from typing import Any, NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.env_tables import Columns
from masa_spec.analysis.model_checking.mdp import MDP, runs
from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.objectives import classes, distinct_letters
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.missing import is_hidden, visible_name
from masa_spec.runtime.arrays import NUMPY, first_true
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.spec import Spec
from masa_spec.util.text import did_you_mean, listed

_OF_STEPS = frozenset({"action", "reward", "terminated"})


class Labelled(NamedTuple):
    """`model` has just the spec's labels and signals. Its state s is a copy of state `origins[s]` of `source`."""

    model: Model
    source: Model
    origins: np.ndarray | None = None

    def origin(self, states: Any) -> Any:
        return states if self.origins is None else self.origins[states]

    def never_shown(self, names: tuple[str, ...], signals: tuple[str, ...] = ()) -> str:
        """Why the model may not show what these labels and signals stand for; empty if there is no sign of that.

        In CliffWalking a fall leads straight back to the start, so its table never enters the cliff's states.
        """
        entered, columns = self.model.entered, self.model.labels
        for name in names:
            if not (columns[name] & entered).any():
                return f"`{name}` holds in no state that a start or a transition leads to"
        if self.source.entered.all():
            return ""
        kinds, _ = classes([columns[name] for name in names], len(entered))
        shown = entered.copy()
        shown[: self.source.num_states] = self.source.entered
        for name, values in ((name, self.model.signals[name]) for name in signals):
            if (state := first_true((values < values[shown].min()) | (values > values[shown].max()))) is not None:
                return f"no start or transition leads to a state in which `{name}` is as far out as in state {state}"
        hidden = np.flatnonzero(~np.isin(kinds, kinds[shown]))
        if not len(hidden):
            return ""
        return f"no start or transition leads to a state in which {listed(names)} are as they are in state {hidden[0]}"


def labelled(spec: Spec, source: Model) -> Labelled:
    """A defined label that the model lacks is worked out, with the state as `obs`."""
    vocabulary, module = spec.vocabulary, spec.module
    for prop in spec.running:
        if vocabulary.defines and vocabulary.predicates.looks_back([*prop.labels, *prop.signals]):
            raise UsageError(
                f"`{prop.name}` uses `prev`, and a model's labels depend on one step: use `Y`, or `evaluate`"
            )
    result = Labelled(source.relabelled(source.labels, source.signals), source)
    if module.definitions.keys() - source.labels.keys() or module.signals:
        result = _with_definitions(spec, source)
    model = result.model
    for kind, names, known in (("label", spec.labels_read, model.labels), ("signal", spec.signals_read, model.signals)):
        for name in names:
            if name not in known:
                raise LabelError(f"the model has no {kind} `{name}`: {_hint(spec, source, name)}")
    vocabulary.spelling.check([name for name in model.labels if not is_hidden(name)])
    unknown, nowhere = module.definitions.keys() - model.labels.keys(), np.zeros(model.num_states, bool)
    model.labels = {name: model.labels.get(name, nowhere) for name in spec.labels} | {
        name: column for name, column in model.labels.items() if is_hidden(name)
    }
    if tied := [name for constraint in vocabulary.alphabet.constraints for name in constraint.labels]:
        letters = distinct_letters(tied, model, vocabulary.alphabet.bit, nowhere)
        for code, state, is_first in zip(letters.codes, letters.examples, letters.only_first, strict=True):
            if not is_first and (problem := vocabulary.infeasibility(code, unknown)):
                raise LabelError(f"in state {result.origin(state)} of the model, {problem}")
    return result


def _hint(spec: Spec, model: Model, name: str) -> str:
    vocabulary = spec.vocabulary
    if name in vocabulary.declared and model.labels:
        return did_you_mean(name, model.labels)
    if name in vocabulary.declared or name in vocabulary.declared_signals:
        return "it has none: give `Model.from_env` a `label_fn`, or the command the option --labels"
    read = {reading.source for reading in vocabulary.predicates.readings(name)}
    if "reward" in read and model.step_rewards is None:
        return f"it reads `reward`, and {model.no_rewards}"
    if "obs" in read and model.observations is not None and model.observations() is None:
        return "it reads `obs`, which depends on more than `state_fn` shows"
    return "it reads more than `obs`, `action`, `reward`, `terminated` and a `label_fn`, which are all that a model has"


def _with_definitions(spec: Spec, source: Model) -> Labelled:
    predicates, size, rows = spec.vocabulary.predicates, source.num_states, source.rows
    obs = np.arange(size) if source.observations is None or "obs" not in predicates.sources else source.observations()
    sources = {"obs", *_OF_STEPS} - ({"obs"} if obs is None else set())
    sources -= {"reward"} if source.step_rewards is None else set()
    given = {name: source.signals[name] for name in spec.vocabulary.declared_signals if name in source.signals}
    reader, supplied = predicates.of_models(sources, given), source.labels | given

    def read(states: np.ndarray, is_first: bool, *step: np.ndarray) -> tuple[Columns, Columns]:
        position = Position(_taken(obs, states), None, *step)._replace(labels=_taken(supplied, states))
        with NUMPY.wide():
            labels, signals = reader.read(position, len(states), is_first, where=lambda i: f" in state {states[i]}")
        defined = {name: column for name, column in labels.items() if visible_name(name) not in source.labels}
        return _taken(source.labels, states) | defined, signals

    reads_steps = bool(predicates.sources & sources & _OF_STEPS)
    labels, signals = read(np.arange(size), reads_steps)
    if not reads_steps:
        return Labelled(
            source.relabelled({name: own for name, own in labels.items() if not is_hidden(name)}, signals), source
        )

    lengths = np.diff(rows.first_entry)
    steps = np.flatnonzero(np.repeat(~source.terminal[rows.owners], lengths))
    targets, actions = rows.targets[steps], np.repeat(source.actions, lengths)[steps]
    rewards = np.zeros(len(steps)) if source.step_rewards is None else source.step_rewards[steps]
    later_labels, later_signals = read(targets, False, actions, rewards, source.terminal[targets])
    copies, examples = classes([*later_labels.values(), targets, *later_signals.values()], len(steps))
    redirected = rows.targets.copy()
    redirected[steps] = size + copies
    model, origins = _with_copies(source, np.append(np.arange(size), targets[examples]), redirected)
    model.labels = {name: np.append(column, later_labels[name][examples]) for name, column in labels.items()}
    model.signals = {name: np.append(column, later_signals[name][examples]) for name, column in signals.items()}
    return Labelled(model, source, origins)


def _with_copies(source: Model, origins: np.ndarray, targets: np.ndarray) -> tuple[Model, np.ndarray]:
    first_row, rows = runs(source.rows.first_row, origins)
    first_entry, entries = runs(source.rows.first_entry, rows)
    states, ends = np.arange(len(origins)), source.terminal[origins]
    owners = np.repeat(states, np.diff(first_entry[first_row]))
    targets = np.where(ends[owners], owners, targets[entries]).astype(np.int32)
    mdp = MDP(first_row, first_entry, targets, source.rows.probabilities[entries])
    model = source.derived(
        mdp, source.actions[rows], origins, np.pad(source.initial, (0, mdp.size - source.num_states))
    )
    model.step_rewards = None if source.step_rewards is None else source.step_rewards[entries]
    model.twins = np.where(ends, states, origins)
    return model, origins


def _taken(batch: Any, rows: np.ndarray) -> Any:
    if isinstance(batch, dict):
        return {key: _taken(part, rows) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_taken(part, rows) for part in batch)
    return None if batch is None else batch[rows]
