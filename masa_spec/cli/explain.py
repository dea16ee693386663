"""`masa-spec explain` and `masa-spec draw`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile
from masa_spec.cli.output import print_json, print_table
from masa_spec.cli.run import EpisodeColumn, TimeColumn, TimeUnit
from masa_spec.diagnostics import UsageError
from masa_spec.spec import Spec
from masa_spec.syntax.english import English
from masa_spec.syntax.parser import parse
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
    """Say what properties mean in words, and show why an episode of a log fails or, with no log, shortest examples."""
    spec = _selected(common.load_spec(file, const, max_states), properties)
    readings = _readings(spec)
    if log is None:
        examples = {name: _examples(spec, name) for name in spec.names}
        if as_json:
            print_json({"properties": examples, "readings": readings})
        else:
            rows = ([name, *(text or "(none)" for text in found.values())] for name, found in examples.items())
            print_table(["property", "satisfied by", "violated by"], rows)
            _print_readings(readings)
        return True
    name, timeline = _timeline(spec, log, episode, episode_column, time_column, time_unit)
    if as_json:
        causes = {prop: cause._asdict() for prop, cause in timeline.causes.items()}
        verdicts = {prop: [verdict.name for verdict in column] for prop, column in timeline.verdicts.items()}
        labels = list(map(sorted, timeline.trace))
        data = {"episode": name, "labels": labels, "verdicts": verdicts, "causes": causes, "margins": timeline.margins}
        print_json(data | {"readings": readings})
    else:
        print(f"Episode {printable(name)}:\n{timeline}")
        _print_readings({prop: readings[prop] for prop in timeline.causes})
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
    from masa_spec.analysis.example_episodes import example_episode

    return {"satisfying": example_episode(spec, name, False), "violating": example_episode(spec, name, True)}


def _readings(spec: Spec) -> dict[str, str]:
    english = English(parse(spec.module.source), spec.module)
    return {name: english.of_name(name) for name in spec.names}


def _print_readings(readings: dict[str, str]) -> None:
    if readings:
        print("\nIn words:")
    for name, reading in readings.items():
        print(printable(f"{name}: {reading}"))
