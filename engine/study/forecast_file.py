"""The interface to forecasts that the user brought as a table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.rows import Forecast
from gridbench.engine.study.series import Readings, Series

ALL_ORIGINS = (-(2**62), 2**62)  # a span of origins holds both its ends
_YEAR, _STRAY_YEARS = 366 * DAY, 5


class ForecastFile(Protocol):
    """An arm that the user brought as a table. Safe to read from several threads, and to pickle."""

    @property
    def source(self) -> str:
        """Its name in messages."""

    @property
    def levels(self) -> tuple[float, ...] | None:
        """Its quantile levels, increasing; None for an ensemble."""

    @property
    def series_rows(self) -> Mapping[str, int]:
        """Rows offered for each series that it names, known to the study or not."""

    @property
    def labels(self) -> Collection[str]:
        """The labels of the run that made it, such as "hindsight weather". Results that use it show them."""

    @property
    def versions(self) -> np.ndarray | None:
        """(file, 3): each file's first and last origin, and a number that changes whenever its rows do.

        It is None if that is not known, and then no work on the arm is stored.
        """

    def read(self, series: Series, levels: Sequence[float]) -> Forecast:
        """One series' rows at `levels`, a subset of its own; an ensemble gives members alone."""

    def read_batch(
        self, batch: Sequence[Series], levels: Sequence[float], origins: np.ndarray | None = None
    ) -> tuple[Forecast, Mapping[str, np.ndarray]]:
        """Like `read`, for series that share a grid. Also returns the (series,) rows left out, by reason.

        `origins` is (span, 2), and keeps only the rows whose origin is in one of those spans.
        The forecast's rows are `BatchRows`. An ensemble has every member that any of the series has.
        """

    def size(self, series_id: str) -> int:
        """The number of values that it holds for a series, found without reading them."""


def overlapping(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return a mask of the spans that share an origin with any of the others. Each row begins first, last."""
    begun = np.searchsorted(np.sort(others[:, 0]), spans[:, 1], "right")
    return begun > np.searchsorted(np.sort(others[:, 1]), spans[:, 0])


def among(origins: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return a mask of the origins that lie in any of the spans."""
    return overlapping(np.broadcast_to(origins[:, None], (len(origins), 2)), spans)


def near_readings(readings: Sequence[Readings]) -> np.ndarray:
    """Return (series, 2): the span outside which a forecast's stamp is taken to be mistyped.

    It moves in whole years, so that it seldom outdates stored work.
    """
    ends = np.array([(each.grid.time(each.start), each.grid.time(each.stop)) for each in readings])
    return (ends // _YEAR + [-_STRAY_YEARS, _STRAY_YEARS + 1]) * _YEAR
