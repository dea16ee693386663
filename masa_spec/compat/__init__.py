"""`make_env`, `DFA`, the wrappers and the other names of MASA-Safe-RL, on the same runtime as specs."""
