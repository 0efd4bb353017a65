"""The interface that models are written to, the as-of view that they are handed, and the runner."""
