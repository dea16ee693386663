"""Learning curves, for the examples in this folder. Needs `matplotlib`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

# For each episode of one run: the step at which it ended, and a number for each panel.
Run = Sequence[Sequence[float]]


def plot(path: str, runs: Mapping[str, Sequence[Run]], panels: Mapping[str, float | None], window: int) -> None:
    """A line for each run, a colour for each agent. `panels` maps each title to a limit to draw, if it has one."""
    figure = Figure(figsize=(1.5 + 3 * len(panels), 3), layout="constrained")
    for column, (axes, title) in enumerate(
        zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True), 1
    ):
        for colour, (agent, seeds) in enumerate(runs.items()):
            for i, run in enumerate(map(np.array, seeds)):
                smooth = np.convolve(run[:, column], np.ones(min(window, len(run))) / min(window, len(run)), "valid")
                axes.plot(run[-len(smooth) :, 0], smooth, f"C{colour}", linewidth=1, label=None if i else agent)
        if panels[title] is not None:
            axes.axhline(panels[title], color="black", linestyle="--", linewidth=0.8)
        axes.set(title=title, xlabel="steps")
        axes.ticklabel_format(axis="x", scilimits=(0, 4))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=90)
