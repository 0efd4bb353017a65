"""The cache of work between runs. Any of it may be deleted, and is then computed again."""
