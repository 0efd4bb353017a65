"""The interface to forecasts that the user brought as a table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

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
