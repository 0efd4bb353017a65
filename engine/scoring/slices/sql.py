"""Users' slices: SQL conditions, which polars evaluates over the columns that each one names."""

import re
from collections.abc import Callable, Mapping
from itertools import accumulate
from textwrap import shorten

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR, MINUTE
from gridbench.engine.core.errors import InputError
from gridbench.engine.scoring.slices.attributes import PeriodAttributes, RowAttributes
from gridbench.engine.scoring.slices.built_in import Select

ACTUAL = "actual"
# Polars takes time cubic in a condition's length to plan it, and exponential in the depth of constructs
# that repeat an operand. Within these limits it takes under a second.
MOST_CHARACTERS, MOST_TERMS, MOST_DEPTH, MOST_REPEATING = 100_000, 300, 8, 12
_LITERAL = re.compile(r"'[^']*'|(?<![\w.])-?\d[\d.]*")
_TERM = re.compile(r'"[^"]*"|\w+|[<>=!]+|[^\s,]')
_STAMP = pl.Datetime("us")  # with no zone, so that stamps compare with plain literals such as '2025-07-01'

_SqlColumn = tuple[pl.DataType, Callable[[RowAttributes], np.ndarray | str | float | None]]


def _of_periods(dtype: pl.DataType, values: Callable[[PeriodAttributes], np.ndarray]) -> _SqlColumn:
    return dtype, lambda rows: values(rows.periods)[rows.index]


COLUMNS: Mapping[str, _SqlColumn] = {
    "series_id": (pl.String(), lambda rows: rows.periods.series.meter.id),
    "kind": (pl.String(), lambda rows: rows.periods.series.meter.kind),
    "unit": (pl.String(), lambda rows: rows.periods.series.meter.unit),
    "capacity": (pl.Float64(), lambda rows: rows.periods.series.capacity()),
    "origin": (_STAMP, lambda rows: rows.rows.origins()),
    "time": _of_periods(_STAMP, lambda periods: periods.times),
    "lead_hours": (pl.Float64(), lambda rows: rows.lead / HOUR),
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
    "temperature": (pl.Float64(), lambda rows: rows.temperature),
    "irradiance": (pl.Float64(), lambda rows: rows.irradiance),
    ACTUAL: _of_periods(pl.Float64(), lambda periods: periods.series.readings.power),
}


def _count_terms(text: str, place: str) -> int:
    """Return the number of names, keywords and operators in a condition, refusing one that is too large."""
    terms = _TERM.findall(_LITERAL.sub(" ", text[:MOST_CHARACTERS]).upper())
    depths = accumulate((term in ("(", "CASE")) - (term in (")", "END")) for term in terms)
    count = sum(term not in ("(", ")") for term in terms)
    repeating = sum(term in ("BETWEEN", "CASE", "NULLIF") for term in terms)
    for what, found, most in (
        ("characters", len(text), MOST_CHARACTERS),
        ("names, keywords and operators", count, MOST_TERMS),
        ("levels of nesting", max(depths, default=0), MOST_DEPTH),
        ("uses of BETWEEN, CASE and NULLIF", repeating, MOST_REPEATING),
    ):
        if found > most:
            raise InputError(
                f"{place}: has {found:,} {what}, and the limit is {most:,}; "
                "shorten it, as with hour IN (7, 8, 17) or a group of series"
            )
    return count


class Condition:
    """One SQL condition. `place` begins the message of any InputError about it."""

    def __init__(self, text: str, place: str) -> None:
        self._text, self._place = text, place
        self.terms = _count_terms(text, place)
        try:
            expression = pl.sql_expr(text)  # refuses anything but one expression over the rows
        except pl.exceptions.PolarsError as error:
            raise self._mistake(error) from None
        self.names = tuple(dict.fromkeys(expression.meta.root_names()))

    def check(self) -> None:
        """Evaluate it on one row, to find mistakes early. A name that is not a column is a slice."""
        types = {name: COLUMNS[name][0] if name in COLUMNS else pl.Boolean() for name in self.names}
        self._evaluate([pl.Series(name, [1]).cast(dtype) for name, dtype in types.items()], 1)

    def select(self, attributes: RowAttributes, slices: Mapping[str, Select]) -> np.ndarray:
        """Return a (row,) mask. As in SQL, a row whose condition is unknown is left out."""
        columns = []
        for name in self.names:
            dtype, values = COLUMNS[name] if name in COLUMNS else (pl.Boolean(), slices[name])
            found = values(attributes)
            if isinstance(found, np.ndarray):
                columns.append(pl.Series(name, found, nan_to_null=True).cast(dtype))
            else:
                columns.append(pl.repeat(found, len(attributes.rows), dtype=dtype, eager=True).alias(name))
        return self._evaluate(columns, len(attributes.rows))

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
            f"{self._place}: cannot use {shorten(self._text, 200)!r}: {problem}; "
            'write an SQL condition such as "hour >= 17 AND lead_hours <= 48"'
        )
