"""Each subcommand, from the start of its process to the end."""

import subprocess
import sys

from .analysis import FOLDER, LOG_SPEC, log, with_tests, written
from .workloads import case, text

GRID = "labels blue, goal, ...  pctl p: P>=0.5 [ !blue U<={} goal ]  budget b: sum(blue) <= 2"


def command(name: str, spec: str, *arguments: object):
    words = [sys.executable, "-m", "masa_spec.cli", name, written("spec.masa", spec), *map(str, arguments)]

    def run() -> None:
        done = subprocess.run(words, capture_output=True, cwd=FOLDER.name)
        assert done.returncode in (0, 1) and not done.stderr.count(b"error"), done.stderr

    return run


ON_GRID = "--env", "colour_grid_world"
case("masa-spec check", 2, "properties", lambda n: command("check", text(n, 3)))
case("masa-spec check", 20, "properties", lambda n: command("check", text(n)))
case("masa-spec run", 50_000, "rows", lambda n: command("run", LOG_SPEC, log("csv", n)))
case(
    "masa-spec eval",
    200,
    "episodes",
    lambda n: command("eval", GRID.format(99), *ON_GRID, "--max-steps=100", f"--episodes={n}"),
)
case("masa-spec verify", 100, "steps", lambda n: command("verify", GRID.format(n), *ON_GRID, f"--horizon={n}"))
case("masa-spec test", 20, "tests", lambda n: command("test", with_tests(n)))
case("masa-spec explain", 20, "properties", lambda n: command("explain", text(n)))
case("masa-spec explain, a log", 50_000, "rows", lambda n: command("explain", LOG_SPEC, log("csv", n)))
case("masa-spec draw", 2, "steps", lambda n: command("draw", f"labels a, b safety p: G (a -> F<={n} b)"))

case("masa-spec fmt", 20, "properties", lambda n: command("fmt", text(n), "--check"))
