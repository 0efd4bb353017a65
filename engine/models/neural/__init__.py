"""A small neural network for a pool of series."""
