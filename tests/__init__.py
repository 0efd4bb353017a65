"""A package, so that the `tests` that some libraries install cannot stand in for it."""
