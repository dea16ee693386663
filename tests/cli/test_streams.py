"""The command's output and status, whatever reads it."""

import os
import subprocess
import sys

import pytest


def command(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "masa_spec.cli", *arguments], stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "arguments",
    ["--help", "check examples/tour.masa --json", "run examples/bomb_and_medic.masa examples/bomb_and_medic.csv"],
)
def test_a_closed_pipe_ends_the_command_quietly(arguments, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    done = command(*arguments.split(), stdout=writer, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_that_lacks_a_character_gets_its_escape(tmp_path):
    (tmp_path / "spec.masa").write_text("labels a safety θ: never a", encoding="utf-8")
    done = command(
        "check", tmp_path / "spec.masa", stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and b"\\u03b8" in done.stdout


def test_a_mistyped_option_is_bad_input():
    assert command("check", "examples/tour.masa", "--strikt").returncode == 2
