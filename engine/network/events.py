"""A log of switching events as a table."""

from collections.abc import Iterable

import polars as pl

from gridbench.engine.study.model import Event

STAMP = pl.Datetime("us", "UTC")


def events_table(events: Iterable[Event]) -> pl.DataFrame:
    """Return the events in the layout of a study's `events` table."""
    schema = {"series_id": pl.String, "start": pl.Int64, "end": pl.Int64, "moved_power": pl.Float64}
    rows = [(event.series_id, event.start, event.end, event.moved_power) for event in events]
    table = pl.DataFrame(rows, schema=schema, orient="row")
    return table.cast({"start": STAMP, "end": STAMP}).sort("series_id", "start")
