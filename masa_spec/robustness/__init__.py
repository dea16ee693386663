"""By how much an episode meets or misses each property: the robustness of signal temporal logic."""
