"""Questions about many episodes, or about all of them."""
