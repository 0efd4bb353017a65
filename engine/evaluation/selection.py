"""Which series a run covers, and the checks on the names that choose them."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.study.model import Study

if TYPE_CHECKING:
    from gridbench.engine.evaluation.arm_set import ArmSet


def check_series(study: Study, names: Iterable[str], place: str, groups: Collection[str] = ()) -> None:
    """Refuse an unknown name. A series with only blank readings is known, so a dead meter stops no run."""
    for name in names:
        if name not in study.meters and name not in groups and name not in study.blank_series:
            raise InputError(
                f"{place}: no series is called {name!r}; {suggest(name, [*study.meters, *groups])}"
            )


def named_series(study: Study, names: str | Sequence[str], place: str = "--series") -> tuple[str, ...]:
    """Return the sorted ids of the series with readings that `names` lists, by id or by group."""
    if isinstance(names, str):
        names = [names] if names in study.meters else [*filter(None, map(str.strip, names.split(",")))]
    groups = study.config.groups
    check_series(study, names, place, groups)
    ids = {member for name in names for member in groups.get(name, (name,))} & study.meters.keys()
    if not ids:
        raise InputError(f"{place}: none of these has readings; name a series that has some")
    return tuple(sorted(ids))


def chosen_series(
    arm_set: "ArmSet", names: tuple[str, ...] | None = None, beyond_files: bool = False
) -> list[str]:
    """Return the series that some arm may forecast, among those that `names` lists by id or by group."""
    study = arm_set.study
    for group, members in study.config.groups.items():
        check_series(study, members, f"gridbench.toml: groups.{group}")
    ids = set(study.meters)
    if names is not None:  # a plan may select no series, which is reported as having no rows
        ids = set(named_series(study, names, "the row set's series") if names else ())
    if not beyond_files and (arm_set.follows_files or not arm_set.models):
        ids &= {series_id for file in arm_set.files_used.values() for series_id in file.series_rows}
    return sorted(ids)


def unknown_series(arm_set: "ArmSet") -> list[str]:
    """Return the series that files forecast but that have no readings."""
    named = {series_id for file in arm_set.files.values() for series_id in file.series_rows}
    return sorted(named - set(arm_set.study.meters))
