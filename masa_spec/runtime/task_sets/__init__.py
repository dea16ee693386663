"""Many tasks over one vocabulary, as one table."""
