"""A model whose states also hold an automaton's: its *memory*."""

from typing import Any, NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.mdp import MDP
from masa_spec.analysis.model_checking.model import Model
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.jit import kernel

_MOST_TRANSITIONS, _MOST_PAIRS = 50_000_000, 200_000_000
_ADVICE = "take fewer properties at once, or use shorter deadlines or a shorter horizon"


class ProductMDP(NamedTuple):
    """Each state pairs one of the model's `states` with the memory once it has been read. `firsts` are those asked for.

    `rows` and `entries` are the model's own.
    """

    mdp: MDP
    memories: np.ndarray
    states: np.ndarray
    firsts: np.ndarray
    rows: np.ndarray
    entries: np.ndarray

    def charged(self, model: Model, letters: np.ndarray, charges: np.ndarray) -> np.ndarray:
        """For each entry, `charges[memory, letter]` for the state that it enters. Nothing after an episode's end."""
        lengths = np.diff(self.mdp.first_entry[self.mdp.first_row])
        amounts = charges[np.repeat(self.memories, lengths), letters[model.rows.targets[self.entries]]]
        return np.where(np.repeat(model.terminal[self.states], lengths), 0.0, amounts)


def check_size(count: int, what: str, most: int = _MOST_TRANSITIONS) -> None:
    if count > most:
        raise UsageError(f"the automata and this model have over {most:,} {what} together: {_ADVICE}")


def product(
    model: Model, letters: np.ndarray, moves: np.ndarray, memories: np.ndarray, states: np.ndarray,
    taken: tuple[np.ndarray, np.ndarray] | None = None, merged: bool = False,
) -> ProductMDP:  # fmt: skip
    """What can be reached from these pairs. Reading state s takes memory m to `moves[m, letters[s]]`.

    `taken` is bool[V, S, A] and an index into it for each memory, and leaves out the other actions. If `merged`, a
    state's copies share their pairs.
    """
    check_size(len(moves) * model.num_states, "states", _MOST_PAIRS)
    own = np.arange(model.num_states, dtype=np.int32)
    twins = own if model.twins is None else model.twins.astype(np.int32)
    usable, views = taken or (np.ones((1, model.num_states, model.num_actions), bool), np.zeros(len(moves), int))
    automaton = letters, moves.astype(np.int32), twins if merged else own, model.terminal
    choices = usable, views.astype(np.int32), twins, model.actions
    *arrays, entries = _reached(tuple(model.rows), automaton, choices, memories.astype(int), states.astype(int))
    check_size(entries, "transitions")
    numbers, memories, states, firsts = arrays
    *mdp, rows, entries = _linked(tuple(model.rows), automaton, choices, numbers, memories, states, entries)
    return ProductMDP(MDP(*mdp), memories, states, firsts, rows, entries)


@kernel
def _reached(rows: Any, automaton: Any, choices: Any, first_memories: Any, first_states: Any) -> tuple[Any, ...]:
    """Breadth-first. A pair's number is 1 less than in `numbers`, whose pages take no memory until they are written."""
    (first_row, first_entry, targets, _), (letters, moves, lands, terminal) = rows, automaton
    usable, views, twins, actions = choices
    numbers = np.zeros((len(moves), len(lands)), np.int32)
    memories, states = np.empty(numbers.size, np.int32), np.empty(numbers.size, np.int32)
    firsts, count, done, entries = np.empty(len(first_states), np.int32), 0, 0, 0
    for i in range(len(firsts)):
        memory, state = first_memories[i], lands[first_states[i]]
        if not numbers[memory, state]:
            memories[count], states[count], numbers[memory, state], count = memory, state, count + 1, count + 1
        firsts[i] = numbers[memory, state] - 1
    while done < count and entries <= _MOST_TRANSITIONS:
        memory, state, done = memories[done], states[done], done + 1
        for row in range(first_row[state], first_row[state + 1]):
            if terminal[state]:
                entries += 1
            elif usable[views[memory], twins[state], actions[row]]:
                entries += first_entry[row + 1] - first_entry[row]
                for entry in range(first_entry[row], first_entry[row + 1]):
                    later, target = moves[memory, letters[targets[entry]]], lands[targets[entry]]
                    if not numbers[later, target]:
                        memories[count], states[count], numbers[later, target] = later, target, count + 1
                        count += 1
    return numbers, memories[:count].copy(), states[:count].copy(), firsts, entries


@kernel
def _linked(rows: Any, automaton: Any, choices: Any, numbers: Any, memories: Any, states: Any, most: int) -> Any:
    """A terminal state keeps one row, and its memory."""
    (first_row, first_entry, targets, probabilities), (letters, moves, lands, terminal) = rows, automaton
    usable, views, twins, actions = choices
    new_rows, new_entries = np.zeros(len(states) + 1, np.int32), np.zeros(most + 1, np.int32)
    new_targets, old_rows, old_entries = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.int32)
    row_count = count = 0
    for pair in range(len(states)):
        memory, state = memories[pair], states[pair]
        for row in range(first_row[state], first_row[state] + 1 if terminal[state] else first_row[state + 1]):
            if terminal[state] or usable[views[memory], twins[state], actions[row]]:
                for entry in range(first_entry[row], first_entry[row + 1]):
                    later = memory if terminal[state] else moves[memory, letters[targets[entry]]]
                    new_targets[count], old_entries[count] = numbers[later, lands[targets[entry]]] - 1, entry
                    count += 1
                old_rows[row_count], new_entries[row_count + 1], row_count = row, count, row_count + 1
        new_rows[pair + 1] = row_count
    old_entries = old_entries[:count]
    mdp = new_rows, new_entries[: row_count + 1].copy(), new_targets[:count], probabilities[old_entries]
    return (*mdp, old_rows[:row_count].copy(), old_entries)
