"""Many episodes at once: pure steps for any array library, and compiled loops for numpy."""
