"""Whether a study would read a file that does not exist yet. It mirrors how `load_study` finds tables."""

from collections.abc import Iterable, Sequence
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
    forecast_entries,
    is_literal,
    is_visible,
    stem,
)
from gridbench.engine.readers.settings import TABLE_NAMES, DataSection
from gridbench.engine.study.settings import Config


def first_to_be_read(folder: Path, config: Config, out: Path, names: Iterable[str]) -> str | None:
    """Return the first of some files under `out` that the study in `folder` would take for a table, if any.

    Writing in the study's own folder is how it is given an export or a table of events, so there only the
    `path` settings count.
    """
    described = DataSection(config.data, tuple(map(stem, forecast_entries(folder))))
    tables = [each for table in TABLE_NAMES for each in described.of_table(table)]
    tables += [each for arm in described.arms for each in described.of_arm(arm)]
    patterns = [as_path(pattern) for each in tables for pattern in each.settings.path or ()]
    if out.resolve() != folder.resolve():
        homes = {each.table for each in tables if each.settings.path is None}
        patterns += [*homes, HUB_FORECASTS, HUB_READINGS]
        patterns += [path.name for path in entries(folder) if stem(path).lower() in homes]
    searches = []
    for pattern in dict.fromkeys(patterns):
        parts = Path(pattern).parts
        fixed = parts if is_literal(folder, pattern) else tuple(takewhile(lambda p: not has_magic(p), parts))
        searches.append((folder.joinpath(*fixed).resolve(), parts[len(fixed) :]))
    for name in names:
        target = (out / name).resolve()
        if any(
            target.is_relative_to(base) and _finds(rest, target.relative_to(base).parts)
            for base, rest in searches
        ):
            return name
    return None


def _finds(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Whether a glob's parts match a path's, or those of a folder in which the path is a table."""
    if not pattern:
        return not path or (all(map(is_visible, path)) and path[-1].lower().endswith(tuple(FORMATS)))
    if not path or path[0].startswith("."):
        return False
    if pattern[0] == "**":
        return _finds(pattern[1:], path) or _finds(pattern, path[1:])
    return fnmatch(path[0], pattern[0]) and _finds(pattern[1:], path[1:])
