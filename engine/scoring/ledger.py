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

Counts = Mapping[Entry, np.ndarray]  # (arm,) rows


class Ledger:
    """The counts of every series. A `failed` entry holds 1 for each arm that failed."""

    def __init__(self, arms: Sequence[str], counts: Mapping[str, Counts]) -> None:
        self.arms = tuple(arms)
        self.counts = dict(sorted(counts.items()))
        self.totals: dict[Entry, np.ndarray] = {}
        for entries in self.counts.values():
            for entry, rows in entries.items():
                self.totals[entry] = self.totals.get(entry, 0) + rows

    def table(self) -> pl.DataFrame:
        """Return the content of rows.csv."""
        lines = [
            (series_id, entry, entries[entry])
            for series_id, entries in [(ALL, self.totals), *self.counts.items()]
            for entry in sorted(
                (entry for entry in entries if entry.status in _STATUSES),
                key=lambda entry: (_STATUSES.index(entry.status), entry.reason or ""),
            )
            if not (series_id == ALL and entry.status == "failed")
        ]
        keys = pl.DataFrame(
            [(series_id, *entry) for series_id, entry, _ in lines],
            dict.fromkeys(("series_id", "status", "reason"), pl.String),
            orient="row",
        )
        rows = np.array([rows for *_, rows in lines], np.int64).reshape(len(lines), len(self.arms))
        return (
            pl.DataFrame({"arm": self.arms})
            .join(keys, how="cross", maintain_order="left_right")
            .with_columns(rows=rows.T.ravel())
            .filter((pl.col("rows") > 0) | pl.col("status").is_in(["offered", "kept"]))
            .with_columns(rows=pl.when(pl.col("status") != "failed").then("rows").otherwise(0))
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
        unscored = [series_id for series_id, entries in self.counts.items() if _lost_whole(entries)]
        if unscored:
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
        for series_id, entries in self.counts.items():
            for entry, arms in entries.items():
                if entry.status == "failed":
                    for index in np.flatnonzero(arms):
                        failed.setdefault(int(index), {})[series_id] = entry.reason
        return [
            f"{self.arms[index]} failed on {name_series(list(errors))}: {next(iter(errors.values()))}"
            for index, errors in sorted(failed.items())
        ]


def _lost_whole(entries: Counts) -> bool:
    """Whether a series has no scored rows, other than because some arm does not cover it."""
    if entries[KEPT].any():
        return False
    failed = np.any([arms for entry, arms in entries.items() if entry.status == "failed"], axis=0)
    return UNKNOWN_SERIES in entries or bool(np.all(failed | (entries[OFFERED] > 0)))
