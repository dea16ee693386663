"""`verify` beside Storm's sound default, on the Quantitative Verification Benchmark Set. Needs `stormpy` 2.0.

    git clone https://github.com/ahartmanns/qcomp
    python benchmarks/published_models.py qcomp/benchmarks

Storm builds each model, and both sides start from it in memory. Times are CPU seconds, the best of three in turn.
"""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import stormpy
from scipy.sparse import csr_array

import masa_spec as ms

INSTANCES = [
    ("brp.prism", {"N": 64, "MAX": 5}),
    ("consensus.2.prism", {"K": 16}),
    ("consensus.4.prism", {"K": 4}),
    ("crowds.prism", {"TotalRuns": 6, "CrowdSize": 10}),
    ("csma.3-2.prism", {}),
    ("firewire_dl.prism", {"delay": 3, "deadline": 800}),
    ("haddad-monmege.pm", {"N": 100, "p": 0.7}),
    ("wlan.3.prism", {"COL": 0}),
    ("zeroconf.prism", {"N": 1000, "K": 8, "reset": True}),
    ("zeroconf.prism", {"N": 1000, "K": 4, "reset": False}),
]
LEAST_TIMED = 30_000  # states


def published(file: Path, constants: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The text of the properties, and their values."""
    index = json.loads(file.with_name("index.json").read_text("utf-8-sig"))
    (entry,) = (entry for entry in index["files"] if entry["original-file"][0] == file.name)
    values = {
        result["property"]: result["value"]
        for instance in entry["open-parameter-values"]
        if {given["name"]: given["value"] for given in instance.get("values", [])} == constants
        for result in instance.get("results", [])
    }
    values |= {name: own["num"] / own["den"] for name, own in values.items() if isinstance(own, dict) and "num" in own}
    return file.with_name(entry["original-file"][1]).read_text("utf-8-sig"), values


def as_model(peer: Any, labels: dict[str, np.ndarray]) -> ms.Model:
    matrix = peer.transition_matrix
    entries = [(row, entry.column, entry.value) for row in range(matrix.nr_rows) for entry in matrix.get_row(row)]
    rows, targets, chances = zip(*entries, strict=True)
    stacked = csr_array((chances, (rows, targets)), (matrix.nr_rows, peer.nr_states))
    first = np.array([matrix.get_row_group_start(state) for state in range(peer.nr_states)])
    counts = np.diff(first, append=matrix.nr_rows)
    available = np.arange(counts.max()) < counts[:, None]
    matrices = [stacked[first + action * has] for action, has in enumerate(available.T)]
    return ms.Model(matrices, labels, int(peer.initial_states[0]), available=available)


def seconds(call: Callable[..., Any], *arguments: Any) -> float:
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def compare(file: Path, constants: dict[str, Any]) -> Iterator[float]:
    """Checks each probability, and gives Storm's time over ours for those that are timed."""
    text, values = published(file, constants)
    # Each of these properties is `F right` or `left U right`.
    found = re.findall(r'^"(\w+)":\s*(P[^[]*)\[\s*(?:F|(.*) U) (.*)\]', text, re.MULTILINE)
    program = stormpy.parse_prism_program(str(file), prism_compatibility=True)
    queries = stormpy.parse_properties(text, program, property_filter={name for name, *_ in found})
    sides = [stormpy.parse_property(side or "true", program) for *_, left, right in found for side in (left, right)]
    given = ",".join(f"{name}={json.dumps(value)}" for name, value in constants.items())
    program, properties = stormpy.instantiate_constants(program, given, queries + sides)
    peer, labels = stormpy.build_model(program, properties), {}
    for i, side in enumerate(properties[len(queries) :]):
        labels[f"side{i}"] = np.zeros(peer.nr_states, bool)
        labels[f"side{i}"][list(stormpy.model_checking(peer, side).get_truth_values_vector())] = True
    model, by_name = as_model(peer, labels), {query.get_name(): query for query in properties[: len(queries)]}
    for i, (name, bound, *_) in enumerate(found):
        spec = ms.compile(f"labels {', '.join(labels)}  pctl p: {bound}[ side{2 * i} U side{2 * i + 1} ]")
        result, value = ms.verify(spec, model)["p"], values[name]
        assert result.holds == value if isinstance(value, bool) else abs(result.probability - value) <= 1e-6 * value
        line = f"{file.name:18} {name:15} {peer.nr_states:8,} states  {result.probability:<13.7g}"
        if peer.nr_states >= LEAST_TIMED:
            calls = (ms.verify, spec, model), (stormpy.model_checking, peer, by_name[name])
            mine, theirs = np.min([[seconds(*call) for call in calls] for _ in range(3)], axis=0)
            line += f"ours {mine:.4f} s  Storm {theirs:.4f} s  {theirs / mine:5.1f}x"
            yield theirs / mine
        print(line, flush=True)


if __name__ == "__main__":
    sys.set_int_max_str_digits(0)  # some published values are long fractions
    ratios = [
        ratio for name, constants in INSTANCES for ratio in compare(next(Path(sys.argv[1]).rglob(name)), constants)
    ]
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, worst {min(ratios):.1f}, best {max(ratios):.1f}")
