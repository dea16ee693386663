"""`make_env`, `DFA` and the other names of MASA-Safe-RL, on the same runtime as specs."""
