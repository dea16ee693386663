"""A new process that imports and compiles the tour's spec, beside one that imports Gymnasium.

python benchmarks/start_up.py
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

from timing import best_times

TOUR = str(Path(__file__).parents[1] / "examples" / "tour.masa")
ARGUMENTS = {
    "import gymnasium": ["-c", "import gymnasium"],
    "import and compile": ["-c", "import sys, masa_spec; masa_spec.load(sys.argv[1]).monitor()", TOUR],
    "masa-spec check": ["-m", "masa_spec.cli", "check", TOUR],
}

if __name__ == "__main__":
    run = partial(subprocess.run, check=True, capture_output=True)
    times = best_times({name: partial(run, [sys.executable, *words]) for name, words in ARGUMENTS.items()})
    for name, seconds in times.items():
        print(f"{name:20}{seconds:6.2f} s{seconds / times['import gymnasium']:6.1f}x")
