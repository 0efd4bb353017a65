"""The interface to forecasts that the user brought as a table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import numpy as np

from gridbench.engine.core.rows import Forecast
from gridbench.engine.study.series import Series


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

    def read(self, series: Series, levels: Sequence[float]) -> Forecast:
        """One series' rows at `levels`, a subset of its own; an ensemble gives members alone."""

    def read_batch(
        self, batch: Sequence[Series], levels: Sequence[float]
    ) -> tuple[Forecast, Mapping[str, np.ndarray]]:
        """Like `read`, for series that share a grid. Also returns the (series,) rows left out, by reason.

        The forecast's rows are `BatchRows`. An ensemble has every member that any of the series has.
        """

    def size(self, series_id: str) -> int:
        """The number of values that it holds for a series, found without reading them."""
