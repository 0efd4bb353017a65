"""The command line, run in this process."""

import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from unittest.mock import patch

import pytest

from gridbench.cli.main import main


def gridbench(*arguments, status=0):
    """Standard output, then standard error."""
    found, text = run_gridbench(*arguments)
    assert found == status, text
    return text


def run_gridbench(*arguments):
    """The exit status, and standard output followed by standard error."""
    printed = StringIO()
    with (
        patch.object(sys, "argv", ["gridbench", *map(str, arguments)]),
        patch.dict(os.environ),
        redirect_stdout(printed),
        redirect_stderr(StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code, printed.getvalue() + errors.getvalue()
