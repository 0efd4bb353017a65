"""What flexibility would have cost, with each arm buying at the level that the past showed to be safe."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

import numpy as np
import polars as pl

from gridbench.engine.scoring.blocks import MONDAY, WEEKS, week_of
from gridbench.engine.scoring.decisions import reasons
from gridbench.engine.scoring.limits import DEMAND, DIRECTIONS, LoadLimits
from gridbench.engine.scoring.series.purchases import (
    BOUGHT,
    NEED,
    PERIODS_IN_NEED,
    USED,
    Purchases,
    candidate_levels,
)
from gridbench.engine.scoring.tables import FAILED, with_pools
from gridbench.engine.scoring.totals import ALL, Costs, Totals
from gridbench.engine.study.series import Meter
from gridbench.engine.study.settings import FlexibilitySettings

HEURISTIC = "manual_heuristic"
MATCHED_HEURISTIC = "manual_heuristic_matched"  # the heuristic, buying by the same rule as the other arms
PERFECT = "perfect_forecast"
USUAL_LEVEL = 0.95  # that the heuristic buys at, and every arm until it has a record
FEWEST_NEEDS = 20  # periods over a limit that make a record. Fewer could leave 5% unmet by luck alone.
EQUAL_RISK, FIXED, REFERENCE = "equal risk", "fixed quantile", "reference"
NO_RECORD = f"too few earlier periods passed the limit to choose a quantile, so it is {USUAL_LEVEL}"
_BY_OUTCOME = "hindsight_cost is conditioned on the outcome"


class _Outcome(NamedTuple):
    """What one way of buying came to. Energy is in MWh."""

    bought: np.ndarray  # (item,)
    used: np.ndarray  # (item,)
    levels: np.ndarray  # (pool, week + 1): the candidate in force each week, and then after the last


class _Way(NamedTuple):
    """A way of buying, which has a line for each pool and series."""

    name: str
    basis: str
    arm: int | None  # None for the perfect forecast
    outcome: _Outcome


@dataclass(frozen=True)
class Flexibility:
    """The purchases of a fleet in one direction. An item is a week of one series, as in `Purchases`."""

    totals: Totals
    limits: LoadLimits
    purchases: Purchases  # of this direction, in order of series and week
    direction: int
    settings: FlexibilitySettings
    reading_delay: int

    def costs(self) -> Costs:
        """Return what contrasts need, in which the heuristic buys by the same rule as the other arms."""
        own, shape = self.purchases, (len(self.totals.series), len(self._weeks))
        money, periods = np.zeros((len(self._outcomes), *shape)), np.zeros(shape)
        places = own.series, own.week - self._weeks[0]
        periods[places] = own.periods
        for arm, outcome in enumerate(self._outcomes):
            money[arm][places] = self._cost(outcome.bought, outcome.used)
        unmet = np.array([self._by_series(self._need - outcome.used) for outcome in self._outcomes])
        blank = self.totals.failed | ~self._priced[self._pool_of_series]
        money[blank], unmet[blank] = np.nan, np.nan
        rule = "at equal risk" if self.settings.quantile is None else f"at q{self.settings.quantile:g}"
        notes = [f"both buy {rule}", reasons.price_note(self.settings, self.direction)]
        headline = self.totals.pools[ALL]
        if np.isnan(self.limits.lowest[self.direction, headline]).all():
            notes.insert(0, f"no series of the pool {ALL} has a limit on {DIRECTIONS[self.direction]}")
        elif not periods.any():
            notes.insert(0, reasons.SHORT_NOTICE)
        if self.limits.synthetic[self.direction].any():
            notes.append("limits are synthetic where none is stated")
        starts, caveat = WEEKS.start(self._weeks, MONDAY), "; ".join(filter(None, notes))
        return Costs(starts, money, periods, self._by_series(self._need), unmet, self.settings.unmet, caveat)

    def table(self, meters: Mapping[str, Meter]) -> pl.DataFrame:
        """Return this direction's lines of flexibility.csv."""
        totals, ways = self.totals, self._ways()
        pools, pool = len(totals.pools), np.append(np.arange(len(totals.pools)), self._pool_of_series)
        way, owner = np.divmod(np.arange(len(ways) * len(pool)), len(pool))
        by_pool = way * pools + pool[owner]
        bought, used = np.hstack([[self._by_owner(each) for each in own.outcome[:2]] for own in ways])
        needed = self._by_owner(self._need)[owner]
        choices = [each for own in ways for each in self._choices(own)]
        typical, following, hindsight, remarks = zip(*choices, strict=True)
        lines = pl.DataFrame(
            {
                "arm": pl.Series([own.name for own in ways]).gather(way),
                "basis": pl.Series([own.basis for own in ways]).gather(way),
                "series_id": pl.Series([*totals.pools, *totals.series]).gather(owner),
                "quantile": np.take(typical, by_pool),
                "next_quantile": np.take(following, by_pool),
                "needed_mwh": needed,
                "bought_mwh": bought,
                "unmet_mwh": needed - used,
                "cost": self._cost(bought, used),
                "hindsight_cost": np.where(owner < pools, np.take(hindsight, by_pool), np.nan),
                "periods": self._by_owner(self.purchases.periods).astype(np.int64)[owner],
                "limit": np.append(np.full(pools, np.nan), self.limits.lowest[self.direction])[owner],
                "priced": self._priced[pool][owner],
                "remark": pl.Series(remarks, dtype=pl.String).gather(by_pool),
                "no_limit": reasons.why_no_limit(totals, self.limits, meters, self.direction).gather(owner),
                "synthetic": reasons.synthetic_notes(totals, self.limits, self.direction).gather(owner),
            },
            nan_to_null=True,
        )
        return self._with_reasons(lines)

    def curves(self) -> pl.DataFrame:
        """Return this direction's lines of cost_curves.csv: each pool that passed a limit, at every level."""
        totals, count = self.totals, len(self._candidates)
        bought, unmet, cost = self._curves
        arm, pool = np.nonzero(np.isfinite(unmet[..., 0]))
        synthetic = reasons.synthetic_notes(totals, self.limits, self.direction).gather(pool.repeat(count))
        prices = pl.lit(reasons.price_note(self.settings, self.direction), pl.String)
        return pl.DataFrame(
            {
                "arm": pl.Series(totals.arms).gather(arm.repeat(count)),
                "series_id": pl.Series(list(totals.pools)).gather(pool.repeat(count)),
                "direction": pl.Series([DIRECTIONS[self.direction]] * len(arm) * count, dtype=pl.String),
                "quantile": np.tile(self._candidates, len(arm)),
                "bought_mwh": bought[arm, pool].ravel(),
                "unmet_fraction": unmet[arm, pool].ravel(),
                "cost": cost[arm, pool].ravel(),
                "note": synthetic,
            }
        ).with_columns(note=reasons.joined_notes(prices, pl.col("note")))

    def _with_reasons(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Leave blank whatever means nothing, and say why."""
        counted, needed = pl.col("periods") > 0, pl.col("needed_mwh") > 0
        priced = counted & pl.col("priced") & pl.col("bought_mwh").is_not_null()
        shown = priced & (needed | (pl.col("bought_mwh") > 0))
        reason = (
            pl.when(pl.col("no_limit").is_not_null())
            .then("no_limit")
            .when(~counted)
            .then(pl.lit(reasons.SHORT_NOTICE))
            .when(pl.col("bought_mwh").is_null())
            .then(pl.lit(FAILED))
            .when(~needed)
            .then(pl.lit(reasons.NEVER_PASSED))
            .otherwise("remark")
        )
        prices = pl.when(shown).then(pl.lit(reasons.price_note(self.settings, self.direction), pl.String))
        hindsight = pl.when(pl.col("hindsight_cost").is_not_null()).then(pl.lit(_BY_OUTCOME))
        return lines.select(
            "arm",
            "series_id",
            pl.lit(DIRECTIONS[self.direction]).alias("direction"),
            pl.when(priced).then("quantile"),
            pl.when(counted).then("needed_mwh"),
            pl.when(shown).then("bought_mwh"),
            pl.when(needed).then(pl.col("unmet_mwh") / pl.col("needed_mwh")).alias("unmet_fraction"),
            pl.when(shown).then("cost"),
            "basis",
            pl.when(priced).then("next_quantile"),
            "hindsight_cost",
            "limit",
            "periods",
            reasons.joined_notes(reason, hindsight, prices, pl.col("synthetic")).alias("note"),
        )

    def _ways(self) -> list[_Way]:
        """Return every arm's way of buying, and the references'."""
        ways, fixed = [], self.settings.quantile
        for arm, name in enumerate(self.totals.arms):
            if name == HEURISTIC:
                ways.append(_Way(name, REFERENCE, arm, self._buying(arm, USUAL_LEVEL)))
            if name != HEURISTIC or fixed != USUAL_LEVEL:
                name = MATCHED_HEURISTIC if name == HEURISTIC else name
                ways.append(_Way(name, FIXED if fixed else EQUAL_RISK, arm, self._outcomes[arm]))
        enough = (1 - self.settings.unmet) * self._need
        return [*ways, _Way(PERFECT, REFERENCE, None, _Outcome(enough, enough, np.empty(0)))]

    def _choices(self, way: _Way) -> Iterator[tuple[float, float, float, str | None]]:
        """Yield for each pool the median week's level, the next week's, the hindsight cost, and a remark."""
        for pool in range(len(self.totals.pools)):
            if way.arm is None:
                yield np.nan, np.nan, np.nan, None
            elif len(own := self.totals.arm_levels[way.arm].own) == 1:
                yield own[0], own[0], np.nan, "a point forecast has no quantile to choose"
            else:
                *weekly, following = np.take(self._candidates, way.outcome.levels[pool]).tolist()
                level, remark = median_low(weekly), None
                if way.basis == EQUAL_RISK and not self._has_record[pool, -2]:
                    remark = NO_RECORD
                elif not min(own) <= level <= max(own):
                    remark = "the quantile is extrapolated beyond the arm's own levels"
                hindsight = np.nan if way.basis == REFERENCE else self._hindsight_cost(way.arm, pool)
                yield level, following, hindsight, remark

    def _hindsight_cost(self, arm: int, pool: int) -> float:
        """Return the cost where an arm's curve first comes down to the allowance, or NaN if it never does."""
        _, unmet, cost = self._curves[:, arm, pool]
        if not (safe := unmet <= self.settings.unmet).any():
            return np.nan
        around = [safe.argmax(), max(safe.argmax() - 1, 0)]
        return float(np.interp(self.settings.unmet, unmet[around], cost[around]))

    @cached_property
    def _curves(self) -> np.ndarray:
        """(3, arm, pool, candidate): MWh bought, unmet fraction and cost, at one level throughout."""
        from gridbench.kernels.pinball import add_rows

        own, (hours, step) = self.purchases, np.unique(self.purchases.hours, return_inverse=True)
        sums = np.zeros((len(own.sums), len(self.totals.pools), len(hours), own.sums.shape[2]))
        places = self._pool_of_series[own.series] * len(hours) + step
        for items, out in zip(own.sums, sums, strict=True):
            add_rows(items, np.arange(len(places)), places, out.reshape(-1, out.shape[2]))
        sums = (sums * hours[:, None]).sum(axis=2)
        bought, used, need = sums[..., BOUGHT], sums[..., USED], sums[..., NEED, None]
        with np.errstate(invalid="ignore"):
            return np.array([bought, (need - used) / need, self._cost(bought, used)])

    @cached_property
    def _outcomes(self) -> list[_Outcome]:
        return [self._buying(arm, self.settings.quantile) for arm in range(len(self.totals.arms))]

    def _buying(self, arm: int, level: float | None) -> _Outcome:
        """Buy at one level throughout, or with None at the lowest that met the allowance in earlier weeks."""
        own, shape = self.purchases, (len(self.totals.pools), len(self._weeks) + 1)
        chosen = np.full(shape, self._candidates.index(level or USUAL_LEVEL))
        if level is None:
            ran = np.flatnonzero(own.sums[arm, :, NEED] > 0)  # other weeks hold nothing to learn from
            record = self._record_before(own.sums[arm, ran] * own.hours[ran, None], ran)
            need = record[..., NEED, None]
            safe = need - record[..., USED] <= self.settings.unmet * need
            safe[..., -1] = True  # there is nothing higher to buy at
            chosen = np.where(self._has_record & (need[..., 0] > 0), safe.argmax(axis=-1), chosen)
        taken = np.arange(len(own.week)), chosen[self._pool_of_series[own.series], own.week - self._weeks[0]]
        bought, used = (own.sums[arm, :, columns][taken] * own.hours for columns in (BOUGHT, USED))
        return _Outcome(bought, used, chosen)

    def _record_before(self, values: np.ndarray, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return (pool, week + 1, ...): the sum of the items whose readings had all arrived by then."""
        from gridbench.kernels.pinball import add_rows

        own, weeks = self.purchases, len(self._weeks) + 1
        usable = week_of(own.last_time[items] + self.reading_delay - 1) + 1 - self._weeks[0]
        places = self._pool_of_series[own.series[items]] * weeks + usable.clip(max=weeks - 1)
        out = np.zeros((len(self.totals.pools) * weeks, int(np.prod(values.shape[1:]))))
        add_rows(values.reshape(len(values), out.shape[1]), np.arange(len(places)), places, out)
        return out.reshape(-1, weeks, *values.shape[1:]).cumsum(axis=1)

    def _cost(self, bought: np.ndarray, used: np.ndarray) -> np.ndarray:
        if self.direction == DEMAND:
            return self.settings.availability_price * bought + self.settings.utilisation_price * used
        return self.settings.curtailment_price * bought

    def _by_series(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.purchases.series, values, len(self.totals.series)).astype(float)

    def _by_owner(self, values: np.ndarray) -> np.ndarray:
        """Add (item,) values into (pool + series,)."""
        return with_pools(self.totals, self._by_series(values)[None])[0]

    @cached_property
    def _need(self) -> np.ndarray:
        """(item,) MWh, on which the arms agree unless they failed."""
        return np.fmax.reduce(self.purchases.sums[..., NEED]) * self.purchases.hours

    @cached_property
    def _has_record(self) -> np.ndarray:
        """(pool, week + 1) whether enough earlier periods had passed the limit to choose a level by."""
        return self._record_before(np.fmax.reduce(self.purchases.sums[..., PERIODS_IN_NEED])) >= FEWEST_NEEDS

    @cached_property
    def _priced(self) -> np.ndarray:
        """(pool,) whether it has costs. At equal risk, it has none unless it passed a limit."""
        passed = self._by_owner(self._need)[: len(self.totals.pools)] > 0
        return passed | (self.settings.quantile is not None)

    @cached_property
    def _pool_of_series(self) -> np.ndarray:
        return np.argmax(list(self.totals.pools.values()), axis=0)

    @cached_property
    def _weeks(self) -> np.ndarray:
        first, last = week_of(np.array([self.totals.span.first_origin, self.totals.span.last_origin]))
        return np.arange(first, last + 1)

    @cached_property
    def _candidates(self) -> tuple[float, ...]:
        return candidate_levels(self.settings)
