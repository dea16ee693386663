"""What `explain` gives, as a table and as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from masa_spec.analysis import curves
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.automaton import Automaton
from masa_spec.runtime.vocabulary import Trace
from masa_spec.syntax.keywords import written
from masa_spec.util.text import aligned, listed, printable, shorten

_CONTEXT = 8  # positions shown around each that matters


class Cause(NamedTuple):
    """`conjunct` is the part of a rule that failed, and `triggered_at` the position whose demand it did not meet."""

    violated_at: int
    conjunct: str | None
    triggered_at: int | None
    reason: str


@dataclass(frozen=True)
class Timeline:
    """An episode's labels, each property's verdict at each position, and the cause of each violation.

    `missing` has the labels that are missing at each of the first positions. An episode of readings also has the
    `signals` that its labels compare, and the `margins` after each position.
    """

    labels: tuple[str, ...]
    trace: Trace
    verdicts: dict[str, list[Verdict]]
    causes: dict[str, Cause]
    expectations: tuple[str, ...] = ()
    missing: Sequence[Sequence[str]] = ()
    signals: Sequence[curves.SignalCurve] = ()
    margins: dict[str, list[float]] = field(default_factory=dict)

    def shown_positions(self) -> list[int]:
        """All of a short episode; of a long one, its ends and what lies around each cause."""
        length = len(self.trace)
        if length <= 5 * _CONTEXT:
            return list(range(length))
        places = {0, length - 1}
        for cause in self.causes.values():
            places |= {cause.violated_at, cause.triggered_at or 0}
        return sorted({near for at in places for near in range(max(at - _CONTEXT, 0), min(at + _CONTEXT + 1, length))})

    def __str__(self) -> str:
        rows, previous = [["", "labels", *self.verdicts]], -1
        for at in self.shown_positions():
            if at > previous + 1:
                rows.append(["..."])
            rows.append([str(at), _set(self.trace[at], self.labels), *(self._cell(name, at) for name in self.verdicts)])
            previous = at
        reasons = [f"{name} is violated at position {c.violated_at}: {c.reason}." for name, c in self.causes.items()]
        reasons += [f"{name} bounds an expectation, which one episode cannot decide." for name in self.expectations]
        notes = [f"Missing at position {at}: {listed(names)}." for at, names in enumerate(self.missing) if names]
        numbers = [*aligned(curves.as_rows(self.signals, self.margins)), ""] if self.signals or self.margins else []
        return "\n".join(
            [*aligned(rows), "", *numbers, *map(printable, notes + (reasons or ["Every property is satisfied."]))]
        )

    def figure(self) -> Any:
        """The timeline as a matplotlib figure."""
        from masa_spec.canvas import COLOURS, blank, patches, write  # which loads matplotlib

        positions = self.shown_positions()
        labels = [name for name in self.labels if any(name in self.trace[at] for at in positions)]
        rows = [*labels, None, *self.verdicts]
        margin = 1 + 0.32 * max(len(shorten(name or "", 40)) for name in rows)
        figure, axes = blank(-margin, len(positions) + 0.3, -len(rows), 1.8, scale=0.27)
        for x, at in enumerate(positions):
            write(axes, x + 0.5, 1.3, str(at), size=7 if at < 1000 else 5, color="#546e7a")
            if x and at > positions[x - 1] + 1:
                axes.plot([x, x], [-len(rows), 1], "k:", linewidth=1)
        for row, name in enumerate(rows):
            if name is None:
                continue
            weight = "bold" if name in self.verdicts else "normal"
            write(axes, -0.3, 0.45 - row, shorten(name, 40), ha="right", weight=weight)
            cause = self.causes.get(name)
            marks = {cause.triggered_at: "▶", cause.violated_at: "✕"} if cause else {}
            for x, at in enumerate(positions):
                on = "#42a5f5" if name in self.trace[at] else "#fafafa"
                colour = COLOURS[self.verdicts[name][at]] if name in self.verdicts else on
                axes.add_patch(patches.Rectangle((x + 0.05, -row), 0.9, 0.9, color=colour))
                write(axes, x + 0.5, 0.42 - row, marks.get(at, ""))
        if self.signals or self.margins:
            curves.plot(
                figure, self.signals, self.margins, {name: own.violated_at for name, own in self.causes.items()}
            )
        return figure

    def _repr_svg_(self) -> str:
        from masa_spec.canvas import as_svg

        return as_svg(self.figure())

    def _cell(self, name: str, at: int) -> str:
        cause, verdict = self.causes.get(name), self.verdicts[name][at]
        if cause is not None and at in (cause.violated_at, cause.triggered_at):
            return "VIOLATED" if at == cause.violated_at else "trigger"
        return "." if verdict is Verdict.PENDING else verdict.name.lower()


def draw(subject: Automaton | Timeline) -> Any:
    """A matplotlib figure. Save it with `.savefig("name.svg")` or `.png`."""
    if not isinstance(subject, Automaton | Timeline):
        raise UsageError(f"draw takes spec[name].automaton or the result of explain, not {shorten(repr(subject))}")
    return subject.figure()


def show_trace(trace: Trace, labels: Sequence[str]) -> str:
    """An episode, as a `test` statement writes it."""
    runs = ((letter, len(list(run))) for letter, run in groupby(trace))
    return " ".join(_set(letter, labels) + (f"*{count}" if count > 1 else "") for letter, count in runs)


def _set(letter: frozenset[str], labels: Sequence[str]) -> str:
    return "{" + ", ".join(map(written, [n for n in labels if n in letter] + sorted(letter.difference(labels)))) + "}"
