"""What the commands print: results on standard output, and messages on standard error."""
