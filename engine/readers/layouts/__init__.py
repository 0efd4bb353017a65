"""From a file's headers to gridbench's own columns."""
