"""What a scoring run hands to its caller, the terminal, the files and the page."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any, Literal

import numpy as np
import polars as pl

from gridbench.engine.core.wording import counted, figure, show_day
from gridbench.engine.scoring.daily_errors import DailyErrors
from gridbench.engine.scoring.ranking import rank_arms
from gridbench.engine.scoring.totals import ALL, Totals

_MOST_SHOWN = 12  # arms, and notes, in the short views of a result


@dataclass(frozen=True)
class Fan:
    """Every arm's forecast from one origin, for up to a week, in the series' own unit."""

    series_id: str
    kind: Literal["typical", "worst"]  # among origins, by the daily errors of `chosen_by` in that week
    chosen_by: str  # the arm that scores best on this series
    origin: int  # µs
    times: np.ndarray = field(repr=False)  # (period,) µs, evenly spaced
    actual: np.ndarray = field(repr=False)  # (period,) NaN where there is no usable reading
    # By arm: (level, period), NaN outside the row set and at levels that the arm lacks.
    quantiles: Mapping[str, np.ndarray] = field(repr=False)
    unit: str
    limit: float  # NaN where there is none
    synthetic_limit: bool


@dataclass(frozen=True)
class Learned:
    """The curves that an arm's GAM had fitted to one series by its last origin."""

    series_id: str
    arm: str
    unit: str
    generator: bool
    curves: Mapping[str, np.ndarray] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Results:
    """The scores and contrasts of one run. Printing it, or showing it in a notebook, gives the leaderboard.

    The tables are polars frames with the columns of the CSV files, less `labels`. Losses are in points (1% of
    a series' capacity), and lower is better. `series_id` "all" is the pool of series, and `slice` "all" is
    every row.

    Attributes:
        name: The study's name.
        totals: The sums that every table is computed from.
        scores: A line for each arm, slice and series or pool, with `rows`, each metric (null where the arm
            cannot give it), `skill`, `capacity`, `limit` and `unit`.
        levels: Each quantile level's `pinball` loss and the share of actuals at or `under` it.
        rows: The account of each arm's rows, by `series_id`, `status` and `reason`. Offered = kept + lost.
        reference: The arm that `skill` is measured against.
        contrasts: Each arm minus its reference, with `difference`, `low`, `high` and `verdict`. Where the
            verdict is null, `note` says why.
        leave_out: Each contrast again, without each series in turn.
        fans: A typical and the worst week's forecasts of the 16 series where the leading arm scores worst.
        learned: The curves that a GAM fitted to those series.
        daily: Each arm's error at each series on each local day.
        meters: Each scored series' `kind`, `latitude` and `longitude`.
        labels: Marks such as "hindsight weather", which belong wherever the figures are shown.
        warnings: Whatever was dropped, failed or looks wrong.
        run: The content of run.json: version, settings, hashes and timings.
        freshness: For each arm and series that it forecasts, the `last_origin`, the usual longest
            `origin_gap`, and the length of the readings that come `after_origin` and `after_end` of its
            forecasts, and their `last_lead` and `usual_lead`, all in µs.
        ranking: Each ranked arm's `score`, and whether it is `among_best`: that is, cannot be told from the
            best. It covers each pool, its lead bands and named slices, and each series.
        flexibility: The MWh that each arm would have bought, its `cost` and the `unmet_fraction` of the need,
            by `series_id` and `direction`. `note` says if prices are placeholders or limits synthetic.
        cost_curves: Each pool's cost and unmet fraction, had each arm bought at one `quantile` throughout.
        peaks: The errors in the size and timing of each day's peak and minimum.
        overloads: The `hits`, `misses` and `false_alarms` of warnings that a day will pass a limit.
        reliability: How often days passed a limit, against the `chance` that each arm gave them.
        coherence: How far each parent's median is from the sum of its children's.

    Example:
        >>> results = score("my-study", ["gam_kalman", "manual_heuristic"])
        >>> results.scores.filter(slice="all", series_id="all").select("arm", "score", "coverage_90")
    """

    name: str
    totals: Totals
    scores: pl.DataFrame
    levels: pl.DataFrame
    rows: pl.DataFrame
    reference: str
    contrasts: pl.DataFrame = field(default_factory=pl.DataFrame)
    leave_out: pl.DataFrame = field(default_factory=pl.DataFrame)
    fans: tuple[Fan, ...] = ()
    learned: tuple[Learned, ...] = ()
    daily: DailyErrors | None = None
    meters: pl.DataFrame = field(default_factory=pl.DataFrame)
    labels: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    run: Mapping[str, Any] = field(default_factory=dict)
    freshness: pl.DataFrame = field(default_factory=pl.DataFrame)
    ranking: pl.DataFrame = field(default_factory=pl.DataFrame)
    flexibility: pl.DataFrame = field(default_factory=pl.DataFrame)
    cost_curves: pl.DataFrame = field(default_factory=pl.DataFrame)
    peaks: pl.DataFrame = field(default_factory=pl.DataFrame)
    overloads: pl.DataFrame = field(default_factory=pl.DataFrame)
    reliability: pl.DataFrame = field(default_factory=pl.DataFrame)
    coherence: pl.DataFrame = field(default_factory=pl.DataFrame)

    def __repr__(self) -> str:
        heading, table, notes = self._summary()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([arm.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]) for arm, *figures in table
        ]
        return "\n".join([heading, *lines, *notes])

    def _repr_html_(self) -> str:
        heading, (header, *body), notes = self._summary()
        cells = [("th", header), *(("td", line) for line in body)]
        table = "".join(
            f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in line)}</tr>" for tag, line in cells
        )
        paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
        # The classes keep a notebook from reading dollar signs in users' names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(heading)}</b></p>'
            f"<table>{table}</table>{paragraphs}</div>"
        )

    def _summary(self) -> tuple[str, list[list[str]], list[str]]:
        """Return a heading, the leaderboard as lines of cells, and notes."""
        totals, ranking = self.totals, rank_arms(self.totals)
        heading = (
            f"Results of {self.name}{''.join(f' [{label}]' for label in self.labels)}: "
            f"{counted(len(totals.series), 'series')}, {counted(totals.rows[:, 0].sum(), 'row')}, "
            f"origins {show_day(totals.span.first_origin)} to {show_day(totals.span.last_origin)}"
        )
        pooled = self.scores.filter(slice=ALL, series_id=ALL).rows_by_key("arm", named=True, unique=True)
        columns = list(dict.fromkeys([ranking.column, "score", "mae", "coverage_90", "skill"]))
        table = [["arm", *columns]]
        for arm in ranking.arms[:_MOST_SHOWN]:
            table.append([arm, *(figure(pooled[arm][name]) for name in columns)])
        notes = ranking.notes[:_MOST_SHOWN]
        if len(ranking.ranked) > 1 and len(self.ranking):
            best = self.ranking.filter("among_best", slice=ALL, series_id=ALL)["arm"].to_list()
            notes[:0] = [
                f"Among the best: {', '.join(best[:_MOST_SHOWN])}{', ...' * (len(best) > _MOST_SHOWN)}"
            ] * bool(best)
        if len(totals.arms) > _MOST_SHOWN:
            notes.insert(0, f"... and {len(totals.arms) - _MOST_SHOWN:,} more.")
        notes.append(
            "Tables: .scores, .ranking, .contrasts, .flexibility, .peaks, .overloads, .rows and more."
        )
        if self.warnings:
            notes.append(f"See .warnings for {counted(len(self.warnings), 'warning')}.")
        return heading, table, notes
