"""The tables that go with a run of `forecast`, made a series at a time and then joined."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.output import STAMP
from gridbench.engine.core.wording import name_series
from gridbench.engine.core.zones import local_time
from gridbench.engine.evaluation.outlook.days_ahead import DaysAhead, Lines
from gridbench.engine.evaluation.outlook.group_sums import GroupSums, group_tables
from gridbench.engine.evaluation.outlook.paths import FEWEST_DAYS, Paths
from gridbench.engine.scoring.decisions.flexibility import USUAL_LEVEL
from gridbench.engine.scoring.decisions.reasons import SYNTHETIC, UNSIGNED, joined_notes
from gridbench.engine.scoring.limits import (
    DIRECTIONS,
    LoadLimits,
    hides_export,
    stated_limit,
    synthetic_cutoff,
)
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.tables import NO_WHOLE_DAY
from gridbench.engine.study.freshness import OVERDUE
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Series

WATCH_LIST, DAILY_PEAKS, GROUP_SUMS = "watch_list", "daily_peaks", "group_sums"
STALE = "the forecast is stale"
_WATCH_LIST = pl.Schema(
    {"arm": pl.String(), "series_id": pl.String(), "direction": pl.String(), "origin": STAMP}
    | {"day": pl.Date(), "days_ahead": pl.Int64(), "time": STAMP}
    | dict.fromkeys(("chance", "buy_mwh", "quantile", "median", "limit"), pl.Float64())
    | {"note": pl.String()}
)

# By arm, series and direction: the level to buy at, as `score` last chose it.
BuyingLevels = Mapping[tuple[str, str, str], float]


@dataclass(frozen=True)
class SeriesOutlook:
    """One arm's lines of each table for one series, with the paths that its groups will need."""

    tables: Mapping[str, list[Lines]]
    paths: Paths | None
    assumed: bool


@dataclass(frozen=True)
class Outlook:
    """Makes one series' lines of the tables that a run asks for."""

    study: Study
    watch: bool
    buying: BuyingLevels
    first_origin: int  # of the arm's backtest
    rolling: bool  # whether that follows the last reading

    def of_series(
        self,
        arm: str,
        series: Series,
        keys: tuple[np.ndarray, np.ndarray],
        quantiles: np.ndarray,
        levels: Levels,
        paths: Paths | None,
        ensemble: np.ndarray | None,
    ) -> SeriesOutlook:
        """Describe the days ahead, from each row's origin and position and its (level, row) quantiles.

        Without paths, an arm's own (member, row) `ensemble` gives the chances, as it does in `score`.
        """
        settings, series_id, limits = self.study.settings, series.meter.id, LoadLimits.blank(1)
        limits.fill(0, series, settings.timezone, self._limits_until(series, int(keys[0][0])))
        days, tables = DaysAhead(series.readings.grid, *keys, settings.timezone, limits), {}
        members = paths.values if paths else ensemble
        if paths:
            tables[DAILY_PEAKS] = [days.peaks(paths)]
        for direction, name in enumerate(DIRECTIONS if self.watch else ()):
            if np.isfinite(limits.lowest[direction, 0]):
                chosen = self.study.config.flexibility.quantile or self.buying.get((arm, series_id, name))
                lines = days.risks(direction, quantiles, levels, members, chosen or USUAL_LEVEL)
                tables.setdefault(WATCH_LIST, []).append(
                    lines | {"usual": np.full(len(lines["day"]), not chosen)}
                )
        grouped = any(series_id in group for group in self.study.config.groups.values())
        return SeriesOutlook(tables, paths if grouped else None, bool(paths and paths.assumed))

    def _limits_until(self, series: Series, origin: int) -> int:
        """Return the cutoff that `score` uses, unless it is after the origin or before the first reading."""
        stated, readings = self.study.settings.first_midnight, series.readings
        until = min(synthetic_cutoff(series, stated, self.first_origin, self.rolling), origin)
        return until if readings.grid.time(readings.start) <= until else origin


class OutlookTables:
    """Collects the lines of each series, and sums the groups."""

    def __init__(self, study: Study, ids: list[str], latest: int | None, has_paths: bool) -> None:
        """There is a watch list if the `latest` origin is given."""
        self._timezone, self._latest, self._has_paths = study.settings.timezone, latest, has_paths
        self._meters = [study.meters[series_id] for series_id in ids]
        self._groups, self._parts = (
            GroupSums(study, ids),
            defaultdict[str, list[tuple[str, str, Lines]]](list),
        )
        self._assumed: dict[str, list[str]] = {}

    def add(self, arm: str, series_id: str, outlook: SeriesOutlook) -> None:
        for name, parts in outlook.tables.items():
            self._parts[name] += [(arm, series_id, lines) for lines in parts]
        if outlook.assumed:
            self._assumed.setdefault(arm, []).append(series_id)
        for group, paths in self._groups.add(arm, series_id, outlook.paths) if outlook.paths else ():
            sums, peaks = group_tables(paths, self._timezone)
            self._parts[GROUP_SUMS].append((arm, group, sums))
            self._parts[DAILY_PEAKS].append((arm, group, peaks))

    def tables(self) -> dict[str, pl.DataFrame]:
        """Return each table that was asked for and could be made. A watch list may have no lines."""
        found = {name: _joined(parts) for name, parts in self._parts.items()}
        if self._latest is not None:
            found[WATCH_LIST] = self._watch_list(found.get(WATCH_LIST), self._latest)
        return found

    def warnings(self) -> list[str]:
        return self._groups.warnings() + [
            f"{arm} has under {FEWEST_DAYS} days of past errors for {name_series(ids)} at some origins, so "
            "how those paths move is partly assumed, and their sums may be too narrow"
            for arm, ids in sorted(self._assumed.items())
        ]

    def caveats(self) -> list[str]:
        """Say what the tables leave out, which matters only to a run that writes them."""
        found = list(self._groups.caveats) if self._has_paths else []
        dayless: dict[str, list[str]] = {}
        for arm, series_id, lines in self._parts.get(DAILY_PEAKS, ()):
            if not len(lines["day"]):
                dayless.setdefault(arm, []).append(series_id)
        found += [
            f"{arm} has no daily peaks of {name_series(ids)}: {NO_WHOLE_DAY}"
            for arm, ids in sorted(dayless.items())
        ]
        unwatched = [
            meter.id
            for meter in self._meters
            if hides_export(meter) and stated_limit(meter, "export_limit", self._timezone) is not None
        ]
        if unwatched and self._latest is not None:
            found.append(f"the export limit of {name_series(unwatched)} is not watched: {UNSIGNED}")
        return found

    def _watch_list(self, lines: pl.DataFrame | None, latest: int) -> pl.DataFrame:
        """Put tomorrow first, and within each day the likeliest. A stale forecast's past days come last."""
        if lines is None:
            return pl.DataFrame(schema=_WATCH_LIST)
        stale = latest - pl.col("origin").dt.epoch("us") > OVERDUE
        today = int(local_time(np.array([latest]), self._timezone)[0] // DAY)
        ahead = pl.when(stale).then(pl.col("day").dt.epoch("d") - today).otherwise("days_ahead")
        note = joined_notes(
            pl.when(stale).then(pl.lit(STALE)),
            pl.when("by_period").then(pl.lit("the chance is that of the likeliest period")),
            pl.when("usual").then(pl.lit("no run of score has chosen the quantile")),
            pl.when("synthetic_limit").then(pl.lit(SYNTHETIC)),
        )
        order = "arm", ahead != 1, ahead < 0, ahead.abs(), -pl.col("chance"), -pl.col("buy_mwh")
        return lines.sort(*order, maintain_order=True).with_columns(note=note).select(_WATCH_LIST.names())


def _joined(parts: list[tuple[str, str, Lines]]) -> pl.DataFrame:
    """Return one frame of the lines of each arm and series, in order of arm."""
    arms, ids, lines = zip(*parts, strict=True)
    owner = np.arange(len(lines)).repeat([len(own["origin"]) for own in lines])
    keys = {"arm": pl.Series(arms).gather(owner), "series_id": pl.Series(ids).gather(owner)}
    columns = {name: np.concatenate([own[name] for own in lines]) for name in lines[0]}
    frame = pl.DataFrame(keys | columns, nan_to_null=True).sort("arm", maintain_order=True)
    return frame.cast({name: kind for name, kind in _WATCH_LIST.items() if name in frame})
