"""What the matplotlib figures share. Names are drawn as text, never as mathematics."""

import io
from typing import Any

from masa_spec.diagnostics import MissingLibraryError
from masa_spec.util.text import printable

try:
    from matplotlib import patches
    from matplotlib.figure import Figure
except ImportError as error:
    raise MissingLibraryError("drawing needs matplotlib: pip install matplotlib") from error

__all__ = ["COLOURS", "Figure", "as_svg", "as_text", "blank", "panels_below", "patches", "save", "write"]

COLOURS = ("#eceff1", "#a5d6a7", "#ef9a9a")  # of each verdict


def save(figure: Figure, target: Any, kind: str) -> None:
    """`kind` is "svg" or "png"."""
    figure.savefig(target, format=kind, dpi=130, bbox_inches="tight", metadata={"Date": None})


def as_svg(figure: Figure) -> str:
    save(figure, text := io.StringIO(), "svg")
    return text.getvalue()


def blank(left: float, right: float, bottom: float, top: float, scale: float = 1.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=((right - left) * scale, (top - bottom) * scale))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    return figure, axes


def panels_below(figure: Figure, count: int) -> list[Any]:
    """Makes `figure` taller, and gives new axes that share the position."""
    (width, height), step, panels = figure.get_size_inches(), 1.25, list[Any]()
    whole_width, whole_height = max(width, 8.0), height + count * step + 0.3
    figure.set_size_inches(whole_width, whole_height)
    figure.axes[0].set_position((0, 1 - height / whole_height, width / whole_width, height / whole_height))
    for row in reversed(range(count)):
        box = 0.07, (0.4 + row * step) / whole_height, 0.72, 0.8 / whole_height
        panels.append(figure.add_axes(box, sharex=panels[0] if panels else None))
        panels[-1].tick_params(labelsize=7, labelbottom=row == 0)
    panels[-1].set_xlabel("position", size=8)
    return panels


def as_text(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def write(axes: Any, x: float, y: float, text: str, **style: Any) -> None:
    axes.text(x, y, as_text(text), **{"ha": "center", "va": "center", "size": 9, "parse_math": False} | style)
