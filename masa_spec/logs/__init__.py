"""Recorded episodes: any format to Arrow rows, rows to positions, and positions to a report, a chunk at a time."""
