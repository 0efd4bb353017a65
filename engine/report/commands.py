"""The command lines that pages offer, as lists of words. The browser quotes them."""

import os
from collections.abc import Sequence

from gridbench.engine.core.labels import HINDSIGHT
from gridbench.engine.core.output import Folder


def explain_command(study: Folder | None, arms: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return the words of `explain` for these arms, up to --series. `study` is the folder as it was given."""
    folder = "." if study is None else os.fspath(study)
    words = ["gridbench", "explain", *[f"./{folder}" if folder.startswith("-") else folder] * (folder != ".")]
    # A name with a comma can only be given alone.
    arms = arms[:1] if any("," in arm for arm in arms) else arms
    return [*words, "--arms", ",".join(arms), *["--weather", "hindsight"] * (HINDSIGHT in labels)]
