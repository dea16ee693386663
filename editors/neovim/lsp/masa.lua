return { cmd = { "masa-spec", "lsp" }, filetypes = { "masa" }, root_markers = { "pyproject.toml", ".git" } }
