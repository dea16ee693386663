"""The set-up in editors/neovim, in a real editor, if there is one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
vim.opt.runtimepath:append(vim.env.PLUGIN)
vim.cmd("runtime! ftdetect/masa.lua")
vim.lsp.config("masa", { cmd = { vim.env.PYTHON, "-m", "masa_spec.cli", "lsp" } })
vim.lsp.enable("masa")
vim.cmd.edit("spec.masa")
local function errors(count)
  assert(vim.wait(30000, function() return #vim.diagnostic.get(0) == count end), "diagnostics")
  return vim.diagnostic.get(0)
end
local found = errors(1)[1]
vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title:find("Write") end })
errors(0)
vim.lsp.buf.format({ timeout_ms = 30000 })
vim.cmd("silent write")
io.write(vim.json.encode({ found.code, found.col, vim.fn.synIDattr(vim.fn.synID(2, 11, 1), "name") }))
"""


@pytest.mark.skipif(shutil.which("nvim") is None, reason="needs Neovim 0.11 or later")
def test_neovim_shows_an_error_fixes_it_and_formats(tmp_path):
    (spec := tmp_path / "spec.masa").write_text('labels "🙂",blue\nsafety p:never("🙂"&bleu)\n', encoding="utf-8")
    (tmp_path / "script.lua").write_text(SCRIPT)
    variables = {
        "PLUGIN": str(Path("editors/neovim").resolve()),
        "PYTHON": sys.executable,
        "XDG_STATE_HOME": str(tmp_path),
    }
    command = ["nvim", "--headless", "--clean", "-n", "-l", "script.lua"]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, timeout=100)
    assert json.loads(output) == ["unknown-name", 22, "masaOperator"]
    assert spec.read_text(encoding="utf-8") == 'labels "🙂", blue\nsafety p: never ("🙂" & blue)\n'
