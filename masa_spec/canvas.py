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

__all__ = ["COLOURS", "Figure", "as_svg", "blank", "patches", "save", "write"]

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


def write(axes: Any, x: float, y: float, text: str, **style: Any) -> None:
    lines = "\n".join(map(printable, text.split("\n")))
    axes.text(x, y, lines, **{"ha": "center", "va": "center", "size": 9, "parse_math": False} | style)
