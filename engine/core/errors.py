"""The errors that gridbench raises on purpose."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place and the remedy.

    The command line prints the message and exits with status 2.
    """
