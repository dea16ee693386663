"""A minimal DFA as a matplotlib figure, laid out here so that it needs no Graphviz."""

import textwrap
from collections import Counter
from typing import Any

from masa_spec.automata import export
from masa_spec.automata.minimal_dfa import MinimalDFA
from masa_spec.canvas import COLOURS, Figure, blank, patches, write
from masa_spec.diagnostics import UsageError
from masa_spec.util.text import shorten

MOST_STATES = 40
_RADIUS, _COLUMN, _ROW = 0.25, 2.0, 1.6  # inches


def draw_dfa(minimal: MinimalDFA) -> Figure:
    if minimal.size > MOST_STATES:
        raise UsageError(
            f"`{minimal.context.rule.name}` has {minimal.size} states, and at most {MOST_STATES} are drawn: choose "
            "others with --property or, in Python, lay out its automaton's `to_dot()` with Graphviz"
        )
    edges = export.edges(minimal)
    # Columns by distance from the start. The numbering is breadth-first, so each state's is known when it is reached.
    column = {0: 0}
    for state, outgoing in enumerate(edges):
        for edge in outgoing:
            column.setdefault(edge.target, column[state] + 1)
    heights, used, places = Counter(column.values()), Counter[int](), {}
    for state in range(minimal.size):
        row = (heights[column[state]] - 1) / 2 - used[column[state]]
        places[state] = complex(column[state] * _COLUMN, row * _ROW)
        used[column[state]] += 1
    arcs = [(state, edge, _bend(places, state, edge.target)) for state, own in enumerate(edges) for edge in own]
    spots = [*places.values(), *(_midpoint(places[s], places[e.target], bend) for s, e, bend in arcs)]
    xs, ys = [spot.real for spot in spots], [spot.imag for spot in spots]
    figure, axes = blank(min(xs) - 1, max(xs) + 0.9, min(ys) - 1.1, max(ys) + 1.1)
    arrow: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 11, "shrinkB": 72 * _RADIUS + 1, "linewidth": 0.9}
    axes.add_patch(patches.FancyArrowPatch((-0.75, 0), (0, 0), color="#37474f", **arrow))
    for state, (guard, target, costs), bend in arcs:
        start, end, colour = places[state], places[target], "#c62828" if costs else "#37474f"
        spot, style = _midpoint(start, end, bend), {"shrinkA": arrow["shrinkB"], "connectionstyle": f"arc3,rad={bend}"}
        if state == target:
            side = -1 if costs != (start.imag < 0) else 1  # away from the other rows; a costly loop opposite
            spot = start + side * 0.72j
            start, end = start + side * (-0.14 + 0.2j), start + side * (0.14 + 0.2j)
            style = {"shrinkA": 0, "shrinkB": 0, "connectionstyle": "arc3,rad=-2.4"}
        ends = (start.real, start.imag), (end.real, end.imag)
        axes.add_patch(patches.FancyArrowPatch(*ends, color=colour, **arrow | style))
        text = textwrap.fill(shorten(guard, 120), 20) + ("\ncost 1" if costs else "")
        write(axes, spot.real, spot.imag, text, color=colour, size=8, bbox={"color": "white", "pad": 1})
    for state, place in places.items():
        rings = (_RADIUS, 0.8 * _RADIUS) if minimal.is_accepting(state) else (_RADIUS,)
        for radius in rings:
            fill = COLOURS[minimal.verdict(state)]
            axes.add_patch(patches.Circle((place.real, place.imag), radius, fc=fill, ec="#37474f"))
        write(axes, place.real, place.imag, str(state), size=11)
    return figure


def _bend(places: dict[int, complex], state: int, target: int) -> float:
    """Forward arcs bend up and backward ones down, so that no two lie on each other or cross a state."""
    span = abs(places[target] - places[state])
    return 0.0 if not span else -0.18 if span < 1.4 * _COLUMN else -0.32


def _midpoint(start: complex, end: complex, bend: float) -> complex:
    return (start + end) / 2 - 0.5j * bend * (end - start)
