"""The layout of Open-Meteo's downloads."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from gridbench.engine.core.clock import SECOND
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping, matching
from gridbench.engine.readers.parsing.schemas import OFFSET
from gridbench.engine.readers.values.numbers import parse_numbers, tidy_numbers

_LOCATION = "#location"


def open_meteo(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Read each site's offset from UTC from the table above the weather. It holds in every season."""
    if not any(matching(mark, mapping.sheet.schema) for mark in ("temperature_2m", "shortwave_radiation")):
        return None
    mapping.take("site_id", "location_id")
    mapping.take("temperature", "temperature_2m")
    mapping.take("irradiance", "shortwave_radiation")
    mapping.imply(stamps="end")
    offsets: dict[str, int] = {}
    for site in mapping.notes:
        if stated := site.get("utcoffsetseconds"):
            seconds = parse_numbers(tidy_numbers(pl.Series([stated])), ".")[0]
            if seconds is None or seconds % 900 or abs(seconds) > 14 * 3600:
                raise InputError(
                    f"{mapping.sheet.name}: utc_offset_seconds is {stated!r}; write it like 3600"
                )
            offsets[site.get("locationid", "").strip()] = int(seconds) * SECOND
    if offsets:
        mapping.impose(timezone="UTC")
        if len(set(offsets.values())) > 1:
            mapping.columns[_LOCATION] = mapping.header("location_id")
        mapping.reshapes.append(partial(_with_offsets, offsets))
    return [mapping]


def _with_offsets(offsets: Mapping[str, int], frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    if _LOCATION not in frame:
        return frame.with_columns(pl.lit(min(offsets.values()), pl.Int64).alias(OFFSET))
    found = parser.labels(frame[_LOCATION]).replace_strict(offsets, default=None, return_dtype=pl.Int64)
    parser.refuse(
        frame, _LOCATION, found.is_null(), "has no utc_offset_seconds above the header; add its row"
    )
    return frame.with_columns(found.alias(OFFSET))
