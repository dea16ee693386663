"""Has pytest collect the `test` statements of `.masa` files. Opt in with `-p masa_spec.testing.plugin`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from masa_spec.diagnostics import SpecError
from masa_spec.ir.properties import Test
from masa_spec.spec import Spec, load
from masa_spec.testing.recorded_tests import run_test


def pytest_collect_file(parent: pytest.Collector, file_path: Path) -> pytest.File | None:
    return _SpecFile.from_parent(parent, path=file_path) if file_path.suffix == ".masa" else None


class _SpecFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            spec = load(self.path)
        except SpecError as error:
            raise self.CollectError(str(error)) from None
        for test in spec.module.tests:
            yield _Statement.from_parent(self, name=test.name, spec=spec, test=test)


class _Statement(pytest.Item):
    def __init__(self, *, spec: Spec, test: Test, **options: Any) -> None:
        super().__init__(**options)
        self.spec, self.test = spec, test
        self.funcargs: dict[str, Any] = {}  # pytest-lsp 1.0 fails any test that lacks this

    def runtest(self) -> None:
        if problem := run_test(self.spec, self.test):
            pytest.fail(problem, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        module = self.spec.module
        return self.path, module.spans[self.name].line - 1, self.name
