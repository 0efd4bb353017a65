"""The manual's pages, and their blocks of code."""

import re
from pathlib import Path


def page(name):
    return (Path(__file__).parents[1] / f"docs/{name}.md").read_text("utf-8")


def blocks_of(name):
    """Return each block's language, title and text."""
    return re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', page(name), re.DOTALL)
