"""From the block sums of many lines of one contrast to their estimates, intervals and verdicts."""

import numpy as np
import polars as pl

from gridbench.engine.contrasts import intervals, ratio
from gridbench.engine.contrasts.blocks import Spacing
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.contrasts.verdicts import VERDICTS, verdict_numbers
from gridbench.engine.core.wording import counted

_INCONCLUSIVE = VERDICTS.index("inconclusive")
CHANCE = "may be chance, among so many "
MOST_WEEKS = 520  # a gap that would take longer to show is too small to estimate the wait for


class Lines:
    """`parts` is (part, line, block): the arm's loss, the reference's, and rows. `confidence` is (line,)."""

    def __init__(
        self, parts: np.ndarray, spacing: Spacing, contrast: ContrastSettings, confidence: np.ndarray
    ) -> None:
        self._parts, self._spacing, self._contrast, self._confidence = parts, spacing, contrast, confidence
        arm, reference, self._rows = parts.sum(axis=2)
        with np.errstate(divide="ignore", invalid="ignore"):
            self._difference, self._one_percent = (arm - reference) / self._rows, reference / self._rows / 100
        # The difference that a verdict is about.
        self._null = (contrast.margin or 0) * (self._one_percent if contrast.relative else np.ones(len(arm)))
        self.better = self._difference < self._null
        self._comparison = ratio.compare(parts, spacing) if contrast.method == "robust" else None
        self.p_values = (
            self._comparison.p_values(self._null) if self._comparison else np.full(len(arm), np.nan)
        )

    def table(
        self, bars: np.ndarray | float = 1, family: np.ndarray | None = None, ahead: np.ndarray | bool = True
    ) -> pl.DataFrame:
        """Return the lines' columns.

        A p-value above its entry in `bars` gets no firm verdict, and `family` names what there are many of.
        `ahead` marks the lines to give `weeks_needed` for.
        """
        contrast, limits = self._contrast, self._limits()
        value, low, high = limits[1] if contrast.relative else limits[0]
        verdicts = verdict_numbers(value, low, high, contrast.min_gain, contrast.margin)
        chance = (self.p_values > bars) & (self.p_values < 1 - self._confidence)
        verdicts[chance] = _INCONCLUSIVE

        blocks = np.count_nonzero(self._parts[2], axis=1)
        reasons = pl.Series([None, *map(self._why_no_interval, range(self._parts.shape[2] + 1))])
        notes = reasons.gather(np.where(np.isnan(limits[0, 1]), blocks + 1, 0))
        if contrast.relative:
            no_loss = np.flatnonzero(self._one_percent == 0)
            notes = notes.scatter(no_loss, "the reference has no loss to take a percentage of")
        if family is not None and chance.any():
            notes = notes.scatter(np.flatnonzero(chance), CHANCE + pl.Series(family[chance]))

        weeks, open_ = np.full(len(blocks), np.nan), (verdicts == _INCONCLUSIVE) & ahead
        if self._comparison:
            bars = np.minimum(bars, 1 - self._confidence)
            weeks[open_] = weeks_needed(self._comparison.take(open_), bars[open_], self._null[open_])
        return pl.DataFrame(
            {
                "rows": self._rows.astype(np.int64),
                "blocks": blocks.astype(np.int64),
                **dict(zip(("difference", "low", "high"), limits[0], strict=True)),
                "confidence": self._confidence,
                "verdict": pl.Series(VERDICTS).gather(verdicts),
                **dict(zip(("percent", "percent_low", "percent_high"), limits[1], strict=True)),
                "note": notes,
                "p_value": self.p_values,
                "weeks_needed": weeks,
            },
            nan_to_null=True,
        ).cast({"weeks_needed": pl.Int64})

    def _limits(self) -> np.ndarray:
        """Return (2, 3, line): in the metric's unit and in per cent, the estimate and its two limits."""
        contrast, (arm, reference, rows) = self._contrast, self._parts
        how = (contrast.replicates, contrast.seed)
        if contrast.method == "robust":
            assert self._comparison
            limits = self._comparison.limits(self._confidence)
        else:
            limits = intervals.textbook_limits(arm - reference, rows, self._confidence, contrast.method, *how)
        absolute = np.vstack([self._difference, limits])
        with np.errstate(divide="ignore", invalid="ignore"):
            percent = absolute / self._one_percent
        if contrast.method == "robust":
            percent[(percent < -100) & np.isfinite(percent)] = -100  # rounding can pass it
        elif contrast.relative:
            percent[1:] = intervals.textbook_limits(
                100 * (arm - reference), reference, self._confidence, contrast.method, *how
            )
        both = np.array([absolute, np.where(absolute == 0, 0, percent)])
        return np.where(np.isfinite(both), both, np.nan)

    def _why_no_interval(self, blocks: int) -> str:
        fewest = ratio.FEWEST_BLOCKS if self._comparison else intervals.FEWEST_BLOCKS
        if blocks == 0:
            return "no rows"
        # Rows that lie in only part of the span, such as one month's, may gain nothing from a longer one.
        advice = "; score a longer span" if blocks == self._parts.shape[2] else ""
        if blocks < fewest:
            return f"only {counted(blocks, 'block')}, and an interval needs {fewest}{advice}"
        days = ratio.FEWEST_HORIZONS * self._spacing.horizon_days
        if days > (fewest - 0.5) * self._spacing.block_days:
            return f"at this horizon an interval needs {days:.0f} days of origins{advice}"
        return f"the rows crowd into fewer than {fewest} of the {blocks} blocks{advice}"


def weeks_needed(comparison: ratio.Comparison, bars: np.ndarray, null: np.ndarray | float = 0) -> np.ndarray:
    """Return about how many more weeks of origins would bring each p-value to its bar, or NaN."""
    weeks = np.ceil(comparison.more_days(bars, null) / 7).clip(1)
    return np.where(weeks <= MOST_WEEKS, weeks, np.nan)
