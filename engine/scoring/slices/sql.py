"""Users' slices: SQL conditions, which polars evaluates over the columns that each one names."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR, MINUTE
from gridbench.engine.core.errors import InputError
from gridbench.engine.scoring.slices.attributes import PeriodAttributes, RowAttributes
from gridbench.engine.scoring.slices.built_in import Select

ACTUAL = "actual"
_STAMP = pl.Datetime("us")  # with no zone, so that stamps compare with plain literals such as '2025-07-01'

Column = tuple[pl.DataType, Callable[[RowAttributes], np.ndarray | str | float | None]]


def _of_periods(dtype: pl.DataType, values: Callable[[PeriodAttributes], np.ndarray]) -> Column:
    return dtype, lambda facts: values(facts.periods)[facts.index]


COLUMNS: Mapping[str, Column] = {
    "series_id": (pl.String(), lambda facts: facts.periods.series.meter.id),
    "kind": (pl.String(), lambda facts: facts.periods.series.meter.kind),
    "unit": (pl.String(), lambda facts: facts.periods.series.meter.unit),
    "capacity": (pl.Float64(), lambda facts: facts.periods.series.capacity()),
    "origin": (_STAMP, lambda facts: facts.rows.origins()),
    "time": _of_periods(_STAMP, lambda periods: periods.times),
    "lead_hours": (pl.Float64(), lambda facts: facts.lead / HOUR),
    "local_start": _of_periods(
        _STAMP, lambda periods: periods.local.day * DAY + periods.local.minute * MINUTE
    ),
    "year": _of_periods(pl.Int64(), lambda periods: periods.month_number // 12 + 1970),
    "month": _of_periods(pl.Int64(), lambda periods: periods.local.month),
    "day": _of_periods(pl.Int64(), lambda periods: periods.day_of_month),
    "weekday": _of_periods(pl.Int64(), lambda periods: periods.local.weekday + 1),
    "hour": _of_periods(pl.Int64(), lambda periods: periods.local.minute // 60),
    "minute": _of_periods(pl.Int64(), lambda periods: periods.local.minute % 60),
    "sun_elevation": _of_periods(pl.Float64(), lambda periods: periods.sun_elevation),
    "temperature": (pl.Float64(), lambda facts: facts.temperature),
    "irradiance": (pl.Float64(), lambda facts: facts.irradiance),
    ACTUAL: _of_periods(pl.Float64(), lambda periods: periods.series.readings.power),
}


class Condition:
    def __init__(self, text: str, place: str) -> None:
        self._text, self._place = text, place
        try:
            expression = pl.sql_expr(text)  # refuses anything but one expression over the rows
        except pl.exceptions.PolarsError as error:
            raise self._mistake(error) from None
        self.names = tuple(dict.fromkeys(expression.meta.root_names()))

    def check(self) -> None:
        """Try it on one row. Each of `names` that is not a column is taken to be a slice."""
        types = {name: COLUMNS[name][0] if name in COLUMNS else pl.Boolean() for name in self.names}
        self._evaluate([pl.Series(name, [1]).cast(dtype) for name, dtype in types.items()], 1)

    def select(self, facts: RowAttributes, slices: Mapping[str, Select]) -> np.ndarray:
        """(row,) bool. As in SQL, a row whose condition is unknown is left out."""
        columns = []
        for name in self.names:
            dtype, values = COLUMNS[name] if name in COLUMNS else (pl.Boolean(), slices[name])
            found = values(facts)
            if isinstance(found, np.ndarray):
                columns.append(pl.Series(name, found, nan_to_null=True).cast(dtype))
            else:
                columns.append(pl.repeat(found, len(facts.rows), dtype=dtype, eager=True).alias(name))
        return self._evaluate(columns, len(facts.rows))

    def _evaluate(self, columns: list[pl.Series], rows: int) -> np.ndarray:
        try:
            # A query, unlike an expression, knows the columns' types, and so can read dates in quotes.
            picked = pl.DataFrame(columns or {"row": [0]}).sql(f"SELECT {self._text}\nFROM self").to_series()
        except pl.exceptions.PolarsError as error:
            raise self._mistake(error) from None
        if picked.dtype != pl.Boolean or len(picked) not in (1, rows):
            raise self._mistake("it must be true or false for each row")
        return np.broadcast_to(picked.fill_null(False).to_numpy(), rows)

    def _mistake(self, error: object) -> InputError:
        problem = str(error).strip().split("\n")[0]
        return InputError(
            f"{self._place}: cannot use {self._text!r}: {problem}; "
            'write an SQL condition such as "hour >= 17 AND lead_hours <= 48"'
        )
