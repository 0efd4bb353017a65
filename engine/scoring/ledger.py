"""The account of every row: for each arm and series, offered = kept + lost."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from gridbench.engine.core.wording import name_series
from gridbench.engine.scoring.totals import ALL

COSTLY_SHARE = 0.01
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
# These two only feed the warning about costly arms.
COST = Entry("cost", "rows that another arm could be scored on, but this one cannot")
OTHERS_GIVE = Entry("cost", "rows that another arm could be scored on")

Counts = Mapping[Entry, np.ndarray]  # (arm,) rows


class Ledger:
    def __init__(self, arms: Sequence[str], counts: Mapping[str, Counts]) -> None:
        """counts: by series. A `failed` entry holds 1 for each arm that failed."""
        self.arms = tuple(arms)
        self.counts = dict(sorted(counts.items()))
        self.totals: dict[Entry, np.ndarray] = {}
        for entries in self.counts.values():
            for entry, rows in entries.items():
                self.totals[entry] = self.totals.get(entry, 0) + rows

    def table(self) -> pl.DataFrame:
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
            cost, base = self._total(COST, index), self._total(OTHERS_GIVE, index)
            if cost > COSTLY_SHARE * base:
                found.append(
                    f"{arm} costs the other arms {cost / base:.1%} of their rows ({cost:,} of {base:,}): "
                    "only rows that every arm forecasts are scored; see rows.csv"
                )
            if crossed := self._total(CROSSED, index):
                found.append(f"{arm} has crossed quantiles in {crossed:,} rows, which are scored as given")
        found += self._failures()
        unscored = [
            series_id
            for series_id, entries in self.counts.items()
            if (entries[OFFERED].any() or any(entry.status == "failed" for entry in entries))
            and not entries[KEPT].any()
        ]
        if unscored:
            found.append(f"no rows are scored for {name_series(unscored)}; rows.csv says why")
        return found

    def why_empty(self) -> str:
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
