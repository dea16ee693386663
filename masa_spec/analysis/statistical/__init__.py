"""Statistical model checking: what sampled episodes say about a spec."""
