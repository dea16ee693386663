"""Names, types, macros and fragment checks: the syntax tree to the IR."""
