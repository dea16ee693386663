"""What a spec means, with names resolved, macros expanded and sugar removed."""
