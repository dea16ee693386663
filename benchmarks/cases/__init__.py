"""The cases of sweep.py."""
