"""Writing .masa files: the formatter, the language server and highlighting."""
