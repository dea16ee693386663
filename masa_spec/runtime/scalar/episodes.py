"""Steps a monitor through a whole episode of label sets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.runtime.vocabulary import Labels, Trace
from masa_spec.util.text import shorten


class Recording(NamedTuple):
    """An episode as a monitor read it: with its hidden labels, the signals that budgets need, and perhaps margins."""

    trace: Trace
    signals: Sequence[Any] | None = None
    terminated: bool = False

    @classmethod
    def of_rows(cls, names: Sequence[str], labels: Any, signals: Mapping[str, Any], terminated: bool) -> Self:
        """From a row of `labels` for each position, with a column for each of `names`."""
        trace = [frozenset(compress(names, row)) for row in labels.tolist()]
        columns = {name: column.tolist() for name, column in signals.items()}
        return cls(trace, _by_position(columns, len(trace)) if columns else None, terminated)

    def replay(self, monitor: Monitor, ends: bool = True) -> Iterator[int]:
        """Yields each position once it is read. Unless it `ends`, the episode is left running."""
        for at, labels in enumerate(self.trace):
            signals = None if self.signals is None else self.signals[at]
            if ends and at == len(self.trace) - 1:
                monitor.end(labels, signals, self.terminated)
            else:
                monitor.advance(labels, signals)
            yield at


def run_episode(
    monitor: Monitor,
    trace: Iterable[Labels],
    signals: Any,
    terminated: bool,
    after_each: Callable[[], object] | None = None,
) -> None:
    """`signals` is None, a mapping for each position, or a sequence for each name."""
    if isinstance(trace, str | Mapping) or not isinstance(trace, Iterable):
        raise LabelError(f"an episode is a sequence of label sets, not {shorten(repr(trace))}")
    if terminated not in (True, False):
        raise UsageError(f"terminated={shorten(repr(terminated))} is not True or False")
    if signals is not None:
        trace = list(trace)
        signals = _by_position(signals, len(trace))
    last = -1
    if terminated:  # which the last step must know
        trace = [labels.copy() if isinstance(labels, set | list | dict) else labels for labels in trace]
        last = len(trace) - 1
    try:
        for at, labels in enumerate(trace):
            monitor.step(labels, False, None if signals is None else signals[at], at == last)
            if after_each is not None:
                after_each()
    except LabelError as error:
        raise LabelError(f"at position {monitor.position + 1}: {error}") from None
    if monitor.position < 0:
        raise LabelError("the episode is empty: it has at least position 0, which is what `reset` shows")
    if not terminated:
        monitor.finish()


def _by_position(signals: Any, length: int) -> Any:
    if isinstance(signals, Mapping):
        if len({len(column) for column in signals.values()}) > 1:
            raise UsageError("the sequences in `signals` differ in length")
        signals = [dict(zip(signals, row, strict=True)) for row in zip(*signals.values(), strict=True)]
    if len(signals) != length:
        raise UsageError(f"the episode has {length} positions, but `signals` has {len(signals)}")
    return signals
