"""What each kind of property means, and the ways to run it."""
