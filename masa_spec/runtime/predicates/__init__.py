"""Observations and the other readings to labels and signals."""
