"""The language server, driven over standard input and output by a real client."""

import asyncio
import itertools
import json
import subprocess
import sys

import pytest
import pytest_lsp
from editing import EVERYTHING, scattered_specs
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from masa_spec.diagnostics import Source
from masa_spec.editor import jobs, renaming
from masa_spec.editor.completion import complete
from masa_spec.editor.outline import describe, outline
from masa_spec.editor.workspace import Workspace
from masa_spec.lowering.statements import check

with_client = pytest.mark.asyncio(loop_scope="module")
COMMAND = [sys.executable, "-m", "masa_spec.cli", "lsp"]
VERSIONS = itertools.count()


@pytest_lsp.fixture(
    scope="module",
    loop_scope="module",
    config=pytest_lsp.ClientServerConfig(server_command=COMMAND),
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code")))
    yield
    await lsp_client.shutdown_session()


def units(text):
    return len(text.encode("utf-16-le")) // 2


class File:
    """One that is open in the editor."""

    def __init__(self, client, path, text):
        self.client, self.uri, self.text = client, path.as_uri(), text
        self.id = types.TextDocumentIdentifier(self.uri)
        item = types.TextDocumentItem(self.uri, "masa", next(VERSIONS), text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def edit(self, text):
        self.text, document = text, types.VersionedTextDocumentIdentifier(next(VERSIONS), self.uri)
        self.client.diagnostics.pop(self.uri, None)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def close(self):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.id))

    async def shows(self, *codes):
        async with asyncio.timeout(60):
            while (found := self.client.diagnostics.get(self.uri)) is None or tuple(d.code for d in found) != codes:
                await asyncio.sleep(0.002)
        return found

    def at(self, marked):
        """The position of the `§` in the first place that has the text around it."""
        lines = self.text[: self.text.index(marked.replace("§", "")) + marked.index("§")].split("\n")
        return {"text_document": self.id, "position": types.Position(len(lines) - 1, units(lines[-1]))}

    async def hover(self, marked):
        hover = await self.client.text_document_hover_async(types.HoverParams(**self.at(marked)))
        return hover and hover.contents.value

    async def completions(self, marked):
        found = await self.client.text_document_completion_async(types.CompletionParams(**self.at(marked)))
        return [item.label for item in found.items]

    async def definition(self, marked):
        (found,) = await self.client.text_document_definition_async(types.DefinitionParams(**self.at(marked)))
        return found.uri.rpartition("/")[2], found.range.start.line, found.range.start.character

    async def rename(self, marked, name):
        params = types.RenameParams(**self.at(marked), new_name=name)
        return (await self.client.text_document_rename_async(params)).changes

    async def formatting(self):
        params = types.DocumentFormattingParams(self.id, types.FormattingOptions(4, True))
        return await self.client.text_document_formatting_async(params)


@pytest.fixture
def opened(client, tmp_path):
    files = []

    def open_file(text, name="spec.masa"):
        files.append(File(client, tmp_path / name, text))
        return files[-1]

    yield open_file
    for file in files:
        file.close()


def applied(text, edits):
    data, lines = text.encode("utf-16-le"), text.split("\n")
    for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
        start, end = (
            2 * (sum(units(line) + 1 for line in lines[: at.line]) + at.character)
            for at in (edit.range.start, edit.range.end)
        )
        data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")


@with_client
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff# \u2028\x0c", "\r\n")])
async def test_an_error_is_placed_in_utf16_and_its_quick_fix_clears_it(client, opened, start, line_end):
    file = opened(f'{start}labels "🙂", blue{line_end}safety p: never ("🙂" & bleu){line_end}')
    (error,) = await file.shows("unknown-name")
    assert error.range == types.Range(types.Position(1, 24), types.Position(1, 28))
    params = types.CodeActionParams(file.id, error.range, types.CodeActionContext([error]))
    actions = await client.text_document_code_action_async(params)
    assert [action.title for action in actions] == ["Write `blue`", "Declare the label `bleu`"]
    fixed = [applied(file.text, action.edit.changes[file.uri]) for action in actions]
    assert fixed == [file.text.replace("bleu", "blue"), file.text.replace("blue", "blue, bleu")]
    file.edit(fixed[0])
    await file.shows()


@with_client
async def test_compiling_follows_an_edit_and_the_slow_lints_a_save(client, opened):
    file = opened("labels a assume a & !a task p: F a")
    await file.shows("contradiction")
    file.edit("labels a, b safety p: never a task q: F a task r: G F b")
    await file.shows("last-step-only")
    client.text_document_did_save(types.DidSaveTextDocumentParams(file.id))
    await file.shows("conflict", "last-step-only")


@with_client
async def test_imports_use_unsaved_text_and_a_library_is_checked_in_its_importer(opened, tmp_path):
    (tmp_path / "lib.masa").write_text("\ndef hot = b")
    main = opened('labels a\nimport "lib.masa"\nsafety p: never hot')
    (error,) = await main.shows("unknown-name")
    assert (error.range.start.line, error.related_information[0].location.range.start) == (1, types.Position(1, 10))
    library = opened("def hot = a", "lib.masa")
    await main.shows()
    await library.shows()
    assert await library.definition("= §a") == ("spec.masa", 0, 7)
    library.edit("def cold = a")
    await main.shows("unknown-name")


@with_client
async def test_definition_references_and_rename_cross_imports(client, opened, tmp_path):
    texts = {
        "lib.masa": 'labels "🙂", key\ndef m(key) = X key\ndef n = key',
        "other.masa": 'import "lib.masa"\ntask q: F (key & info.key) & forall key in (n): F key # key',
        "unrelated.masa": "labels key task r: F key",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    file = opened('import "lib.masa"\nimport patterns\nsafety p: absence(m(key))\ntask half: F (key &')
    assert await file.definition("m(k§ey)") == await file.definition("F (§key") == ("lib.masa", 0, 13)
    assert await file.definition('"l§ib') == ("lib.masa", 0, 0)
    assert (await file.definition("abs§ence"))[0] == "patterns.masa"
    params = types.ReferenceParams(types.ReferenceContext(include_declaration=False), **file.at("m(k§ey)"))
    assert len(await client.text_document_references_async(params)) == 4
    changes = {uri.rpartition("/")[2]: edits for uri, edits in (await file.rename("m(k§ey)", "next")).items()}
    assert {name: applied((texts | {"spec.masa": file.text})[name], edits) for name, edits in changes.items()} == {
        "lib.masa": 'labels "🙂", "next"\ndef m(key) = X key\ndef n = "next"',
        "other.masa": 'import "lib.masa"\ntask q: F ("next" & info.key) & forall key in (n): F key # key',
        "spec.masa": file.text.replace("key", '"next"'),
    }


@with_client
async def test_rename_never_changes_what_a_name_stands_for(opened):
    file = opened(
        "labels a, max, ... signal v = max(obs) + reward def m(x) = x & a task p: F m(v > 1 & max)\n"
        'test t: {"v > 1"} expect p violated'
    )
    assert applied(file.text, (await file.rename("§v =", "w"))[file.uri]) == file.text.replace("v ", "w ")
    assert len((await file.rename("§max,", "top"))[file.uri]) == 2
    for marked, name in [
        ("§a,", "x"),
        ("§a,", "p"),
        ("§a,", "reward"),
        ("§x)", "a"),
        ("§v =", "v v"),
        ("§obs", "o"),
        ("§a,", ""),
    ]:
        with pytest.raises(JsonRpcException, match=r"name|in use"):
            await file.rename(marked, name)


@with_client
async def test_completion_and_outline_of_a_half_written_file(client, opened, tmp_path):
    (tmp_path / "lib.masa").write_text("")
    file = opened(
        'labels key, "a b" # why\nconst K = 2\ntask p: F key\ndef m(x) = (x & k\ntest t: {k} expect \nimport '
    )
    offered = await file.completions("& k§")
    assert offered[:4] == ["x", "key", '"a b"', "K"] and "always" in offered and "p" not in offered
    assert await file.completions("{k§") == ["key", '"a b"']
    assert await file.completions("expect §") == ["p"]
    assert await file.completions("import §") == ["patterns", '"lib.masa"']
    assert await file.completions("# w§") == await file.completions("task §") == []
    assert "safety" in await file.completions("§task")
    symbols = await client.text_document_document_symbol_async(types.DocumentSymbolParams(file.id))
    assert [f"{s.detail} {s.name}" for s in symbols] == [
        "labels key",
        "labels a b",
        "const K",
        "task p",
        "def m",
        "test t",
    ]


async def patiently(file, marked):
    """A busy machine may take longer to start the server's processes than a hover waits."""
    for _ in range(10):
        if "too long" not in (text := await file.hover(marked)):
            break
    return text


@with_client
async def test_hover_reads_a_rule_and_breaks_it_beside_an_error(opened):
    file = opened("labels a, b\nsafety p: always (a -> F<=1 b)\ntask broken: F (")
    expected = [
        "**safety** `p`",
        "Whenever `a` holds, within 1 step, `b` holds.",
        "Size: 3 states.",
        "A shortest episode that breaks it: `{a} {}`",
    ]
    assert (await patiently(file, "§p:")).split("\n\n") == expected
    assert (await patiently(file, "§F<=")).split("\n\n") == ["`F<=1 b`: Within 1 step, `b` holds.", *expected]
    assert await file.hover("§b)") == "**declared label** `b`"


@with_client
async def test_formatting(opened):
    file = opened('labels  "🙂"\r\ntask p:F "🙂" # c')
    file.edit(applied(file.text, await file.formatting()))
    assert file.text == 'labels "🙂"\r\ntask p: F "🙂"  # c\r\n'
    assert not await file.formatting()
    file.edit("labels  a task p: F b")
    assert await file.formatting() is None


@with_client
async def test_no_prefix_of_a_valid_file_crashes_the_server(client, opened):
    file, loop = opened(""), asyncio.get_running_loop()

    async def type_up_to(text):
        file.edit(text)
        await file.shows(*(error.code for error in check(Source(text)).errors))
        end = {"text_document": file.id, "position": types.Position(text.count("\n"), units(text.split("\n")[-1]))}
        whole = types.Range(types.Position(0, 0), end["position"])
        await client.text_document_completion_async(types.CompletionParams(**end))
        await client.text_document_definition_async(types.DefinitionParams(**end))
        await client.text_document_document_symbol_async(types.DocumentSymbolParams(file.id))
        await client.text_document_code_action_async(
            types.CodeActionParams(file.id, whole, types.CodeActionContext([]))
        )
        await client.text_document_hover_async(types.HoverParams(file.id, types.Position(text.count("\n"), 2)))
        await file.formatting()

    @settings(max_examples=30)
    @given(scattered_specs() | st.just(EVERYTHING), st.floats(0, 1))
    def run(text, share):
        asyncio.run_coroutine_threadsafe(type_up_to(text[: int(share * len(text))]), loop).result()

    await asyncio.to_thread(run)


@with_client
async def test_a_large_rule_blocks_nothing(opened):
    """Checking it alone takes several seconds, and compiling it longer."""
    file = opened("labels a\nsafety p: forall i in 1..40000: G (obs[i] > 0 -> F<=3 a)")
    assert "a" in await file.completions("<=3 §")
    hover = await file.hover("§p:")
    assert "For every `i` from 1 to 40000" in hover and "too long" in hover
    file.edit("labels a\nsafety p: never b")
    await file.shows("unknown-name")


def test_it_leaves_quietly():
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "initialized", "params": {}},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    done = subprocess.run(COMMAND, input=stream.encode(), capture_output=True, timeout=60)
    assert (done.returncode, done.stderr, done.stdout.count(b'"result"')) == (0, b"", 2)


def test_every_question_has_an_answer_at_the_end_of_every_prefix():
    for end in range(0, len(EVERYTHING), 7):
        source = Source(EVERYTHING[:end], "typed.masa")
        workspace = Workspace().with_text(source)
        assert [found.diagnostic for found in jobs.errors(source.name, workspace, [])] == check(source).errors
        assert 0 <= complete(source.name, end, workspace)[0] <= end
        assert all(whole.holds(name) for _, name, whole in outline(source.name, workspace))
        assert (hover := describe(source.name, end - 1, workspace)) is None or hover.paragraphs
        assert all(span.text for span in renaming.definitions(source.name, end, workspace))
