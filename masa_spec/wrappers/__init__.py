"""Attaching specs to environments, and the wrappers that go around them."""
