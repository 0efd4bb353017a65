"""The paths of a study's groups, each the sum of its series' paths, member by member."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from gridbench.engine.core.wording import name_series
from gridbench.engine.evaluation.outlook.days_ahead import DaysAhead, Lines, sample_quantiles
from gridbench.engine.evaluation.outlook.paths import Paths
from gridbench.engine.scoring.limits import LoadLimits
from gridbench.engine.study.model import Study


class GroupSums:
    """Adds each series to its groups as it is forecast, on the rows that they all have."""

    def __init__(self, study: Study, ids: list[str]) -> None:
        """Only the groups that lie wholly among `ids` are summed."""
        self._study, chosen = study, set(ids)
        self._groups: dict[str, set[str]] = {}
        self.caveats: list[str] = []
        for name, own in study.config.groups.items():
            if absent := set(own) - chosen:
                if len(absent) < len(set(own)):
                    self.caveats.append(f"there is no sum of {name}: it lacks {name_series(sorted(absent))}")
            elif name in study.meters:  # daily_peaks.csv could not tell the two apart
                self.caveats.append(f"there is no sum of {name}: a series has that name; rename the group")
            else:
                self._groups[name] = set(own)
                if len({study.meters[member].unit for member in own}) > 1:
                    self.caveats.append(f"the sum of {name} adds MVA to MW, so it is only approximate")
        self._sums: dict[tuple[str, str], Paths] = {}  # by arm and group
        self._awaited: dict[tuple[str, str], set[str]] = {}

    def add(self, arm: str, series_id: str, paths: Paths) -> Iterator[tuple[str, Paths]]:
        """Add one series. Yields the name and paths of each group that it completes."""
        for group, members in self._groups.items():
            if series_id not in members:
                continue
            # Beside substations, a generator's output lessens the demand.
            kinds = {self._study.meters[name].kind == "generator" for name in members}
            lessens = len(kinds) > 1 and self._study.meters[series_id].kind == "generator"
            own, key = replace(paths, values=-paths.values) if lessens else paths, (arm, group)
            awaited, held = self._awaited.setdefault(key, set(members)), self._sums.get(key)
            total = own if held is None else _added(held, own)
            if len(total.origins):
                self._sums[key] = total
                awaited.remove(series_id)
            if not awaited:
                yield group, self._sums.pop(key)

    def warnings(self) -> list[str]:
        return [
            f"{arm} has no sum of {group}: {name_series(sorted(ids))} had no paths on the rest's periods"
            for (arm, group), ids in sorted(self._awaited.items())
            if ids
        ]


def group_tables(paths: Paths, timezone: str) -> tuple[Lines, Lines]:
    """Return a group's lines of group_sums.csv and of daily_peaks.csv."""
    stamps = {"origin": paths.origins, "time": paths.grid.time(paths.positions)}
    days = DaysAhead(paths.grid, paths.origins, paths.positions, timezone, LoadLimits.blank(1))
    return stamps | sample_quantiles(paths.values), days.peaks(paths)


def _added(one: Paths, other: Paths) -> Paths:
    keys = [
        pl.DataFrame({"origin": each.origins, "position": each.positions}).with_row_index()
        for each in (one, other)
    ]
    shared = (
        keys[0].join(keys[1], ["origin", "position"], maintain_order="left").filter(one.grid == other.grid)
    )
    left, right = (shared[name].to_numpy() for name in ("index", "index_right"))
    values = one.values.take(left, axis=1) + other.values.take(right, axis=1)
    return Paths(one.grid, one.origins[left], one.positions[left], values)
