"""How long after an edit the language server's diagnostics arrive, over standard input and output.

python benchmarks/editor.py    (needs the `lsp` extra)

Each figure is the median wall-clock time of 15 edits, each of a text that the server has not seen. "whole check" is the
compiler's check of the same file in this process, with no server.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from timing import best_times

from masa_spec.diagnostics import Source
from masa_spec.lowering.statements import check

SIZES, EDITS, LABELS = (50, 200, 800, 3200), 15, 50
FORMS = (
    "safety p{i}: always (l{a} & !l{b} -> F<={k} l{c})",
    "task p{i}: F (l{a} & F (l{b} | l{c}))",
    "safety p{i}: always (obs[{i}] > {k} -> once[0:{k}] l{a})",
    "budget p{i}: sum(2 * l{a} + 0.5 * l{b}) <= {i}",
    "safety p{i}: answers(l{a}, l{b})",
    "pctl p{i}: P>=0.9 [ l{a} U<={k} l{c} ]",
)
HEAD = f"labels {', '.join(f'l{i}' for i in range(LABELS))}\nconst K = 3\ndef answers(x, y) = always (x -> F<=K y)\n"
MARK = "safety edited: never l0\n"

# Each gives the text after the nth edit of its kind.
CHANGES: dict[str, Callable[[str, int], str]] = {
    "a rule": lambda text, n: text.replace(MARK, f"safety edited: never (l0 & X[{n + 1}] l1)\n"),
    "a typo": lambda text, n: text.replace(MARK, f"safety edited: never l0x{n}\n"),
    "half a rule": lambda text, n: text.replace(MARK, f"safety edited: never (l{n} &\n"),
    "a new label": lambda text, n: text.replace("\nconst", f", new{n}\nconst"),
    "a const": lambda text, n: text.replace("K = 3", f"K = {n + 4}"),
    "every line": lambda text, n: text.replace("\n", f"  # {n}\n"),
}


def spec_text(size: int) -> str:
    numbers = (
        {"i": i, "a": i % LABELS, "b": (i + 3) % LABELS, "c": (i + 7) % LABELS, "k": i % 9 + 1} for i in range(size)
    )
    lines = [FORMS[fields["i"] % len(FORMS)].format(**fields) + "\n" for fields in numbers]
    lines[size // 2] = MARK
    tests = [f"test t{i}: {{l1}} {{}}*3 expect p{i} satisfied\n" for i in range(1, size, 6) if i != size // 2]
    return HEAD + "".join(lines + tests)


async def latencies(text: str, uri: str) -> dict[str, float]:
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue[types.PublishDiagnosticsParams]()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "masa_spec.cli", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "masa", 0, text)))
    await published.get()
    await asyncio.sleep(4)  # the server's processes start
    version, medians = 0, {}
    for name, change in CHANGES.items():
        times = []
        for n in range(EDITS):
            version, edit = version + 1, types.TextDocumentContentChangeWholeDocument(change(text, n))
            start, document = time.perf_counter(), types.VersionedTextDocumentIdentifier(version, uri)
            client.text_document_did_change(types.DidChangeTextDocumentParams(document, [edit]))
            while (reply := await published.get()).version != version:
                pass
            times.append(time.perf_counter() - start)
            assert len(reply.diagnostics) == (name in ("a typo", "half a rule")), reply
        medians[name] = statistics.median(times)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return medians


if __name__ == "__main__":
    print(f"{'properties':>10}", *(f"{name:>12}" for name in (*CHANGES, "whole check")))
    for size in map(int, sys.argv[1:] or SIZES):
        with tempfile.TemporaryDirectory() as folder:
            seconds = asyncio.run(latencies(spec_text(size), Path(folder, "rules.masa").as_uri()))
        seconds |= best_times({"whole check": partial(check, Source(spec_text(size)))}, rounds=3)
        print(f"{size:10}", *(f"{1000 * each:9.1f} ms" for each in seconds.values()), flush=True)
