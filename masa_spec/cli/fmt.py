"""`masa-spec fmt`."""

import codecs
import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from masa_spec.cli.common import print_error
from masa_spec.cli.several_files import SpecFiles, is_one_file, refuse_errors, spec_files
from masa_spec.diagnostics import MasaError
from masa_spec.editor.workspace import Workspace
from masa_spec.spec import source_at
from masa_spec.util.text import printable

OnlyCheck = Annotated[
    bool, typer.Option("--check", help="Change nothing, and exit with status 1 if a file would change.")
]


def fmt(paths: SpecFiles, only_check: OnlyCheck = False) -> bool:
    """Lay out specs in the standard way. A file with errors is left as it is."""
    files, changed, faulty = spec_files(paths), 0, 0
    workspace = Workspace()
    beside = {os.path.dirname(file): os.path.join(os.curdir, file) for file in files}.values()
    importers = workspace.importers(
        dict.fromkeys([*files, *(near for file in beside for near in workspace.files_near(file))])
    )
    for file in files:
        try:
            old, new = _old_and_new(file, importers.get(os.path.realpath(file), []))
            if new != old:
                if not only_check:
                    _replace(file, new)
                print(f"{'would reformat' if only_check else 'reformatted'} {printable(file)}")
                changed += 1
        except (MasaError, OSError) as error:
            if is_one_file(paths):
                raise
            print_error(error)
            faulty += 1
    refuse_errors(faulty, len(files))
    return not (only_check and changed)


def _old_and_new(file: str, importers: list[str]) -> tuple[bytes, bytes]:
    """Windows line ends and a byte-order mark stay."""
    from masa_spec.editor.formatting import format_source

    text, old = format_source(source_at(file), importers=importers), Path(file).read_bytes()
    if b"\r\n" in old:
        text = text.replace("\n", "\r\n")
    return old, text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")


def _replace(file: str, data: bytes) -> None:
    """In one step, so that a full disk cannot leave half a spec."""
    real = os.path.realpath(file)
    if not os.access(real, os.W_OK):
        raise PermissionError(f"{file} is read-only")
    with tempfile.TemporaryDirectory(prefix=".", dir=os.path.dirname(real)) as folder:
        new = Path(folder, "new")
        new.write_bytes(data)
        shutil.copymode(real, new)
        new.replace(real)
