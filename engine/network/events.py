"""Events as tables."""

from collections.abc import Iterable

import polars as pl

from gridbench.engine.study.model import Event

STAMP = pl.Datetime("us", "UTC")


def events_table(events: Iterable[Event]) -> pl.DataFrame:
    """Laid out as a study's `events`."""
    schema = {"series_id": pl.String, "start": pl.Int64, "end": pl.Int64, "moved_power": pl.Float64}
    rows = [(event.series_id, event.start, event.end, event.moved_power) for event in events]
    table = pl.DataFrame(rows, schema=schema, orient="row")
    return table.cast({"start": STAMP, "end": STAMP}).sort("series_id", "start")
