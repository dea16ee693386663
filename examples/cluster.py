"""`evaluate` on a Dask cluster, here a local one. Needs `distributed`."""

from pathlib import Path

import joblib
from distributed import Client

import masa_spec as ms


def main() -> None:
    job = {"spec": Path(__file__).with_name("tour.masa"), "env": "colour_grid_world", "episodes": 2000, "max_steps": 40}
    # For a real cluster, give Client its scheduler's address, and install masa-spec on the workers.
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**local), joblib.parallel_config(backend="dask"):
        report = ms.evaluate(**job, n_jobs=-1)
    assert report == ms.evaluate(**job)
    print(report)


if __name__ == "__main__":
    main()
