"""Reachability problems as sparse arrays, and their graph analysis."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from masa_spec.runtime.jit import kernel

TINY = 1e-150  # no positive probability is smaller, so no product of two underflows to 0
ALMOST_ONE = 1 - 2.0**-53


class MDP(NamedTuple):
    """State s chooses among the rows from `first_row[s]` to `first_row[s + 1]`; a row is a distribution over states.

    Two more states have no rows, and end the MDP: `size` wins, and `size + 1` loses.
    """

    first_row: np.ndarray
    first_entry: np.ndarray
    targets: np.ndarray
    probabilities: np.ndarray

    @property
    def size(self) -> int:
        return len(self.first_row) - 1

    @property
    def rounding(self) -> float:
        """The most that floats can change the Q-value of one row, as a share."""
        return (np.diff(self.first_entry).max() + 4) * np.finfo(float).eps

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.first_row))

    def matrix(self, columns: int) -> csr_array:
        return csr_array((self.probabilities, self.targets, self.first_entry), (len(self.first_entry) - 1, columns))

    def means(self, amounts: np.ndarray) -> np.ndarray:
        """For each row, the expectation of an amount that each entry has."""
        return np.add.reduceat(self.probabilities * amounts, self.first_entry[:-1])


def runs(first: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run i is from `first[i]` to `first[i + 1]`. Where the chosen runs start once joined, and their items."""
    lengths = first[chosen + 1] - first[chosen]
    starts = np.append(0, lengths.cumsum())
    return starts.astype(np.int32), np.arange(starts[-1]) + np.repeat(first[chosen] - starts[:-1], lengths)


class Graph:
    """An MDP's edges, backwards. Masks over states include the two ends."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp, self.owners = mdp, mdp.owners
        self._first, self._rows = _reversed(mdp.first_entry, mdp.targets, mdp.size + 2)

    def forget_mdp(self) -> None:
        """Frees its memory. `reaching` and `avoiding` still work."""
        del self.mdp

    def ends(self, win: bool) -> np.ndarray:
        return np.arange(self.mdp.size + 2) == self.mdp.size + (not win)

    def reaching(self, goals: np.ndarray, allowed: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The states that can reach `goals` by `allowed` rows, nearest first, and for each a row that leads on."""
        allowed = np.ones(len(self.owners), bool) if allowed is None else allowed
        return _reaching(self._first, self._rows, self.owners, goals, allowed)

    def avoiding(self, bad: np.ndarray, allowed: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The states that can surely keep out of `bad` by `allowed` rows, and the rows that do so."""
        allowed = np.ones(len(self.owners), bool) if allowed is None else allowed.copy()
        return _avoiding(self._first, self._rows, self.owners, bad, allowed), allowed

    def end_components(self, within: np.ndarray, allowed: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """A number for each state, shared just within a maximal end component, and the rows that stay in one."""
        mdp = self.mdp
        component = np.arange(mdp.size + 2)
        while True:
            staying, allowed = self.avoiding(~within, allowed)
            if not allowed.any():
                return np.arange(mdp.size + 2), allowed
            first, targets = _edges(mdp.first_entry, mdp.targets, self.owners, allowed, mdp.size + 2)
            edges = csr_array((np.ones(len(targets)), targets, first), shape=(mdp.size + 2,) * 2)
            component = connected_components(edges, connection="strong")[1]
            if not _drop_leaving(mdp.first_entry, mdp.targets, self.owners, component, allowed):
                return component, allowed
            within = staying


def regrouped(mdp: MDP, group: np.ndarray, size: int) -> tuple[MDP, np.ndarray]:
    """The MDP over `size` groups of states, and the old row of each new one. The next two groups are the ends.

    A row is taken again and again until it leaves its group, and is dropped if it never does.
    """
    group = group.astype(np.int32)
    _, members = _reversed(np.arange(mdp.size + 1, dtype=np.int32), group[: mdp.size], size + 2)  # a counting sort
    *arrays, origins = _regroup(*mdp, group, members, size)
    return MDP(*arrays), origins


@kernel
def _reversed(first_entry: Any, targets: Any, size: int) -> tuple[Any, Any]:
    first = np.zeros(size + 2, np.int64)
    for target in targets:
        first[target + 2] += 1
    first, rows = np.cumsum(first), np.empty(len(targets), np.int32)
    for row in range(len(first_entry) - 1):
        for entry in range(first_entry[row], first_entry[row + 1]):
            rows[first[targets[entry] + 1]] = row
            first[targets[entry] + 1] += 1
    return first[:-1], rows


@kernel
def _reaching(first: Any, rows: Any, owners: Any, goals: Any, allowed: Any) -> tuple[Any, Any]:
    seen, queue, way = goals.copy(), np.empty(len(goals), np.int32), np.full(len(goals), -1, np.int32)
    start, end = 0, goals.sum()
    queue[:end] = np.flatnonzero(goals)
    while start < end:
        for row in rows[first[queue[start]] : first[queue[start] + 1]]:
            if allowed[row] and not seen[owners[row]]:
                seen[owners[row]], way[owners[row]], queue[end] = True, row, owners[row]
                end += 1
        start += 1
    return queue[goals.sum() : end], way


@kernel
def _avoiding(first: Any, rows: Any, owners: Any, bad: Any, allowed: Any) -> Any:
    ways = np.zeros(len(bad), np.int32)
    ways[-2:] = ~bad[-2:]
    for row in range(len(owners)):
        allowed[row] &= not bad[owners[row]]
        ways[owners[row]] += allowed[row]
    queue, start, end = np.empty(len(bad), np.int32), 0, (ways == 0).sum()
    queue[:end] = np.flatnonzero(ways == 0)
    while start < end:
        for row in rows[first[queue[start]] : first[queue[start] + 1]]:
            if allowed[row]:
                allowed[row] = False
                ways[owners[row]] -= 1
                if ways[owners[row]] == 0:
                    queue[end] = owners[row]
                    end += 1
        start += 1
    return ways > 0


@kernel
def _edges(first_entry: Any, targets: Any, owners: Any, allowed: Any, size: int) -> tuple[Any, Any]:
    first, kept, count = np.zeros(size + 1, np.int32), np.empty_like(targets), 0
    latest = np.full(size, -1, np.int32)
    for row in np.flatnonzero(allowed):
        for target in targets[first_entry[row] : first_entry[row + 1]]:
            if latest[target] != owners[row]:
                latest[target], kept[count] = owners[row], target
                first[owners[row] + 1] += 1
                count += 1
    return np.cumsum(first).astype(np.int32), kept[:count].copy()


@kernel
def _drop_leaving(first_entry: Any, targets: Any, owners: Any, component: Any, allowed: Any) -> bool:
    dropped = False
    for row in np.flatnonzero(allowed):
        for target in targets[first_entry[row] : first_entry[row + 1]]:
            if component[target] != component[owners[row]]:
                allowed[row], dropped = False, True
    return dropped


@kernel
def _regroup(
    first_row: Any, first_entry: Any, targets: Any, probabilities: Any, group: Any, members: Any, size: int
) -> tuple[Any, ...]:
    new_rows, origins = np.zeros(size + 1, np.int32), np.empty(len(first_entry), np.int32)
    new_entries, new_targets = np.zeros_like(first_entry), np.empty_like(targets)
    new_probabilities = np.empty_like(probabilities)
    rows = entries = 0
    for state in members:
        own = group[state]
        if own >= size:
            break
        for row in range(first_row[state], first_row[state + 1]):
            start, leaving = entries, 0.0
            for entry in range(first_entry[row], first_entry[row + 1]):
                if group[uint32(targets[entry])] != own:
                    new_targets[entries] = group[uint32(targets[entry])]
                    new_probabilities[entries] = probabilities[entry]
                    leaving += probabilities[entry]
                    entries += 1
            if entries > start:
                for entry in range(start, entries):
                    new_probabilities[entry] /= leaving
                origins[rows] = row
                rows += 1
                new_entries[rows] = entries
                new_rows[own + 1] += 1
    new_rows = np.cumsum(new_rows).astype(np.int32)
    return new_rows, new_entries[: rows + 1], new_targets[:entries], new_probabilities[:entries], origins[:rows]
