"""DenseTables and accumulators, and the ways to run them."""
