"""A report as one HTML page, with no script and nothing to fetch. report.html is its template."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from masa_spec.analysis.explaining import explain_recording
from masa_spec.analysis.statistical.charts import Curve, Gauge, Histogram, Scale, curve, histogram, stretches
from masa_spec.analysis.statistical.estimates import Estimate
from masa_spec.analysis.statistical.samples import Episode, FailedEpisode
from masa_spec.analysis.timeline import Cause
from masa_spec.ir.properties import Verdict
from masa_spec.spec import Spec
from masa_spec.util.text import counted, printable

_MOST_LABELS = 16  # in one timeline
_MOST_ROWS = 200  # in the table of episodes


class FailureChart(NamedTuple):
    """`labels`, `trigger` and `violated` have the stretches of the episode where each holds."""

    episode: Episode
    labels: dict[str, list[tuple[float, float]]]
    trigger: list[tuple[float, float]]
    violated: list[tuple[float, float]]
    value: Curve | None
    cause: Cause | None
    table: str


class Section(NamedTuple):
    """What the page shows of one property."""

    found: Estimate
    gauge: Gauge
    histograms: list[Histogram]
    failure: FailureChart | None


def page(report: Any) -> str:
    sections = []
    for name, found in report.items():
        limit, failure = _limit(report.spec, name), report.failures.get(name)
        scale = Scale(0, 1) if found.mean_value is None else Scale.over(0, limit, found.mean_value, *found.interval)
        chart = None if failure is None else _failure_chart(report.spec.select(name), failure)
        sections.append(
            Section(found, Gauge(scale, found.interval, limit), _histograms(report.spec, name, report.records), chart)
        )
    overall = [
        histogram("Return", [episode.reward for episode in report.records]),
        histogram("Length", [episode.steps for episode in report.records]),
    ]
    claims = [found.holds for found in report.values() if not found.is_query]
    return (
        _template()
        .render(
            report=report,
            sections=sections,
            overall=overall,
            rows=report.records[:_MOST_ROWS],
            claims=len(claims),
            failing=claims.count(False),
        )
        .lstrip()
    )


def _limit(spec: Spec | None, name: str) -> float | None:
    """What the interval is compared with."""
    bound = None if spec is None else spec[name].bound
    return None if bound is None or bound.limit is None else float(bound.limit)


def _histograms(spec: Spec | None, name: str, episodes: Sequence[Episode]) -> list[Histogram]:
    outcomes = [episode.outcomes[name] for episode in episodes]
    if spec is not None and spec[name] in spec.budgets:
        charts = [histogram("Value of an episode", [outcome.value for outcome in outcomes], spec[name].limit)]
    else:
        charts = [histogram("Cost of an episode", [outcome.cost for outcome in outcomes])]
    if positions := [outcome.violated_at for outcome in outcomes if outcome.violated_at is not None]:
        charts.append(histogram("Position of the first violation", positions))
    return charts


def _failure_chart(spec: Spec, failure: FailedEpisode) -> FailureChart:
    """`spec` has one property."""
    (name,), timeline = spec.names, explain_recording(spec, failure.recording)
    held = frozenset[str]().union(*timeline.trace)
    shown = dict.fromkeys([*spec.labels_read, *(label for label in spec.labels if label in held)])
    labels = {label: stretches([label in own for own in timeline.trace]) for label in list(shown)[:_MOST_LABELS]}
    violated, value = stretches([verdict is Verdict.VIOLATED for verdict in timeline.verdicts[name]]), None
    if spec.budgets:
        monitor = spec.monitor()
        value = curve([monitor.value(name) for _ in failure.recording.replay(monitor)], spec[name].limit)
    cause, trigger = timeline.causes.get(name), []
    if cause is not None and cause.triggered_at not in (None, cause.violated_at):
        trigger = stretches([at == cause.triggered_at for at in range(len(timeline.trace))])
    return FailureChart(failure.episode, labels, trigger, violated, value, cause, str(timeline))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "counted": counted, "plain": _plain}
    return environment.get_template("report.html")


def _printable(value: Any) -> Any:
    """Spells out what would be invisible, turn the text around, or fail to encode."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}".replace("inf", "∞")


def _plain(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {own}" for key, own in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)
