"""Forecasting a series in spells of origins, each with its own version of that series."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gridbench.engine.backtest.runner import Backtest, SeriesRun
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.study.model import Study

Spell = tuple[Study, np.ndarray]


def spell_runs(
    whole: Backtest, series_id: str, spells: Iterable[Spell]
) -> Iterator[tuple[SeriesRun, np.ndarray]]:
    """Each spell's study differs from the whole in that series alone, so work on the others is done once."""
    for study, origins in spells:
        backtest = Backtest(study, whole.levels.tolist())
        backtest.fleet.is_like(whole.fleet, series_id)
        yield backtest.series(series_id), origins


def joined(forecasts: Sequence[Forecast]) -> Forecast:
    """Of one series, in order of origin."""
    rows = Rows(
        *(
            np.concatenate([getattr(f.rows, name) for f in forecasts])
            for name in ("origin", "first", "length")
        )
    )
    quantiles = np.concatenate([f.quantiles for f in forecasts if f.quantiles is not None], axis=1)
    return Forecast(rows, quantiles, left_out=sum((Counter(f.left_out) for f in forecasts), Counter()))
