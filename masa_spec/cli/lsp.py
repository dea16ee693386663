"""`masa-spec lsp`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from masa_spec.diagnostics import MissingLibraryError

Stdio = Annotated[bool, typer.Option("--stdio", hidden=True)]  # which some editors add


def lsp(_: Stdio = False) -> bool:
    """Run the language server for an editor, on standard input and output."""
    if find_spec("pygls") is None:
        raise MissingLibraryError("the language server needs pygls: pip install 'masa-spec[lsp]'")
    from masa_spec.editor.server import serve

    serve()
    return True
