"""Questions that are not contrasts of scores. Each module holds the `parts.Analysis` of its name."""
