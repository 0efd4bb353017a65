"""Whole jobs, as the commands and Python callers run them."""
