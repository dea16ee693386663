"""One episode of a log, as label sets."""

import os

import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.logs.log_report import log_chunks, run_log
from masa_spec.runtime.vocabulary import Trace
from masa_spec.spec import Spec


def logged_episode(spec: Spec, log: os.PathLike[str], name: str | None) -> tuple[str, Trace, list[dict[str, float]]]:
    """Its name, labels and signals. With no `name`, the first that fails a property, or else the very first."""
    first: dict[bool, str] = {}

    def note(names: list[str], properties: dict) -> None:
        failed = np.any([~fields.satisfied for fields in properties.values()], axis=0)
        first.setdefault(bool(failed.any()), names[failed.argmax()])

    run_log(spec, log, on_episodes=note)
    name = name or first.get(True) or first[False]
    labels, trace, signals, current = np.array(spec.labels, object), [], [], None
    for chunk in log_chunks(spec, log, None, None, int):
        starts = [0, *chunk.opens, len(chunk.labels)]
        for episode, start, end in zip([current, *chunk.episodes], starts, starts[1:], strict=False):
            for row in range(start, end) if episode == name else ():
                trace.append(frozenset(labels[chunk.labels[row]]))
                signals.append({signal: float(chunk.signals[signal][row]) for signal in spec.signals_read})
        current = chunk.episodes[-1] if chunk.episodes else current
    if not trace:
        raise UsageError(f"the log has no episode {name}")
    return name, trace, signals
