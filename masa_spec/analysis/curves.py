"""The numbers behind an episode's verdicts: each signal beside its thresholds, and each property's margin."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from masa_spec.ir.missing import hidden_label
from masa_spec.ir.nodes import Node, Op
from masa_spec.robustness.online import EpisodeMargins
from masa_spec.runtime.predicates.margins import margin_signal, measured_labels, side_signal, sides_of
from masa_spec.runtime.scalar.episodes import Recording
from masa_spec.spec import Spec
from masa_spec.util.text import shorten

MOST_SIGNALS = 8
_BARS, _WIDTH = "▁▂▃▄▅▆▇█", 40


class SignalCurve(NamedTuple):
    """`thresholds` has what each label compares it with. All are NaN where a reading is missing."""

    name: str
    values: list[float]
    thresholds: dict[str, list[float]]


def has_numbers(spec: Spec, recording: Recording) -> bool:
    """Whether the episode was read `with_sides`."""
    first = (recording.signals or [None])[0] or ()
    measured, definitions = measured_labels(spec.module), spec.module.definitions
    needed = [side_signal(name, 0) if sides_of(definitions[name]) else margin_signal(name) for name in measured]
    return bool(needed) and all(signal in first for signal in needed)


def signal_curves(spec: Spec, recording: Recording) -> list[SignalCurve]:
    """A label that is more than one comparison is shown by its margin, whose threshold is 0."""

    def column(label: str, signal: str) -> list[float]:
        rows = zip(recording.trace, recording.signals or (), strict=True)
        return [math.nan if hidden_label(label) in labels else signals[signal] for labels, signals in rows]

    curves: dict[Node, SignalCurve] = {}
    for label in filter(measured_labels(spec.module).__contains__, spec.labels_read):
        definition = spec.module.definitions[label]
        if not (sides := sides_of(definition)):
            zeros = [0.0] * len(recording.trace)
            curves[definition] = SignalCurve(label, column(label, margin_signal(label)), {label: zeros})
            continue
        if sides[0] not in curves:
            name = str(sides[0].value) if sides[0].op in (Op.READ, Op.SIGNAL) else label
            curves[sides[0]] = SignalCurve(name, column(label, side_signal(label, 0)), {})
        curves[sides[0]].thresholds[label] = column(label, side_signal(label, 1))
    return list(curves.values())


def margin_curves(spec: Spec, recording: Recording) -> dict[str, list[float]]:
    if (code := spec.reported_code) is None:
        return {}
    monitor, margins = spec.monitor(), EpisodeMargins(code, spec.vocabulary.with_margins)
    curves: dict[str, list[float]] = {name: [] for name in code.program.names}
    for at in recording.replay(monitor):
        margins.advance(monitor, recording.signals and recording.signals[at], monitor.ended and recording.terminated)
        for name, curve in curves.items():
            curve.append(margins.of(monitor, name))
    return curves


def as_rows(signals: Sequence[SignalCurve], margins: dict[str, list[float]]) -> list[list[str]]:
    """For a terminal."""
    rows = []
    for name, values, thresholds in signals[:MOST_SIGNALS]:
        against = ", ".join(dict.fromkeys(map(_extent, thresholds.values())))
        rows.append([shorten(name, 40), _bars(values), f"{_extent(values)}, against {against}"])
    for name, values in margins.items():
        rows.append([f"margin of {shorten(name, 30)}", _bars(values), f"ends at {values[-1]:.4g}"])
    return rows


def plot(
    figure: Any, signals: Sequence[SignalCurve], margins: dict[str, list[float]], violated_at: dict[str, int]
) -> None:
    """Adds a panel for each below what `figure` has."""
    from masa_spec.canvas import COLOURS, as_text, panels_below  # which loads matplotlib

    panels = panels_below(figure, len(signals[:MOST_SIGNALS]) + len(margins))
    for axes, (name, values, thresholds) in zip(panels, signals[:MOST_SIGNALS], strict=False):
        axes.plot(_finite(values), color="#1e88e5", linewidth=1.2)
        for label, limits in thresholds.items():
            axes.plot(_finite(limits), "--", linewidth=0.9, label=" " + as_text(shorten(label, 40)))
        axes.set_title(as_text(shorten(name, 60)), loc="left", size=9, parse_math=False)
        for text in axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7, frameon=False).get_texts():
            text.set_parse_math(False)
    for axes, (name, values) in zip(panels[::-1], reversed(margins.items()), strict=False):
        axes.plot(_finite(values), color="black", linewidth=1.2, drawstyle="steps-post")
        axes.axhline(0, color="#546e7a", linewidth=0.6)
        if name in violated_at:
            axes.axvspan(violated_at[name], len(values) - 0.5, color=COLOURS[-1], alpha=0.5, linewidth=0)
        title = f"margin of {as_text(shorten(name, 40))}, which ends at {values[-1]:.4g}"
        axes.set_title(title, loc="left", size=9, weight="bold", parse_math=False)


def _finite(values: Sequence[float]) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _extent(values: Sequence[float]) -> str:
    known = [value for value in values if value == value]
    return " to ".join(dict.fromkeys(f"{end(known):.4g}" for end in (min, max))) if known else "missing"


def _bars(values: Sequence[float]) -> str:
    """Each bar stands for a stretch of positions, by its item that lies furthest from the middle."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high, bars = min(finite), max(finite), ""
    for stretch in np.array_split(np.clip(values, low, high), min(len(values), _WIDTH)):
        shares = (stretch[~np.isnan(stretch)] / 2 - low / 2) / (high / 2 - low / 2 or 1)
        bars += _BARS[round(7 * shares[abs(shares - 0.5).argmax()])] if len(shares) else " "
    return bars
