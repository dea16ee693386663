import json

import pytest

import masa_spec as ms


@pytest.fixture
def log(tmp_path):
    """Runs a spec on text, or on columns that are saved in the format that `name` has."""

    def log(spec, content, name="log.csv", **options):
        if isinstance(content, dict):
            rows = list(zip(*content.values(), strict=True))
            lines = [",".join("" if cell is None else str(cell) for cell in row) for row in [content, *rows]]
            records = [json.dumps(dict(zip(content, row, strict=True))) for row in rows]
            content = "\n".join(records if name.endswith("jsonl") else lines)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ms.run_log(ms.compile(spec), tmp_path / name, **options)

    return log


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("masa_spec.logs.formats._BLOCK", 1)
    monkeypatch.setattr("masa_spec.logs.formats._LINES_SEARCHED", 1)
    monkeypatch.setattr("masa_spec.logs.formats._ROWS", 1)


@pytest.fixture(params=["whole", "in pieces"])
def any_blocks(request):
    if request.param != "whole":
        request.getfixturevalue("small_blocks")
