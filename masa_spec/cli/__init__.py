"""The `masa-spec` command. Each subcommand imports what it needs when it runs, so that `check` starts quickly."""

import atexit
import gc
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from masa_spec.cli.check import check
from masa_spec.cli.common import reporting_errors
from masa_spec.cli.evaluate import evaluate
from masa_spec.cli.explain import draw, explain
from masa_spec.cli.fmt import fmt
from masa_spec.cli.lsp import lsp
from masa_spec.cli.run import run
from masa_spec.cli.solve import solve
from masa_spec.cli.streams import tolerant_output
from masa_spec.cli.test import test
from masa_spec.cli.verify import verify

app = typer.Typer(
    help="Safety rules, tasks and budgets for reinforcement learning.\n\n"
    "Exit status 0: all holds. 1: something is violated or not established. 2: bad input.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command("check")(reporting_errors(check))
app.command("run")(reporting_errors(run))
app.command("eval")(reporting_errors(evaluate))
app.command("verify")(reporting_errors(verify))
app.command("solve")(reporting_errors(solve))
app.command("test")(reporting_errors(test))
app.command("explain")(reporting_errors(explain))
app.command("draw")(reporting_errors(draw))
app.command("fmt")(reporting_errors(fmt))
app.command("lsp")(reporting_errors(lsp))


def _show_version(asked: bool) -> None:
    if asked:
        print(version("masa-spec"))
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")]


@app.callback()
def _options(_: Version = False) -> None:
    pass


def main() -> None:
    # Collecting while numba and the rest are imported, and again at exit, would take a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"  # a warning shows its own place
    with tolerant_output():
        app(prog_name="masa-spec")
