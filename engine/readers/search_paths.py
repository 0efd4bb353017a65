"""Whether a study would read a file that does not exist yet. It mirrors how `load_study` finds tables."""

from collections.abc import Sequence
from fnmatch import fnmatch
from glob import has_magic
from itertools import takewhile
from pathlib import Path

from gridbench.engine.readers.formats.files import (
    FORMATS,
    HUB_FORECASTS,
    HUB_READINGS,
    as_path,
    entries,
    is_visible,
    stem,
)
from gridbench.engine.readers.settings import TABLE_NAMES, DataSection
from gridbench.engine.study.settings import Config


def would_be_read(folder: Path, config: Config, out: Path, name: str) -> bool:
    """Whether the study in `folder` would take the file `name` under `out` for one of its tables.

    Writing in the study's own folder is how it is given an export or a table of events, so there only the
    `path` settings count.
    """
    described = DataSection(config.data, tuple(map(stem, entries(folder / "forecasts"))))
    tables = [each for table in TABLE_NAMES for each in described.of_table(table)]
    tables += [each for arm in described.arms for each in described.of_arm(arm)]
    patterns = [as_path(pattern) for each in tables for pattern in each.settings.path or ()]
    if out.resolve() != folder.resolve():
        homes = {each.table for each in tables if each.settings.path is None}
        patterns += [*homes, HUB_FORECASTS, HUB_READINGS]
        patterns += [path.name for path in entries(folder) if stem(path).lower() in homes]
    target = (out / name).resolve()
    for parts in (Path(pattern).parts for pattern in patterns):
        fixed = list(takewhile(lambda part: not has_magic(part), parts))
        base = folder.joinpath(*fixed).resolve()
        if target.is_relative_to(base) and _finds(parts[len(fixed) :], target.relative_to(base).parts):
            return True
    return False


def _finds(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Whether a glob's parts match a path's, or those of a folder in which the path is a table."""
    if not pattern:
        return not path or (all(map(is_visible, path)) and path[-1].lower().endswith(tuple(FORMATS)))
    if not path or path[0].startswith("."):
        return False
    if pattern[0] == "**":
        return _finds(pattern[1:], path) or _finds(pattern, path[1:])
    return fnmatch(path[0], pattern[0]) and _finds(pattern[1:], path[1:])
