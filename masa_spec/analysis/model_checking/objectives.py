"""A property's automaton, over just the label sets that a model has."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import uint32

from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.topological import LOSE, WIN
from masa_spec.diagnostics import UsageError
from masa_spec.ir.missing import hidden_label, is_hidden
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.automaton import TransitionTable
from masa_spec.runtime.jit import kernel
from masa_spec.spec import Spec

_MOST_JOINT_MOVES = 5_000_000


class Letters(NamedTuple):
    """The different readings that states have: `of_state` numbers them, and `examples` has a state for each.

    For each there are its labels, as a sum of bits; its signals; whether it ends the episode; and whether something
    is missing, as it is only at the first position.
    """

    codes: list[int]
    signals: list[dict[str, float]]
    terminal: np.ndarray
    only_first: np.ndarray
    of_state: np.ndarray
    examples: np.ndarray

    def later(self) -> list[int]:
        """Each letter, or in place of one that cannot come after the first position, any that can."""
        return np.where(self.only_first, self.only_first.argmin(), np.arange(len(self.codes))).tolist()


def distinct_letters(
    labels: Iterable[str], model: Model, bit: Mapping[str, int], terminal: np.ndarray, signals: Sequence[str] = ()
) -> Letters:
    names = list(dict.fromkeys(labels))
    names += [name for name in map(hidden_label, [*names, *signals]) if name in model.labels and name not in names]
    columns = [terminal, *(model.labels[name] for name in names), *(model.signals[name] for name in signals)]
    of_state, examples = classes(columns, model.num_states)
    held = [[name for name in names if model.labels[name][state]] for state in examples]
    return Letters(
        [sum(bit[name] for name in own) for own in held],
        [{name: model.signals[name].item(state) for name in signals} for state in examples],
        terminal[examples], np.array([any(map(is_hidden, own)) for own in held]), of_state, examples,
    )  # fmt: skip


def monitored_letters(spec: Spec, model: Model) -> Letters:
    """Letters that a monitor can read. They also tell apart the labels that are tied to others."""
    alphabet = spec.vocabulary.alphabet
    tied = [name for group in alphabet.constraints for name in group.labels]
    if any(map(is_hidden, model.labels)):  # at the first position, all that can be missing is tied together
        tied += [name for name in model.labels if is_hidden(name) or name in spec.module.missing]
    return distinct_letters([*spec.labels_read, *tied], model, alphabet.bit, model.terminal, spec.signals_read)


def classes(columns: Sequence[np.ndarray], size: int) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row, which is shared by the rows that agree in every column; and a row with each number."""
    numbers, examples = np.zeros(size, np.int32), np.zeros(min(size, 1), int)
    truths = [column for column in columns if column.dtype == bool]
    for start in range(0, len(truths), 4):
        bits = np.zeros(size, np.uint8)
        for column in truths[start : start + 4]:
            bits += bits
            bits |= column.view(np.uint8)
        examples = _split(numbers, bits, 16 * len(examples))
    for column in columns:
        if column.dtype != bool:
            pairs = numbers.astype(np.int64) * size + np.unique(column, return_inverse=True)[1]
            _, examples, inverse = np.unique(pairs, return_index=True, return_inverse=True)
            numbers = inverse.astype(np.int32)
    return numbers, examples


@kernel
def _split(numbers: Any, bits: Any, most: int) -> Any:
    """Numbers the rows anew, by their number and four more bits."""
    renumbered, examples, count = np.full(most, -1, np.int32), np.empty(most, np.int64), 0
    for row in range(len(numbers)):
        both = uint32(16 * numbers[row] + bits[row])
        if renumbered[both] < 0:
            renumbered[both], examples[count], count = count, row, count + 1
        numbers[row] = renumbered[both]
    return examples[:count]


def joined(automata: Sequence[np.ndarray], letters: Letters) -> tuple[np.ndarray, np.ndarray]:
    """Automata side by side, each as its moves [state, letter]. Gives their moves together, and each one's state there.

    Only states that can be reached are kept. With no automaton there is one.
    """
    tables, count = [moves.tolist() for moves in automata], len(letters.codes)
    later = letters.later()
    found, rows = [(0,) * len(tables)], list[list[int]]()
    numbers = {found[0]: 0}
    for states in found:
        if len(found) * count > _MOST_JOINT_MOVES:
            raise UsageError(
                f"the automata have over {_MOST_JOINT_MOVES:,} transitions together: take fewer properties at once, "
                "or use shorter deadlines or a shorter horizon"
            )
        targets = list(zip(*(table[state] for table, state in zip(tables, states, strict=True)), strict=True))
        targets = ([targets[letter] for letter in later] if rows else targets) if tables else [()] * count
        for target in targets:
            if numbers.setdefault(target, len(found)) == len(found):
                found.append(target)
        rows.append([numbers[target] for target in targets])
    return np.array(rows, np.int32), np.array(found, int).reshape(len(found), -1).T if tables else np.zeros((0, 1), int)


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
