"""Probabilities from a model of the environment, with sound bounds."""
