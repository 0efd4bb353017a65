"""NEM12, the format of Australian interval meter data.

A 200 record names a meter's channel, its unit and its step. Each 300 record after it holds one day, on market
time, and 400 records give the quality of parts of that day.
"""

import csv
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, from_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.sheets import FrameSheet, Sheet
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.readers.values.units import is_power, unit_named
from gridbench.engine.readers.wording import list_names

_MARKET_TIME = 10 * HOUR  # ahead of UTC, in every state and season
_MAIN_CHANNEL = "E1"  # what the premises took from the grid
_NO_DATA = "N"
_DAYS = {"series_id": pl.String, "unit": pl.String, "midnight": pl.Int64, "step": pl.Int64}


def is_nem12(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20).replace(b'"', b"").removeprefix(b"\xef\xbb\xbf").startswith(b"100,NEM12")


def nem12_sheet(name: str, path: Path, description: TableDescription, known: Collection[str]) -> Sheet:
    """One row for each period of each channel of energy or power. Other channels are named as skipped."""
    days: list[tuple[str, str | None, int, int]] = []
    values: list[list[float | None]] = []
    series_id, unit, step = "", None, 0
    skipped = set()
    with path.open(encoding=description.settings.encoding, newline="") as file:
        for line, row in enumerate(csv.reader(file), 1):
            try:
                if row[:1] == ["200"]:
                    series_id = row[1] if row[4] == _MAIN_CHANNEL else f"{row[1]}/{row[4]}"
                    unit, step = unit_named(row[7]), int(row[8]) * MINUTE
                    if not is_power(unit):
                        skipped.add(f"{row[1]}/{row[4]} ({row[7]})")
                elif row[:1] == ["300"]:
                    count = DAY // step
                    if not (quality := row[2 + count])[:1].isalpha():
                        raise ValueError(quality)
                    midnight = from_datetime(datetime.strptime(row[1], "%Y%m%d").replace(tzinfo=UTC))
                    days.append((series_id, unit, midnight - _MARKET_TIME, step))
                    cells = row[2 : 2 + count]
                    values.append([float(cell) if cell and quality != _NO_DATA else None for cell in cells])
                elif row[:1] == ["400"] and row[3] == _NO_DATA:
                    for period in range(int(row[1]), int(row[2]) + 1):
                        values[-1][period - 1] = None
            except (ValueError, IndexError, ZeroDivisionError):
                raise InputError(
                    f"{name}: line {line}: is not a whole NEM12 record of kind {row[0]}; export it again"
                ) from None
    start = pl.col("midnight") + pl.col("period") * pl.col("step")
    frame = (
        pl.DataFrame(days, _DAYS, orient="row")
        .with_columns(power=pl.Series(values, dtype=pl.List(pl.Float64)))
        .filter(pl.col("unit").is_in([unit for _, unit, _, _ in days if is_power(unit)]))
        .with_columns(period=pl.int_ranges(DAY // pl.col("step")))
        .explode("power", "period")
        .select("series_id", "unit", "power", period_start=start, period_end=start + pl.col("step"))
        .with_columns(pl.col("period_start", "period_end").cast(pl.Datetime("us", "UTC")))
    )
    sheet = FrameSheet(name, path, frame.schema, row_word="period", frame=frame)
    if skipped:
        sheet.skipped = [f"did not read the channels {list_names(skipped)}, which are not of power or energy"]
    return sheet
