"""Small helpers that know nothing of specs."""
