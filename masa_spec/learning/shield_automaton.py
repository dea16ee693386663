"""The automaton of the properties that a shield keeps, and why there may be none."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from masa_spec.analysis.model_checking.monitor_table import MonitorTable, monitor_table, most_rows
from masa_spec.analysis.model_checking.objectives import Letters
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.spec import Spec
from masa_spec.util.text import listed


def shield_automaton(spec: Spec, letters: Letters, horizon: int | None) -> MonitorTable:
    """Rows count the positions only if the time limit can fail a property, or end a chance constraint's risk."""
    timed = any(prop.can_fail_at_end() for prop in spec.properties.values()) or any(b.is_chance for b in spec.budgets)
    try:
        table = monitor_table(spec, letters, horizon if timed else None)
    except TooLarge:
        raise UsageError(
            f"{listed(spec.names)} can be in over {most_rows(letters):,} states, too many to shield in this "
            "model: take fewer `properties`, shorter deadlines or a shorter time limit, and no discount"
        ) from None
    _check_no_endless_wait(spec, table)
    return table


def _check_no_endless_wait(spec: Spec, table: MonitorTable) -> None:
    moves = table.moves
    sources, letters = np.nonzero(table.waiting[:, None] & ~table.final[moves])
    targets = moves[sources, letters]
    graph = csr_array((np.ones(len(sources)), (sources, targets)), (len(moves),) * 2)
    if (sources == targets).any() or connected_components(graph, connection="strong")[0] < len(moves):
        waits = [rule.name for rule in spec.rules if rule.must_happen]
        raise UsageError(
            f"no shield can keep {listed(waits)}, which an agent could put off for ever: give it a deadline, "
            "give the environment a time limit, or leave it out of `properties`"
        )
