"""Why a figure about a limit is blank, and the caveats that go with those that are not."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from gridbench.engine.scoring.limits import DIRECTIONS, EXPORT, SYNTHETIC_PERCENTILE, LoadLimits, hides_export
from gridbench.engine.scoring.tables import with_pools
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.study.series import LIMITS, Meter
from gridbench.engine.study.settings import FlexibilitySettings

NEVER_PASSED = "the limit was never passed"
SYNTHETIC = f"the limit is synthetic: the {SYNTHETIC_PERCENTILE}th percentile of early readings"
UNSIGNED = "an MVA meter cannot show export"
SHORT_NOTICE = "no forecast gives enough notice; shorten notice under [flexibility]"
_PRICES = (("availability_price", "utilisation_price"), ("curtailment_price",))  # by direction


def why_no_limit(
    totals: Totals, limits: LoadLimits, meters: Mapping[str, Meter], direction: int
) -> pl.Series:
    """Return for each pool and series why it has no limit in a direction, or null if it has one."""
    has_limit, name = np.isfinite(limits.lowest[direction]), DIRECTIONS[direction]
    column = LIMITS[direction]
    unstated = f"no {column} is stated, and early readings show too little {name} to set one"

    def reason(meter: Meter) -> str:
        if meter.kind == "generator":
            return unstated if direction == EXPORT else "a generator has no demand"
        return UNSIGNED if direction == EXPORT and hides_export(meter) else unstated

    pools = [
        None if has_limit[own].any() else f"no series has a limit on {name}" for own in totals.pools.values()
    ]
    series = [None if has else reason(meters[key]) for key, has in zip(totals.series, has_limit, strict=True)]
    return pl.Series(pools + series, dtype=pl.String)


def synthetic_notes(totals: Totals, limits: LoadLimits, direction: int) -> pl.Series:
    """Return for each pool and series a note if it has synthetic limits in a direction, or else null."""
    marks = np.array([limits.synthetic[direction], np.isfinite(limits.lowest[direction])], np.int64)
    synthetic, limited = with_pools(totals, marks)
    notes = [None, SYNTHETIC, "the limits are synthetic", "some of the limits are synthetic"]
    return pl.Series(notes).gather(
        np.select([synthetic == 0, limited == 1, synthetic == limited], [0, 1, 2], 3)
    )


def price_note(settings: FlexibilitySettings, direction: int) -> str | None:
    """Return a note if the study has not set the prices of a direction."""
    return None if settings.model_fields_set.issuperset(_PRICES[direction]) else "prices are placeholders"


def joined_notes(*notes: pl.Expr) -> pl.Expr:
    return pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None)
