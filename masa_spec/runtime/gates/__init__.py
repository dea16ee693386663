"""Steps the gates of rules that are too large for an automaton, in each engine."""
