"""The layouts that files come in. To add one, add an entry to LAYOUTS: nothing else knows of them.

Every layout whose marks a sheet has is applied, in order, so they combine: a wide export may be
stamped by settlement period.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from gridbench.engine.readers.layouts.covariate_columns import BY_SITE, covariate_columns, site_covariates
from gridbench.engine.readers.layouts.forecast_columns import (
    ACTUALS,
    hubverse,
    level_columns,
    member_columns,
    nixtla,
    openstef,
    percentile_columns,
    point_column,
    prophet,
    unit_column,
)
from gridbench.engine.readers.layouts.horizons import horizons
from gridbench.engine.readers.layouts.open_meteo import open_meteo
from gridbench.engine.readers.layouts.run_names import run_from_name
from gridbench.engine.readers.layouts.split_stamps import (
    clock_columns,
    date_and_clock,
    day_rows,
    numbered_periods,
    period_edges,
)
from gridbench.engine.readers.layouts.weather_columns import weather_columns
from gridbench.engine.readers.layouts.wide import wide
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping, matching
from gridbench.engine.readers.settings import WEATHER
from gridbench.engine.readers.values.headers import tidy

TIMED = ("power", "weather", "weather_forecasts", "forecasts", "covariates")


@dataclass(frozen=True)
class Layout:
    """A convention for headers: how to recognise it, and how it maps to gridbench's columns."""

    name: str
    tables: tuple[str, ...]
    marks: str = ""  # space-separated headers, of which a sheet must have one; none means any sheet
    columns: Mapping[str, str] = field(default_factory=dict)  # spellings of each column, best first
    implies: Mapping[str, object] = field(default_factory=dict)  # settings, unless the user gives their own
    # Finishes the mapping. It returns one mapping for each arm, or None if the layout does not apply.
    adapt: Callable[[ColumnMapping], list[ColumnMapping] | None] | None = None
    harmless: str = ""  # a pattern for the tidy headers that it has no use for

    def apply(self, mapping: ColumnMapping) -> list[ColumnMapping]:
        if self.marks and not any(matching(mark, mapping.sheet.schema) for mark in self.marks.split()):
            return [mapping]
        for name, spellings in self.columns.items():
            if name in mapping.table.columns:
                mapping.take(name, spellings)
        mapping.imply(**self.implies)
        if self.harmless:
            mapping.harmless |= {h for h in mapping.unused if re.fullmatch(self.harmless, tidy(h))}
        adapted = self.adapt(mapping) if self.adapt else None
        for each in adapted or ([mapping] if self.marks else []):
            each.layouts.append(self.name)
        return adapted or [mapping]


def _nged_json(mapping: ColumnMapping) -> list[ColumnMapping]:
    notes = next(iter(mapping.notes), {})
    if "timeseriesid" in notes and not mapping.has("series_id"):
        mapping.constants["series_id"] = notes["timeseriesid"]
    if "units" in notes and not mapping.has("unit"):
        mapping.constants["unit"] = notes["units"]
    mapping.facts = {"kind": notes.get("substationtype")} | {
        key: notes.get(key) for key in ("latitude", "longitude")
    }
    return [mapping]


def _nged_live(mapping: ColumnMapping) -> list[ColumnMapping]:
    if "power" not in mapping.description.settings.columns:
        mapping.imply(unit=("MVA" if "mva" in tidy(mapping.columns.get("power", "")) else "MW",))
    if not mapping.has("series_id") and mapping.sheet.path:
        mapping.constants["series_id"] = re.sub(
            r"(-primary)?-transformer-flows$", "", mapping.label("{file}")
        )
    return [mapping]


def _entsoe(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map the Transparency Platform's load, which comes beside the operator's own forecast of it."""
    spelt = {h: re.match(r"(actual|dayahead)totalload", tidy(h)) for h in mapping.sheet.schema}
    headers = {found[1]: header for header, found in spelt.items() if found}
    name, own = ("power", "actual") if mapping.description.table == "power" else ("value", "dayahead")
    if own not in headers or mapping.has(name):
        return None
    mapping.columns[name] = headers[own]
    mapping.harmless.update(headers.values())
    if not mapping.take("series_id", "area") and (area := headers[own].partition("] - ")[2]):
        mapping.constants["series_id"] = area
    return [mapping]


def _ocf_series(mapping: ColumnMapping) -> list[ColumnMapping]:
    if mapping.columns.get("kind") == "substation_type":
        if "time_series_type" in mapping.sheet.schema:
            mapping.columns["technology"] = "time_series_type"
        mapping.reshapes.append(_customer_kinds)
    return [mapping]


def _customer_kinds(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    """A customer's connection is a generator if its technology says so, and otherwise of no kind."""
    kind = parser.labels(frame["kind"])
    technology = parser.labels(frame["technology"]) if "technology" in frame else kind
    generator = pl.when(technology.str.contains(f"^(?:{_OCF_GENERATORS})$")).then(pl.lit("generator"))
    return frame.with_columns(
        kind=pl.when(kind.str.contains("(?i)customer$")).then(generator).otherwise(kind)
    )


def _unnamed_index(mapping: ColumnMapping) -> None:
    """Take the times from a column with no header, which is how pandas saves an index."""
    for header in ("__index_level_0__", "#1", "Unnamed: 0"):
        if not mapping.has("time") and header in mapping.sheet.schema:
            mapping.columns["time"] = header


_OCF = {
    "series_id": "time_series_id",
    "site_id": "h3_index h3_res_5",
    "origin": "power_fcst_init_time",
    "run_time": "init_time",
    "member": "ensemble_member",
    "value": "power_fcst",
    "arm": "experiment_name",
    "kind": "substation_type",
    "temperature": "temperature_2m",
    "irradiance": "downward_short_wave_radiation_flux_surface",
}
_OCF_HARMLESS = (
    "timeseries(name|type)|licencearea|substationnumber|nwp(inittime|modelid)|powerfcstmodelname|foldid"
)
_OCF_GENERATORS = r"(?i)pv|wind|biofuel|chp|energy from waste|geothermal|hydro|peaking plant|.*\(generation\)"
_HUB = {
    "series_id": "location",
    "origin": "forecast_date origin_date reference_date",
    "time": "target_end_date target_date",
    "arm": "model_id model",
    "level": "quantile_level quantile",
    "value": "predicted",
    "power": "observed observation oracle_value",
}
LAYOUTS = (
    Layout("NGED JSON", ("power",), "endTime", {"time": "endTime"}, {"stamps": "end"}, _nged_json),
    Layout(
        "NGED live",
        ("power",),
        "ValueDate",
        {"time": "ValueDate", "power": "MW MW_Inst MVA Derived_MVA MVA_Inst"},
        {"stamps": "end"},
        _nged_live,
    ),
    Layout("ENTSO-E", ("power", "forecasts"), adapt=_entsoe),
    Layout(
        "AEMO",
        ("power",),
        "TOTALDEMAND",
        {"series_id": "REGION REGIONID", "time": "SETTLEMENTDATE", "power": "TOTALDEMAND"},
        {"stamps": "end", "timezone": "Etc/GMT-10"},  # market time, which has no summer time
        harmless="rrp|periodtype",
    ),
    Layout(
        "Open Climate Fix",
        (*TIMED, "series"),
        "time_series_id h3_index",
        _OCF,
        {"stamps": "end"},
        _ocf_series,
        _OCF_HARMLESS,
    ),
    Layout("Open-Meteo", WEATHER, adapt=open_meteo),
    Layout(
        "AutoGluon or Chronos", ("power", "forecasts"), "item_id", {"series_id": "item_id", "power": "target"}
    ),
    Layout(
        "Prophet",
        ("forecasts",),
        "yhat_lower yhat_upper additive_terms",
        adapt=prophet,
        harmless="trend|cap|floor|daily|weekly|yearly|holidays|.*terms",
    ),
    Layout("Nixtla", ("power",), "ds", {"series_id": "unique_id", "time": "ds", "power": "y"}),
    Layout(
        "Nixtla",
        ("forecasts",),
        "ds",
        {"series_id": "unique_id", "time": "ds", "origin": "cutoff"},
        adapt=nixtla,
    ),
    Layout(
        "OpenSTEF", ("forecasts",), "available_at", {"origin": "available_at"}, {"stamps": "start"}, openstef
    ),
    Layout(
        "OpenSTEF 3",
        ("forecasts",),
        "tAhead quantile_P50",
        implies={"stamps": "start"},
        adapt=openstef,
        harmless="stdev|customer|type|algtype|quality",
    ),
    Layout("OpenSTEF", ("power",), "available_at", {}, {"stamps": "start"}),
    Layout("hubverse", ("forecasts",), "output_type_id", _HUB, {"stamps": "end"}, hubverse),
    Layout(
        "hubverse",
        ("power",),
        "observation oracle_value",
        _HUB,
        {"stamps": "end"},
        harmless="target|asof|locationname",
    ),
    Layout("long quantiles", ("forecasts", "power"), "quantile_level quantile target_end_date", _HUB),
    Layout("fable", ("forecasts",), ".model", {"arm": ".model"}),
    Layout("quantile columns", ("forecasts",), adapt=level_columns),
    Layout("percentile columns", ("forecasts",), adapt=percentile_columns),
    Layout("member columns", ("forecasts",), adapt=member_columns),
    Layout("unit column", ("forecasts",), adapt=unit_column),
    Layout("period starts or ends", TIMED, adapt=period_edges),
    Layout("numbered periods", TIMED, adapt=numbered_periods),
    Layout("one row a day", ("power",), adapt=day_rows),
    Layout("date and time apart", TIMED, adapt=date_and_clock),
    Layout("clock columns", TIMED, adapt=clock_columns),
    Layout("unnamed index", TIMED, adapt=_unnamed_index),
    Layout("horizons", ("forecasts",), adapt=horizons),
    Layout(
        "point forecast",
        ("forecasts",),
        adapt=point_column,
        harmless=f"{ACTUALS}|loss|targetname|signedflow|pid",
    ),
    Layout("wide", ("power",), adapt=wide),
    Layout("run time from the name", ("weather_forecasts",), adapt=run_from_name),
    Layout("further weather", WEATHER, adapt=weather_columns),
    Layout(BY_SITE, ("covariates",), adapt=site_covariates),
    Layout("covariate columns", ("covariates",), adapt=covariate_columns),
)
