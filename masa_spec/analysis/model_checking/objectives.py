"""A property's automaton, over just the label sets that a model has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.topological import LOSE, WIN
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.automaton import TransitionTable
from masa_spec.runtime.predicates.array_reader import Position
from masa_spec.spec import Spec
from masa_spec.util.text import did_you_mean, listed

Columns = Mapping[str, np.ndarray]


class Letters(NamedTuple):
    """The different label sets, as sums of bits; whether each ends the episode; and which each state has."""

    codes: list[int]
    terminal: np.ndarray
    of_state: np.ndarray


def model_labels(spec: Spec, model: Model) -> dict[str, np.ndarray]:
    """The spec's labels in each state. A defined one that the model lacks is worked out with the state as `obs`."""
    vocabulary, columns = spec.vocabulary, dict(model.labels)
    for prop in spec.running:
        if vocabulary.predicates.looks_back([*prop.labels, *prop.signals]):
            raise UsageError(
                f"`{prop.name}` uses `prev`, and a model's labels depend on one state: use `Y`, or `evaluate`"
            )
    if vocabulary.module.definitions.keys() - columns.keys():
        columns = _defined_labels(spec, model) | columns
    for name in spec.labels_read:
        if name not in columns:
            hint = did_you_mean(name, model.labels)
            if name not in vocabulary.declared:
                hint = "it reads more than `obs` and the signals of a `label_fn`, which are all that a state has"
            elif not model.labels:
                hint = "it has none: give `Model.from_env` a `label_fn`, or `masa-spec verify` the option --labels"
            raise LabelError(f"the model has no label `{name}`: {hint}")
    vocabulary.spelling.check(columns)
    unknown = vocabulary.module.definitions.keys() - columns.keys()
    columns = {name: columns.get(name, np.zeros(model.num_states, bool)) for name in spec.labels}
    tied = [name for constraint in vocabulary.alphabet.constraints for name in constraint.labels]
    letters = distinct_letters(tied, columns, vocabulary.alphabet.bit, np.zeros(model.num_states, bool))
    for i, code in enumerate(letters.codes):
        if problem := vocabulary.infeasibility(code, unknown):
            raise LabelError(f"in state {np.argmax(letters.of_state == i)} of the model, {problem}")
    return columns


def _defined_labels(spec: Spec, model: Model) -> dict[str, np.ndarray]:
    """Those that read only the state, as `obs`, and the declared signals that the model has."""
    signals = {name: model.signals[name] for name in spec.vocabulary.declared_signals if name in model.signals}
    reader = spec.vocabulary.predicates.of_states(signals)
    with NUMPY.wide():
        position = Position(np.arange(model.num_states), labels={**model.labels, **signals})
        return reader.read(position, model.num_states, True, where=lambda row: f" in state {row}")[0]


def distinct_letters(names: Sequence[str], columns: Columns, bit: Mapping[str, int], terminal: np.ndarray) -> Letters:
    of_state, codes = terminal.astype(np.int32), [(0, False), (0, True)]
    for name in [*names, None]:  # each round drops the codes that no state has, and then reads one more label
        present = np.flatnonzero(np.bincount(of_state, minlength=len(codes)))
        of_state = np.searchsorted(present, np.arange(len(codes))).astype(np.int32)[of_state]
        codes = [codes[i] for i in present]
        if name is not None:
            of_state = np.where(columns[name], of_state + len(codes), of_state)
            codes += [(code | bit[name], end) for code, end in codes]
    return Letters([code for code, _ in codes], np.array([end for _, end in codes]), of_state)


def reachability_table(
    verdict: Verdict, moves: TransitionTable, terminal: np.ndarray, horizon: int | None
) -> np.ndarray:
    """A table in which reaching `verdict` wins. The end of an episode settles what is pending, as in a monitor.

    With a horizon, row `t * Q + q` is for automaton state q when t positions have been read.
    """
    moves = moves._replace(verdicts=moves.verdicts_at(terminal))
    decided = np.where(moves.verdicts == verdict, WIN, LOSE)
    settled = np.where(moves.satisfied == (verdict is Verdict.SATISFIED), WIN, LOSE)
    pending = moves.verdicts == Verdict.PENDING
    if horizon is None:
        return np.where(pending, np.where(terminal, settled, moves.targets), decided)
    read = np.arange(1, horizon + 2)[:, None, None]
    later = np.where(terminal | (read > horizon), settled, read * len(moves.targets) + moves.targets)
    return np.where(pending, later, decided).reshape(-1, len(terminal))


def never_shown(names: Sequence[str], columns: Columns, model: Model) -> str:
    """Why the model may not show what these labels stand for; empty if there is no sign of that.

    In CliffWalking a fall leads straight back to the start, so its table never enters the cliff's states.
    """
    entered = model.entered
    for name in names:
        if not (columns[name] & entered).any():
            return f"`{name}` holds in no state that a start or a transition leads to"
    if entered.all():
        return ""
    letters = distinct_letters(names, columns, dict.fromkeys(names, 0), np.zeros(model.num_states, bool)).of_state
    hidden = np.flatnonzero(~np.isin(letters, letters[entered]))
    if not len(hidden):
        return ""
    state = hidden[0]
    return f"no start or transition leads to a state in which {listed(names)} are as they are in state {state}"
