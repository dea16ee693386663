"""`masa-spec explain` and `masa-spec draw`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile
from masa_spec.cli.output import print_json, print_table
from masa_spec.cli.run import EpisodeColumn, TimeColumn, TimeUnit
from masa_spec.diagnostics import SpecError, UsageError
from masa_spec.spec import Spec
from masa_spec.util.text import listed, printable

Log = Annotated[Path | None, typer.Argument(help="Recorded episodes, as `run` takes them.")]
EpisodeName = Annotated[str | None, typer.Option(help="Which episode of the log. Default: the first that fails.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="An .svg or .png file. Default: FILE.svg.")]
Properties = Annotated[list[str] | None, typer.Option("--property", metavar="NAME", help="Only this property.")]


def explain(
    file: SpecFile,
    log: Log = None,
    episode: EpisodeName = None,
    episode_column: EpisodeColumn = None,
    time_column: TimeColumn = None,
    time_unit: TimeUnit = None,
    properties: Properties = None,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Show why an episode of a log fails or, with no log, a shortest episode that passes and one that fails."""
    spec = _selected(common.load_spec(file, const, max_states), properties)
    if log is None:
        examples = {name: _examples(spec, name) for name in spec.names}
        if as_json:
            print_json({"properties": examples})
        else:
            rows = ([name, *(text or "(none)" for text in found.values())] for name, found in examples.items())
            print_table(["property", "satisfied by", "violated by"], rows)
        return True
    name, timeline = _timeline(spec, log, episode, episode_column, time_column, time_unit)
    if as_json:
        causes = {prop: cause._asdict() for prop, cause in timeline.causes.items()}
        verdicts = {prop: [verdict.name for verdict in column] for prop, column in timeline.verdicts.items()}
        labels = list(map(sorted, timeline.trace))
        print_json(
            {"episode": name, "labels": labels, "verdicts": verdicts, "causes": causes, "margins": timeline.margins}
        )
    else:
        print(f"Episode {printable(name)}:\n{timeline}")
    return not timeline.causes


def draw(
    file: SpecFile,
    log: Log = None,
    output: Output = None,
    episode: EpisodeName = None,
    episode_column: EpisodeColumn = None,
    time_column: TimeColumn = None,
    time_unit: TimeUnit = None,
    properties: Properties = None,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
) -> bool:
    """Draw each property's automaton or, with a log, an episode's timeline."""
    spec, output = _selected(common.load_spec(file, const, max_states), properties), output or Path(f"{file.stem}.svg")
    if output.suffix.lower() not in (".svg", ".png"):
        raise UsageError(f"--output {output}: name an .svg or .png file")
    from masa_spec import canvas  # first, since it says what to do if matplotlib is missing

    # isort: split
    from matplotlib import rc_context

    if log is not None:
        subjects = {output: _timeline(spec, log, episode, episode_column, time_column, time_unit)[1]}
    elif rules := spec.rules:
        # A property's name may hold anything, so only a plain one goes into a file's name.
        names = [rule.name if rule.name.isidentifier() else str(i) for i, rule in enumerate(rules)]
        paths = [output.with_stem(f"{output.stem}-{name}") for name in names] if rules[1:] else [output]
        subjects = {path: rule.automaton for path, rule in zip(paths, rules, strict=True)}
    else:
        raise UsageError(f"{listed(spec.names)}: a budget has no automaton to draw")
    for path, figure in [(path, subject.figure()) for path, subject in subjects.items()]:
        with rc_context({"svg.hashsalt": "masa-spec"}):  # so that the same figure gives the same bytes
            canvas.save(figure, path, path.suffix[1:].lower())
        print(path)
    return True


def _selected(spec: Spec, names: list[str] | None) -> Spec:
    return spec.select(*names) if names else spec


def _timeline(spec: Spec, log: Path, episode: str | None, *columns: str | None) -> tuple[str, Any]:
    from masa_spec.analysis.explaining import explain_recording
    from masa_spec.logs.log_report import logged_episode

    options = dict(zip(("episode_column", "time_column", "time_unit"), columns, strict=True))
    name, recording = logged_episode(spec, log, episode, **options)
    return name, explain_recording(spec, recording)


def _examples(spec: Spec, name: str) -> dict[str, str | None]:
    from masa_spec.analysis.state_graph import shortest
    from masa_spec.analysis.timeline import show_trace

    if not all(rule.has_automaton for rule in spec.select(name).all_rules):
        return dict.fromkeys(("satisfying", "violating"), "(too large to search: give a log to explain)")
    examples: dict[str, str | None] = {}
    for outcome, fails in (("satisfying", False), ("violating", True)):
        try:
            trace = shortest(spec, [name], lambda failed, fails=fails: bool(failed) == fails, most=100_000)  # type: ignore[misc]
            examples[outcome] = trace and show_trace(trace, spec.labels)  # type: ignore[assignment]
        except (UsageError, SpecError):  # it needs signals or a model, or the search is too long
            examples[outcome] = "(not found)"
    return examples
