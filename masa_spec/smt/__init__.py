"""Which comparisons and formulas can hold together, decided by an SMT solver where need be."""
