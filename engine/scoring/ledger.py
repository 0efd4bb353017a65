"""The account of every row: for each arm and series, offered = kept + lost."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from gridbench.engine.core.wording import name_series
from gridbench.engine.readers.tables.forecasts import NOT_AHEAD
from gridbench.engine.scoring.totals import ALL

OMITTED_SHARE = 0.01  # of an arm's rows that may be holes in its forecasts without a warning
# The same for rows that are not after their origin. Many files hold lead 0, which is 4% of a day's hours.
NOT_AHEAD_SHARE = 0.1
_STATUSES = ("offered", "kept", "lost", "missing", "note", "failed")


class Entry(NamedTuple):
    status: str
    reason: str | None = None


OFFERED = Entry("offered")
KEPT = Entry("kept")
UNKNOWN_SERIES = Entry("lost", "the series has no readings")
OUTSIDE_LIMITS = Entry("lost", "outside the chosen origins or leads")
NO_READING = Entry("lost", "no reading")
METERING_FAULT = Entry("lost", "the reading is a metering fault")
NO_CAPACITY = Entry("lost", "the capacity is 0; set one in the series table")
UNUSABLE = Entry("lost", "a quantile is missing or not finite")
ANOTHER_LACKS = Entry("lost", "another arm lacks the row")
OUTSIDE_SLICE = Entry("lost", "outside the chosen slice")
NOT_FORECAST = Entry("missing", "another arm forecasts the row, and this one does not")
CROSSED = Entry("note", "kept, with crossed quantiles scored as given")
MEMBERS_LACKING = Entry("note", "kept, with members left out that are missing or not finite")
WITH_RUN = Entry("note", "kept, and reached by a weather run that was usable at the origin")
# These are counted for warnings and summaries, and are not in the table.
OMITTED = Entry("internal", "left out of a forecast that the arm made, within its usual leads")
WANTS_RUN = Entry("internal", "kept, at a series whose site has an archive of weather runs")

Counts = Mapping[Entry, np.ndarray]  # (arm, series) rows


class Ledger:
    """The counts of every series. A `failed` entry holds 1 for each arm that failed."""

    def __init__(self, arms: Sequence[str], parts: Sequence[tuple[Sequence[str], Counts]]) -> None:
        """Each part is some series' ids, and their counts."""
        self.arms = tuple(arms)
        self.series = sorted(series_id for ids, _ in parts for series_id in ids)
        places = {series_id: place for place, series_id in enumerate(self.series)}
        self.counts: dict[Entry, np.ndarray] = {}
        for ids, entries in sorted(parts, key=lambda part: part[0][0]):
            columns = np.array([places[series_id] for series_id in ids])
            for entry, rows in entries.items():
                if entry not in self.counts:
                    self.counts[entry] = np.zeros((len(arms), len(places)), np.int64)
                self.counts[entry][:, columns] = rows
        self.totals = {entry: rows.sum(axis=1) for entry, rows in self.counts.items()}

    def table(self) -> pl.DataFrame:
        """Return the content of rows.csv."""
        entries = sorted(
            (entry for entry in self.counts if entry.status in _STATUSES),
            key=lambda entry: (_STATUSES.index(entry.status), entry.reason or ""),
        )
        statuses = np.array([entry.status for entry in entries])
        rows = np.stack([np.column_stack([self.totals[e], self.counts[e]]) for e in entries], axis=-1)
        shown = (rows > 0) | np.isin(statuses, ["offered", "kept"])
        shown[:, 0, statuses == "failed"] = False
        arm, series, entry = np.nonzero(shown)
        return pl.DataFrame(
            {
                "arm": pl.Series(self.arms).gather(arm),
                "series_id": pl.Series([ALL, *self.series]).gather(series),
                "status": pl.Series(statuses).gather(entry),
                "reason": pl.Series([each.reason for each in entries], dtype=pl.String).gather(entry),
                "rows": (rows * (statuses != "failed"))[shown],
            }
        )

    def warnings(self) -> list[str]:
        found = []
        for index, arm in enumerate(self.arms):
            omitted, offered = self._total(OMITTED, index), self._total(OFFERED, index)
            due = omitted + self._total(KEPT, index) + self._total(ANOTHER_LACKS, index)
            if omitted > OMITTED_SHARE * due:
                found.append(
                    f"{arm} leaves out {omitted / due:.1%} of the rows within its forecasts ({omitted:,} of "
                    f"{due:,}), and only rows that every arm forecasts are scored; see rows.csv"
                )
            if (behind := self._total(Entry("lost", NOT_AHEAD), index)) > NOT_AHEAD_SHARE * offered:
                found.append(
                    f"{arm} has {behind / offered:.1%} of its rows ({behind:,} of {offered:,}) stamped at or "
                    "before their origin, which are left out; check its origins and their time zone"
                )
            if crossed := self._total(CROSSED, index):
                found.append(f"{arm} has crossed quantiles in {crossed:,} rows, which are scored as given")
        found += self._failures()
        if unscored := [self.series[place] for place in np.flatnonzero(self._lost_whole())]:
            found.append(f"no rows are scored for {name_series(unscored)}; rows.csv says why")
        return found

    def weather_run_share(self) -> float | None:
        """Return the share of the models' rows that had a weather run, among sites with an archive."""
        wanted = np.max(self.totals.get(WANTS_RUN, 0))
        return float(self.totals[WITH_RUN].max() / wanted) if wanted else None

    def why_empty(self) -> str:
        """Return a line for each arm that says where its rows went."""
        lines = []
        for index, arm in enumerate(self.arms):
            reasons = [
                f"{rows[index]:,}: {entry.reason}"
                for entry, rows in self.totals.items()
                if entry.status == "lost" and rows[index]
            ]
            lost = f", and all were lost ({'; '.join(reasons)})" if reasons else ""
            lines.append(f"{arm} offers {self._total(OFFERED, index):,} rows{lost}")
        return "".join(f"  {line}\n" for line in lines + self._failures())

    def _total(self, entry: Entry, arm: int) -> int:
        return int(self.totals[entry][arm]) if entry in self.totals else 0

    def _failures(self) -> list[str]:
        failed: dict[int, dict[str, str | None]] = {}
        for index, place, reason in sorted(
            (int(index), place, entry.reason)
            for entry, marks in self.counts.items()
            if entry.status == "failed"
            for index, place in np.argwhere(marks)
        ):
            failed.setdefault(index, {})[self.series[place]] = reason
        return [
            f"{self.arms[index]} failed on {name_series(list(errors))}: {next(iter(errors.values()))}"
            for index, errors in sorted(failed.items())
        ]

    def _lost_whole(self) -> np.ndarray:
        """Return the mask of series with no scored rows, other than because some arm does not cover them."""
        counts = self.counts
        covered = sum(rows for entry, rows in counts.items() if entry.status in ("offered", "failed")) > 0
        unknown = counts[UNKNOWN_SERIES].any(axis=0) if UNKNOWN_SERIES in counts else False
        return np.asarray(~counts[KEPT].any(axis=0) & (unknown | np.all(covered, axis=0)))
