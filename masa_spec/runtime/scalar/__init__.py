"""One episode at a time, on a lazy DFA."""
