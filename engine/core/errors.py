"""The errors that gridbench raises on purpose."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place and the remedy; the CLI exits with 2."""
