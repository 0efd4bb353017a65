"""Printing that `check`, `closure` and `switching` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gridbench.cli.messages import say, warn
from gridbench.cli.options import Format
from gridbench.cli.printing.frames import print_heading
from gridbench.engine.core.output import to_json
from gridbench.engine.study.survey import Survey

Found = TypeVar("Found", bound=Survey)


def print_survey(
    found: Found, print_tables: Callable[[Found], None], output_format: Format, out: Path
) -> None:
    """Print the warnings, then the result as JSON or as a heading and tables, then where the page is."""
    warn(found.warnings)
    if output_format is Format.json:
        print(to_json(found.record), end="")
    else:
        print_heading(found.study.name, found.labels, found.headline)
        print_tables(found)
    say(f"wrote {out / f'{found.command}.html'}, with the tables beside it")
