"""Recorded episodes to arrays of labels, a chunk at a time."""
