"""Small neural networks for a pool of series. Only `descent` and the two networks import JAX."""
