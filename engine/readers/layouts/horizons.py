"""Forecasts that lack a column of origins, or of times: `issued` or a column of horizons stands in."""

import re
from functools import partial

import polars as pl

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.sheets import FrameSheet
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.schemas import LEAD, STEPS
from gridbench.engine.readers.values.headers import tidy
from gridbench.engine.readers.values.leads import parse_lead

_UNITS = {"h|hrs?|hours?": HOUR, "mins?|minutes?": HOUR // 60, "d|days?": DAY, "weeks?": 7 * DAY}
_UNIT = "|".join(_UNITS)
# Tidy headers of a horizon, with any unit.
HORIZON = re.compile(
    rf"(?:forecast)?(?:horizon|lead(?:time)?|step)[(\[]?({_UNIT})?[)\]]?|(?:({_UNIT})|steps?|t)ahead|h"
)
_OFFSET = r":\d\d(?:\.\d+)? ?[-+](\d\d:?\d\d)$"
_LONGEST = 10**6  # units of a horizon; more would overflow


def horizons(mapping: ColumnMapping) -> None:
    """Derive whichever of the origin and the time is missing. `tables.forecasts` does the arithmetic."""
    found = [header for header in mapping.unused if HORIZON.fullmatch(tidy(header))]
    header = mapping.columns.pop("horizon", None) or next(iter(found), None)
    if mapping.description.settings.issued and mapping.has("time"):
        if mapping.has("origin"):
            mapping.assumed.append("has its own origins, so `issued` is not used")
        mapping.derived.add("origin")
        mapping.origin_is_a_period &= "origin" in mapping.columns
    if mapping.has("origin") and mapping.has("time"):
        mapping.harmless.update(found, [header] if header else [])
    elif header and (mapping.has("origin") or mapping.has("time")):
        mapping.columns["horizon"] = header
        mapping.derived |= {"origin", "time"}
        mapping.numbers |= {LEAD, STEPS}
        mapping.origin_is_a_period = False
        mapping.reshapes.append(partial(_read_horizon, _unit_of(header)))


def _unit_of(header: str) -> int | None:
    if tidy(header) == "tahead":  # OpenSTEF's
        return HOUR
    named = re.search(rf"(?i)(?:^|[^a-z]|horizon|lead|time)({_UNIT})(?:$|[^a-z]|ahead)", header)
    word = named[1].lower() if named and tidy(header) != "h" else ""
    return next((size for spelling, size in _UNITS.items() if re.fullmatch(spelling, word)), None)


def _read_horizon(unit: int | None, frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    """Add the horizon as LEAD, or as STEPS if it is a number with no unit."""
    cells = parser.labels(frame["horizon"])
    if cells.str.contains(r"[:a-df-z]").any():
        leads = {text: parse_lead(text) for text in cells.drop_nulls().unique()}
        name, values = LEAD, cells.replace_strict(leads, default=None, return_dtype=pl.Float64)
    else:
        counts = parser.numbers(frame, "horizon").cast(pl.Float64)
        counts = counts.set(~(counts.abs() < _LONGEST).fill_null(False), None)
        # To the second, since a third of an hour has no exact decimal.
        name, values = (LEAD, (counts * unit / 1e6).round() * 1e6) if unit else (STEPS, counts)
    parser.refuse(
        frame, "horizon", values.is_null(), 'is not a horizon; write a number, or a duration like "6h"'
    )
    return frame.with_columns(values.alias(name))


def settle_clock(mapping: ColumnMapping) -> None:
    """Find the zone for an `issued` on the file's clock, where the settings give none."""
    settings, header = mapping.description.settings, mapping.columns.get("time")
    if not (settings.issued and settings.issued.is_local and header) or settings.timezone:
        return
    zone = getattr(mapping.sheet.schema[header], "time_zone", None)
    if isinstance(mapping.sheet, FrameSheet):
        zone = mapping.sheet.zones.get(header, zone)
    if zone and re.fullmatch(r"\w+(/[-+\w]+)*", zone):
        mapping.impose(timezone=zone)
        return
    batches = mapping.sheet.batches([header], ()) if mapping.sheet.schema[header] == pl.String else ()
    offsets = (batch[header].unique().str.extract(_OFFSET) for batch in batches)
    if (zone and zone != "+00:00") or any(each.str.contains("[1-9]").any() for each in offsets):
        raise InputError(
            f"{mapping.sheet.name}: `issued` is on the file's clock, whose zone its offsets do not tell; "
            + mapping.description.remedy("timezone")
        )
