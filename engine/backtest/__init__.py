"""Origins and refits, the as-of view, and the store."""
