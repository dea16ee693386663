"""`masa-spec run`."""

import json
import math
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile
from masa_spec.cli.output import HOLDS, print_table, progress_bar
from masa_spec.ir.properties import Verdict
from masa_spec.util.text import counted, printable

Log = Annotated[Path, typer.Argument(help="A CSV, JSON Lines, Parquet or NPZ file, or a Minari dataset's folder.")]
EpisodeColumn = Annotated[str | None, typer.Option(help="The column that names each row's episode.")]
TimeColumn = Annotated[str | None, typer.Option(help="Resample the log by this column, to the spec's period.")]
TimeUnit = Annotated[str | None, typer.Option(help="Of the time column's numbers: s, ms, us or ns.")]


def run(
    file: SpecFile,
    log: Log,
    episode_column: EpisodeColumn = None,
    time_column: TimeColumn = None,
    time_unit: TimeUnit = None,
    confidence: Annotated[float, typer.Option(help="Of the interval that decides each bound.")] = 0.99,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Check recorded episodes, and report how many fail each property, and where first."""
    spec = common.load_spec(file, const, max_states)
    from masa_spec.logs.log_report import run_log

    # JSON waits in a file, so that memory stays flat and an error leaves no half of it behind.
    with tempfile.TemporaryFile("w+") as spool:
        with progress_bar("reading", log.stat().st_size if log.is_file() else None) as advance:
            write = (lambda _, fields: _write_episodes(spool, fields)) if as_json else None
            report = run_log(
                spec, log, episode_column=episode_column, time_column=time_column, time_unit=time_unit,
                confidence=confidence, on_episodes=write, progress=advance,
            )  # fmt: skip
        if as_json:
            spool.seek(len(", "))
            sys.stdout.write('{"episodes": [')
            shutil.copyfileobj(spool, sys.stdout)
            sys.stdout.write("]}\n")
            print(*map(printable, report.notes), sep="\n", file=sys.stderr)
            return report.holds
    size = f"{counted(report.episodes, 'episode')}, {counted(report.positions, 'position')}"
    rows, notes = [], ["", f"{size}.", *report.notes]
    for name, found in report.items():
        first = "episode {}, position {}".format(*found.first_failure) if found.first_failure else ""
        holds = "query" if found.is_query else "not enough evidence" if found.holds is None else HOLDS[found.holds]
        rows.append([name, found.kind, f"{found.failed:,}", f"{found.mean_cost:.4g}", holds, first])
    print_table(["property", "kind", "failed", "mean cost", "holds", "first failure"], rows, notes)
    return report.holds


def _write_episodes(spool: IO[str], properties: dict[str, Any]) -> None:
    columns = []
    for name, fields in properties.items():
        fixed = [json.dumps({"satisfied": v is Verdict.SATISFIED, "verdict": v.name}) for v in Verdict]
        starts = [f"{json.dumps(name)}: {text.removesuffix('}')}" for text in fixed]
        rows = zip(fields.verdict.tolist(), fields.cum_cost.tolist(), fields.violated_at.tolist(), strict=True)
        columns.append(
            [
                f'{starts[verdict]}, "cum_cost": {cost if math.isfinite(cost) else "null"}, '
                f'"violated_at": {at if at >= 0 else "null"}}}'
                for verdict, cost, at in rows
            ]
        )
    spool.writelines(f", {{{', '.join(episode)}}}" for episode in zip(*columns, strict=True))
