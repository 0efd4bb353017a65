"""What flexibility would have cost, with each arm buying at the level that the past showed to be safe."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from gridbench.engine.scoring.blocks import MONDAY, WEEKS, week_of
from gridbench.engine.scoring.decisions import reasons
from gridbench.engine.scoring.limits import DEMAND, DIRECTIONS, LoadLimits
from gridbench.engine.scoring.series.purchases import Purchases, candidate_levels
from gridbench.engine.scoring.tables import with_pools
from gridbench.engine.scoring.totals import Costs, Totals
from gridbench.engine.study.series import Meter
from gridbench.engine.study.settings import FlexibilitySettings

HEURISTIC = "manual_heuristic"
MATCHED_HEURISTIC = "manual_heuristic_matched"  # the heuristic, buying by the same rule as the other arms
PERFECT = "perfect_forecast"
USUAL_LEVEL = 0.95  # that the heuristic buys at, and every arm until it has a record
FEWEST_NEEDS = 20  # periods over a limit that make a record. Fewer could leave 5% unmet by luck alone.
EQUAL_RISK, FIXED, REFERENCE = "equal risk", "fixed quantile", "reference"


class _Outcome(NamedTuple):
    """What one way of buying came to. Energy is in MWh."""

    bought: np.ndarray  # (item,)
    used: np.ndarray  # (item,)
    levels: np.ndarray  # (pool, week + 1): the candidate in force each week, and then after the last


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
        notes += ["limits are synthetic where none is stated"] * bool(
            self.limits.synthetic[self.direction].any()
        )
        starts, needed = WEEKS.start(self._weeks, MONDAY), self._by_series(self._need)
        return Costs(
            starts, money, periods, needed, unmet, self.settings.unmet, "; ".join(filter(None, notes))
        )

    def table(self, meters: Mapping[str, Meter]) -> pl.DataFrame:
        """Return this direction's lines of flexibility.csv."""
        totals, fixed = self.totals, self.settings.quantile
        frames = []
        for arm, name in enumerate(totals.arms):
            if name == HEURISTIC:
                frames.append(self._lines(name, REFERENCE, self._buying(arm, USUAL_LEVEL), arm))
            if name != HEURISTIC or fixed != USUAL_LEVEL:
                name = MATCHED_HEURISTIC if name == HEURISTIC else name
                frames.append(self._lines(name, FIXED if fixed else EQUAL_RISK, self._outcomes[arm], arm))
        enough = (1 - self.settings.unmet) * self._need
        frames.append(self._lines(PERFECT, REFERENCE, _Outcome(enough, enough, np.empty(0)), None))
        owners = pl.DataFrame(
            {
                "series_id": [*totals.pools, *totals.series],
                "needed_mwh": self._by_owner(self._need),
                "periods": self._by_owner(self.purchases.periods).astype(np.int64),
                "limit": np.append(np.full(len(totals.pools), np.nan), self.limits.lowest[self.direction]),
                "no_limit": reasons.why_no_limit(totals, self.limits, meters, self.direction),
                "synthetic": reasons.synthetic_notes(totals, self.limits, self.direction),
            },
            nan_to_null=True,
        )
        counted, needed = pl.col("periods") > 0, pl.col("needed_mwh") > 0
        shown = counted & (needed | (pl.col("priced") & (pl.col("bought_mwh") > 0)))
        reason = (
            pl.when(pl.col("no_limit").is_not_null())
            .then("no_limit")
            .when(~counted)
            .then(pl.lit("no forecast gives enough notice; shorten notice under [flexibility]"))
            .when(pl.col("bought_mwh").is_null())
            .then(pl.lit(reasons.FAILED))
            .when(~needed)
            .then(pl.lit(reasons.NEVER_PASSED))
            .otherwise("remark")
        )
        prices = pl.when(shown).then(pl.lit(reasons.price_note(self.settings, self.direction), pl.String))
        return pl.concat([frame.hstack(owners) for frame in frames]).select(
            "arm",
            "series_id",
            pl.lit(DIRECTIONS[self.direction]).alias("direction"),
            pl.when(counted & pl.col("priced")).then("quantile"),
            pl.when(counted).then("needed_mwh"),
            pl.when(shown).then("bought_mwh"),
            pl.when(needed).then(pl.col("unmet_mwh") / pl.col("needed_mwh")).alias("unmet_fraction"),
            pl.when(shown).then("cost"),
            "basis",
            pl.when(counted & pl.col("priced")).then("next_quantile"),
            "limit",
            "periods",
            reasons.joined_notes(reason, prices, pl.col("synthetic")).alias("note"),
        )

    def curves(self) -> pl.DataFrame:
        """Return this direction's lines of cost_curves.csv: each pool that passed a limit, at every level."""
        from gridbench.kernels.internal.decisions import NEED, PURCHASES

        totals, count = self.totals, len(self._candidates)
        in_pool = self._pool_of_series[self.purchases.series]
        sums = np.array([self._summed(arm, in_pool, len(totals.pools)) for arm in range(len(totals.arms))])
        arm, pool = np.nonzero(sums[..., NEED] > 0)
        need, bought, used = (
            sums[arm, pool, NEED, None],
            *(sums[arm, pool, PURCHASES + n :: 2] for n in (0, 1)),
        )
        synthetic = reasons.synthetic_notes(totals, self.limits, self.direction).gather(pool.repeat(count))
        prices = pl.lit(reasons.price_note(self.settings, self.direction), pl.String)
        return pl.DataFrame(
            {
                "arm": pl.Series(totals.arms).gather(arm.repeat(count)),
                "series_id": pl.Series(list(totals.pools)).gather(pool.repeat(count)),
                "direction": pl.Series([DIRECTIONS[self.direction]] * bought.size, dtype=pl.String),
                "quantile": np.tile(self._candidates, len(arm)),
                "bought_mwh": bought.ravel(),
                "unmet_fraction": ((need - used) / need).ravel(),
                "cost": self._cost(bought, used).ravel(),
                "note": synthetic,
            }
        ).with_columns(note=reasons.joined_notes(prices, pl.col("note")))

    def _lines(self, name: str, basis: str, outcome: _Outcome, arm: int | None) -> pl.DataFrame:
        """Return a line for each pool and series. `arm` is None for the perfect forecast."""
        totals = self.totals
        pool = np.append(np.arange(len(totals.pools)), self._pool_of_series)
        bought, used = self._by_owner(outcome.bought), self._by_owner(outcome.used)
        levels, remarks = np.full((2, len(totals.pools)), np.nan), [None] * len(totals.pools)
        if arm is not None:
            levels, remarks = self._levels_in_words(outcome.levels, arm, basis)
        return pl.DataFrame(
            {
                "arm": pl.repeat(name, len(pool), eager=True),
                "basis": pl.repeat(basis, len(pool), eager=True),
                "quantile": levels[0, pool],
                "next_quantile": levels[1, pool],
                "bought_mwh": bought,
                "unmet_mwh": self._by_owner(self._need - outcome.used),
                "cost": self._cost(bought, used),
                "priced": self._priced[pool],
                "remark": pl.Series(remarks, dtype=pl.String).gather(pool),
            },
            nan_to_null=True,
        )

    def _levels_in_words(
        self, chosen: np.ndarray, arm: int, basis: str
    ) -> tuple[np.ndarray, list[str | None]]:
        """Return (2, pool) the median week's level and the next, and a remark on each pool's."""
        own = self.totals.arm_levels[arm].own
        if len(own) == 1:
            return np.full((2, len(chosen)), own[0]), ["a point forecast has no quantile to choose"] * len(
                chosen
            )
        typical = np.sort(chosen[:, :-1])[:, (chosen.shape[1] - 2) // 2]
        levels = np.array(self._candidates)[[typical, chosen[:, -1]]]
        remarks: list[str | None] = []
        for level, needs in zip(levels[0], self._record_before(self._needs)[:, -2], strict=True):
            if basis == EQUAL_RISK and needs < FEWEST_NEEDS:
                remarks.append(
                    f"too few earlier periods passed the limit to choose a quantile, so it is {USUAL_LEVEL}"
                )
            else:
                beyond = not min(own) <= (level if self.direction == DEMAND else 1 - level) <= max(own)
                remarks.append("the quantile is extrapolated beyond the arm's own levels" if beyond else None)
        return levels, remarks

    @cached_property
    def _outcomes(self) -> list[_Outcome]:
        return [self._buying(arm, self.settings.quantile) for arm in range(len(self.totals.arms))]

    def _buying(self, arm: int, level: float | None) -> _Outcome:
        """Buy at one level throughout, or with None at the lowest that met the allowance in earlier weeks."""
        from gridbench.kernels.internal.decisions import NEED, PERIODS_IN_NEED, PURCHASES

        own, shape = self.purchases, (len(self.totals.pools), len(self._weeks) + 1)
        chosen = np.full(shape, self._candidates.index(level or USUAL_LEVEL))
        if level is None:
            ran = np.flatnonzero(own.sums[arm, :, NEED] > 0)  # other weeks hold nothing to learn from
            sums = own.sums[arm, ran]
            record = self._record_before(sums * own.hours[ran, None], ran)
            need = record[..., NEED, None]
            safe = need - record[..., PURCHASES + 1 :: 2] <= self.settings.unmet * need
            safe[..., -1] = True  # there is nothing higher to buy at
            enough = self._record_before(sums[:, PERIODS_IN_NEED], ran) >= FEWEST_NEEDS
            chosen = np.where(enough, safe.argmax(axis=-1), chosen)
        column = PURCHASES + 2 * chosen[self._pool_of_series[own.series], own.week - self._weeks[0]]
        bought, used = (own.sums[arm, np.arange(len(column)), column + n] * own.hours for n in (0, 1))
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

    def _summed(self, arm: int, groups: np.ndarray, count: int) -> np.ndarray:
        """Return (group, column) MWh from an arm's items, each of which adds to one of `count` groups."""
        from gridbench.kernels.pinball import add_rows

        hours, step = np.unique(self.purchases.hours, return_inverse=True)
        out = np.zeros((count * len(hours), self.purchases.sums.shape[2]))
        add_rows(self.purchases.sums[arm], np.arange(len(groups)), groups * len(hours) + step, out)
        return (out.reshape(count, len(hours), out.shape[1]) * hours[:, None]).sum(axis=1)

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
        from gridbench.kernels.internal.decisions import NEED

        return np.fmax.reduce(self.purchases.sums[..., NEED]) * self.purchases.hours

    @cached_property
    def _needs(self) -> np.ndarray:
        """(item,) the periods that passed the limit."""
        from gridbench.kernels.internal.decisions import PERIODS_IN_NEED

        return np.fmax.reduce(self.purchases.sums[..., PERIODS_IN_NEED])

    @cached_property
    def _priced(self) -> np.ndarray:
        """(pool,) whether it has costs. At equal risk, it has none unless it passed a limit."""
        return (self._by_owner(self._need)[: len(self.totals.pools)] > 0) | (
            self.settings.quantile is not None
        )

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
