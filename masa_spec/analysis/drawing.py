"""Automata and timelines, as matplotlib figures. Names are drawn as text, never as mathematics."""

import io
import textwrap
from collections import Counter
from typing import Any

from masa_spec.analysis.explaining import Timeline
from masa_spec.diagnostics import MissingLibraryError, UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.rules import Automaton
from masa_spec.wording import printable, shorten

try:
    from matplotlib.figure import Figure
    from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
except ImportError as error:
    raise MissingLibraryError("drawing needs matplotlib: pip install matplotlib") from error

MOST_STATES = 40
_COLOURS = {Verdict.PENDING: "#eceff1", Verdict.SATISFIED: "#a5d6a7", Verdict.VIOLATED: "#ef9a9a"}
_RADIUS, _COLUMN, _ROW = 0.25, 2.0, 1.6  # inches


def draw(subject: Automaton | Timeline) -> Figure:
    """Save the figure with `.savefig("name.svg")` or `.png`."""
    if not isinstance(subject, Automaton | Timeline):
        raise UsageError(f"draw takes spec[name].automaton or the result of explain, not {shorten(repr(subject))}")
    return _automaton(subject) if isinstance(subject, Automaton) else _timeline(subject)


def save(figure: Figure, target: Any, kind: str) -> None:
    """`kind` is "svg" or "png"."""
    figure.savefig(target, format=kind, dpi=130, bbox_inches="tight", metadata={"Date": None})


def as_svg(figure: Figure) -> str:
    save(figure, text := io.StringIO(), "svg")
    return text.getvalue()


def _canvas(left: float, right: float, bottom: float, top: float, scale: float = 1.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=((right - left) * scale, (top - bottom) * scale))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    return figure, axes


def _write(axes: Any, x: float, y: float, text: str, **style: Any) -> None:
    lines = "\n".join(map(printable, text.split("\n")))
    axes.text(x, y, lines, **{"ha": "center", "va": "center", "size": 9, "parse_math": False} | style)


def _automaton(automaton: Automaton) -> Figure:
    if automaton.num_states > MOST_STATES:
        raise UsageError(
            f"`{automaton.rule.name}` has {automaton.num_states} states, and at most {MOST_STATES} are drawn: choose "
            "others with --property or, in Python, lay out its automaton's `to_dot()` with Graphviz"
        )
    edges = automaton.edges()
    # Columns by distance from the start. The numbering is breadth-first, so each state's is known when it is reached.
    column = {0: 0}
    for state, outgoing in enumerate(edges):
        for edge in outgoing:
            column.setdefault(edge.target, column[state] + 1)
    heights, used, places = Counter(column.values()), Counter[int](), {}
    for state in range(automaton.num_states):
        places[state] = complex(
            column[state] * _COLUMN, ((heights[column[state]] - 1) / 2 - used[column[state]]) * _ROW
        )
        used[column[state]] += 1
    arcs = [
        (state, edge, _bend(places, state, edge.target)) for state, outgoing in enumerate(edges) for edge in outgoing
    ]
    spots = [*places.values(), *(_midpoint(places[s], places[e.target], bend) for s, e, bend in arcs)]
    xs, ys = [spot.real for spot in spots], [spot.imag for spot in spots]
    figure, axes = _canvas(min(xs) - 1, max(xs) + 0.9, min(ys) - 1.1, max(ys) + 1.1)
    arrow: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 11, "shrinkB": 72 * _RADIUS + 1, "linewidth": 0.9}
    axes.add_patch(FancyArrowPatch((-0.75, 0), (0, 0), color="#37474f", **arrow))
    for state, (guard, target, costs), bend in arcs:
        start, end, colour = places[state], places[target], "#c62828" if costs else "#37474f"
        spot, style = _midpoint(start, end, bend), {"shrinkA": arrow["shrinkB"], "connectionstyle": f"arc3,rad={bend}"}
        if state == target:
            side = -1 if costs != (start.imag < 0) else 1  # away from the other rows; a costly loop opposite
            spot = start + side * 0.72j
            start, end = start + side * (-0.14 + 0.2j), start + side * (0.14 + 0.2j)
            style = {"shrinkA": 0, "shrinkB": 0, "connectionstyle": "arc3,rad=-2.4"}
        axes.add_patch(FancyArrowPatch((start.real, start.imag), (end.real, end.imag), color=colour, **arrow | style))
        text = textwrap.fill(shorten(guard, 120), 20) + "\ncost 1" * costs
        _write(axes, spot.real, spot.imag, text, color=colour, size=8, bbox={"color": "white", "pad": 1})
    for state, place in places.items():
        rings = (_RADIUS, 0.8 * _RADIUS) if automaton.accepts(state) else (_RADIUS,)
        for radius in rings:
            axes.add_patch(
                Circle((place.real, place.imag), radius, fc=_COLOURS[automaton.verdict(state)], ec="#37474f")
            )
        _write(axes, place.real, place.imag, str(state), size=11)
    return figure


def _bend(places: dict[int, complex], state: int, target: int) -> float:
    """Forward arcs bend up and backward ones down, so that no two lie on each other or cross a state."""
    span = abs(places[target] - places[state])
    return 0.0 if not span else -0.18 if span < 1.4 * _COLUMN else -0.32


def _midpoint(start: complex, end: complex, bend: float) -> complex:
    return (start + end) / 2 - 0.5j * bend * (end - start)


def _timeline(timeline: Timeline) -> Figure:
    positions = timeline.shown_positions()
    labels = [name for name in timeline.labels if any(name in timeline.trace[at] for at in positions)]
    rows = [*labels, None, *timeline.verdicts]
    margin = 1 + 0.32 * max(len(shorten(name or "", 40)) for name in rows)
    figure, axes = _canvas(-margin, len(positions) + 0.3, -len(rows), 1.8, scale=0.27)
    for x, at in enumerate(positions):
        skips = x and at > positions[x - 1] + 1
        _write(axes, x + 0.5, 1.3, str(at), size=7 if at < 1000 else 5, color="#546e7a")
        axes.plot([x, x] * bool(skips), [-len(rows), 1] * bool(skips), "k:", linewidth=1)
    for y, name in ((-row, name) for row, name in enumerate(rows) if name is not None):
        _write(
            axes,
            -0.3,
            y + 0.45,
            shorten(name, 40),
            ha="right",
            weight="bold" if name in timeline.verdicts else "normal",
        )
        cause = timeline.causes.get(name)
        marks = {cause.triggered_at: "▶", cause.violated_at: "✕"} if cause else {}
        for x, at in enumerate(positions):
            on = "#42a5f5" if name in timeline.trace[at] else "#fafafa"
            colour = _COLOURS[timeline.verdicts[name][at]] if name in timeline.verdicts else on
            axes.add_patch(Rectangle((x + 0.05, y), 0.9, 0.9, color=colour))
            _write(axes, x + 0.5, y + 0.42, marks.get(at, ""))
    return figure
