"""The layouts that files come in. To add one, add an entry to LAYOUTS: nothing else knows of them.

Every layout whose marks a sheet has is applied, in order, so they combine: a wide export may be
stamped by settlement period.
"""

import re
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from gridbench.engine.clock import DAY, HOUR, SECOND
from gridbench.engine.study.cells import Cells
from gridbench.engine.study.headers import split_unit, tidy
from gridbench.engine.study.plan import Plan, matching
from gridbench.engine.study.tables import column_level, level_column
from gridbench.engine.study.units import UNITS

TIMED = ("power", "weather", "weather_forecasts", "forecasts")


@dataclass(frozen=True)
class Layout:
    name: str
    tables: tuple[str, ...]
    marks: str = ""  # space-separated headers, of which a sheet must have one; none means any sheet
    columns: Mapping[str, str] = field(default_factory=dict)  # spellings of each column, best first
    implies: Mapping[str, object] = field(default_factory=dict)  # settings
    adapt: Callable[[Plan], list[Plan] | None] | None = None  # None where it does not apply; a plan an arm

    def apply(self, plan: Plan) -> list[Plan]:
        if self.marks and not any(matching(mark, plan.sheet.schema) for mark in self.marks.split()):
            return [plan]
        for name, spellings in self.columns.items():
            if name in plan.table.columns:
                plan.take(name, spellings)
        plan.imply(**self.implies)
        adapted = self.adapt(plan) if self.adapt else None
        for each in adapted or ([plan] if self.marks else []):
            each.layouts.append(self.name)
        return adapted or [plan]


def _spread(plan: Plan, headers: Mapping[str, str], name: str, value: str) -> None:
    """Stack columns into rows: each header's cells go to `value`, beside its entry of `headers` in `name`."""
    stacked = {f"{name}={label}": header for header, label in headers.items()}
    plan.columns |= stacked
    plan.numbers |= set(stacked)
    plan.derived |= {name, value}
    plan.reshapes.append(partial(_stack, list(stacked), name, value))


def _stack(stacked: list[str], name: str, value: str, frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    labels = pl.Series(name, [column.partition("=")[2] for column in stacked], pl.Categorical)
    rest, rows = frame.drop(stacked), pl.int_range(frame.height * len(stacked), eager=True)
    values = pl.concat([frame[column].cast(pl.Float64) for column in stacked]).alias(value)
    return (
        rest[rows % frame.height].with_columns(labels.gather(rows // frame.height), values).drop_nulls(value)
    )


def _nged_json(plan: Plan) -> list[Plan]:
    notes = {tidy(key): value for key, value in plan.sheet.notes.items()}
    if "timeseriesid" in notes and not plan.has("series_id"):
        plan.constants["series_id"] = notes["timeseriesid"]
    if "units" in notes and not plan.has("unit"):
        plan.constants["unit"] = notes["units"]
    plan.facts = {"kind": notes.get("substationtype")} | {
        key: notes.get(key) for key in ("latitude", "longitude")
    }
    return [plan]


def _nged_live(plan: Plan) -> list[Plan]:
    if "mva" in tidy(plan.columns.get("power", "")):
        plan.imply(unit=("MVA",))
    if not plan.has("series_id") and plan.sheet.path:
        plan.constants["series_id"] = re.sub(r"(-primary)?-transformer-flows$", "", plan.label("{file}"))
    return [plan]


def _open_meteo(plan: Plan) -> list[Plan]:
    offset = plan.sheet.notes.get("utc_offset_seconds", "")
    if re.fullmatch(r"-?\d{1,5}", offset):
        plan.impose(timezone="UTC")
        plan.offset = int(offset) * SECOND
    return [plan]


def _nixtla(plan: Plan) -> list[Plan] | None:
    plan.origin_is_a_period = True
    models: dict[str, dict[str, str]] = {}
    for header in plan.free:
        if band := re.fullmatch(r"(.+)-(lo|hi)-(\d+(?:\.\d+)?)", header):
            level = 0.5 + float(band[3]) / (200 if band[2] == "hi" else -200)
            models.setdefault(band[1], {})[level_column(level)] = header
        elif quantile := re.fullmatch(r"(.+)-(?:median|q-(\d+(?:\.\d+)?)|ql(0\.\d+))", header):
            level = float(quantile[2] or 0) / 100 or float(quantile[3] or 0.5)
            models.setdefault(quantile[1], {})[level_column(level)] = header
        elif tidy(header) not in ("y", "index", "fold", "h") and plan.sheet.schema[header].is_numeric():
            models.setdefault(header, {}).setdefault("q0.5", header)
    return [
        replace(
            plan,
            columns=plan.columns | columns,
            numbers=plan.numbers | set(columns),
            constants=plan.constants | {"arm": model},
            reshapes=copy(plan.reshapes),
            layouts=copy(plan.layouts),
        )
        for model, columns in models.items()
    ] or None


def _openstef(plan: Plan) -> list[Plan]:
    for header in plan.free:
        if percent := re.fullmatch(r"quantilep(\d+(?:\.\d+)?)", tidy(header)):
            name = level_column(float(percent[1]) / 100)
            plan.columns[name] = header
            plan.numbers.add(name)
    if not plan.has("series_id") and plan.label("{file}") == "predictions":
        plan.constants["series_id"] = plan.label("{folder}")
    return [plan]


def _hubverse(plan: Plan) -> list[Plan]:
    """Quantiles if any are wanted; `where` chooses samples instead."""
    header = plan.header("output_type")
    chosen = {tidy(key): values for key, values in plan.description.settings.where.items()}.get("outputtype")
    if chosen is None:
        plan.impose(where={**plan.description.settings.where, header: ("quantile",)})
    plan.take("member" if chosen == ("sample",) else "level", "output_type_id")
    return [plan]


def _level_columns(plan: Plan) -> None:
    for header in plan.free:
        if (level := column_level(header.partition("#")[0])) is not None:
            name = level_column(level)
            plan.columns[name if name not in plan.columns else f"{name}#again"] = header
    plan.numbers |= {name for name in plan.columns if column_level(name) is not None}


def _take_date(plan: Plan) -> bool:
    if plan.take("date", "settlement_date sett_date date"):
        return True
    if not all(plan.has(part) or matching(part, plan.free) for part in ("year", "month", "day")):
        return plan.take("date", "day")
    for part in ("year", "month", "day"):
        plan.take(part, part)
    plan.derived.add("date")
    plan.reshapes.append(_join_date)
    return True


def _join_date(frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    parts = [cells.labels(frame[part]) for part in ("year", "month", "day")]
    return frame.with_columns(date=parts[0] + "-" + parts[1] + "-" + parts[2])


def _settlement(plan: Plan) -> list[Plan] | None:
    spellings = "settlement_period sett_period sp period"
    if plan.has("time") or not (plan.has("period") or any(matching(s, plan.free) for s in spellings.split())):
        return None
    if not _take_date(plan):
        return None
    plan.take("period", spellings)
    plan.imply(timezone="Europe/London")
    _count_periods(plan, HOUR // 2, by_wall_clock=False)
    return [plan]


def _day_rows(plan: Plan) -> list[Plan] | None:
    """One row a day. Columns are numbered from 1, or named for each period's start or end."""
    numbered = {
        h: n[1] for h in plan.free if (n := re.fullmatch(r"(?:h|hh|he|hour|p|sp|period)?0*(\d+)", tidy(h)))
    }
    clocked = {h: h.strip() for h in plan.free if re.fullmatch(r"\s*\d\d?:\d\d(:00)?\s*", h)}
    count = len(numbered)
    counted = count in (24, 25, 48, 50, 96, 100) and set(numbered.values()) == {
        str(n + 1) for n in range(count)
    }
    if plan.has("time") or plan.has("power") or not (counted or len(clocked) >= 24) or not _take_date(plan):
        return None
    plan.take("series_id", "zone_id zone mpan")
    if counted:
        _spread(plan, numbered, "period", "power")
        _count_periods(plan, DAY // (count // 24 * 24), by_wall_clock=count % 24 == 0)
    else:
        if re.fullmatch(r"0?0:00(:00)?", clocked[last := list(clocked)[-1]]):
            clocked[last] = "24:00"
        elif not clocked[last].startswith("24"):
            plan.imply(stamps="start")
        _spread(plan, clocked, "time", "power")
        plan.reshapes.append(_join_clock)
    return [plan]


def _count_periods(plan: Plan, step: int, by_wall_clock: bool) -> None:
    plan.derived.add("time")
    plan.impose(stamps="start" if by_wall_clock else "end")
    plan.reshapes.append(partial(_period_times, step, by_wall_clock))


def _period_times(step: int, by_wall_clock: bool, frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    """Counted periods run on from local midnight, so a day has more or fewer when the clocks change."""
    midnight, period = cells.wall_clock(frame, "date")["stamp"], cells.numbers(frame, "period")
    if by_wall_clock:
        return frame.with_columns(
            time=(midnight + (period.cast(pl.Int64) - 1) * step).cast(pl.Datetime("us"))
        )
    start, stop = (cells.from_local(frame, "date", midnight + days * DAY) for days in (0, 1))
    count = (stop - start) // step
    wrong = (period < 1) | (period > count) | (period != period.floor())
    if len(rows := wrong.arg_true()):
        problem = f"is not one of the {count[rows[0]]} periods of {frame['date'][rows[0]]}; correct it"
        raise cells.mistake(frame, "period", rows[0], problem)
    return frame.with_columns(time=(start + period.cast(pl.Int64) * step).cast(pl.Datetime("us", "UTC")))


def _date_and_clock(plan: Plan) -> list[Plan] | None:
    """A `date` column holds the whole stamp, or the day to which `time` gives the hour."""
    if "time" in plan.derived:
        return None
    if "time" not in plan.columns:
        plan.take("time", "date")
    elif plan.take("date", "date"):
        plan.reshapes.append(_join_clock)
        return [plan]
    return None


def _join_clock(frame: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    clock = frame["time"]
    if clock.dtype == pl.Datetime:  # Excel dates a bare time of day to 1899
        if not (clock.dt.year() < 1901).all():
            return frame
        clock = clock.dt.time()
    clock = clock.cast(pl.String).str.strip_chars()
    if not clock.str.contains(r"^\d\d?[:.]\d\d(\D|$)").any():
        return frame
    day = cells.wall_clock(frame, "date")["stamp"].cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d ")
    return frame.with_columns(time=day + clock)


def _wide(plan: Plan) -> list[Plan] | None:
    """What is left of a meter export that names no power column: one column of power, or one a series."""
    free = [header for header in plan.free if not re.fullmatch(r"unnamed:\d+|indexlevel\d+", tidy(header))]
    if plan.has("power") or not plan.has("time") or not free:
        return None
    if len(free) == 1 and (plan.has("series_id") or plan.label("{file}") != "power"):
        plan.columns["power"] = free[0]
        return None
    if bare := [h for h in free if split_unit(h)[1] in UNITS and tidy(h) == tidy(split_unit(h)[1] or "")]:
        plan.columns["power"] = min(bare, key=lambda header: "va" in tidy(header))
        return None
    if plan.has("series_id"):
        return None
    units = {split_unit(header)[1] for header in free}
    if len(units) > 1 and not plan.description.settings.unit:
        return None
    if unit := units.pop():
        plan.imply(unit=(unit,))
    _spread(
        plan,
        {header: re.sub(r"\s*[(\[]\w+[)\]]$", "", header) if unit else header for header in free},
        "series_id",
        "power",
    )
    return [plan]


def _other_weather(plan: Plan) -> None:
    if not plan.layouts and "temperature" not in plan.description.settings.columns:
        for header in plan.free:
            name = header.strip().lower()
            if (
                plan.sheet.schema[header].is_numeric()
                and not plan.has(name)
                and not name.startswith(("_", "#"))
            ):
                plan.columns[name] = header
                plan.numbers.add(name)


_OCF = {
    "series_id": "time_series_id",
    "site_id": "h3_index",
    "origin": "power_fcst_init_time",
    "run_time": "init_time",
    "member": "ensemble_member",
    "value": "power_fcst",
    "arm": "experiment_name",
    "kind": "substation_type",
    "temperature": "temperature_2m",
    "irradiance": "downward_short_wave_radiation_flux_surface",
}
_HUB = {
    "series_id": "location",
    "origin": "forecast_date origin_date reference_date",
    "time": "target_end_date target_date",
    "arm": "model_id model",
    "level": "quantile_level quantile",
    "value": "predicted",
    "power": "observed observation oracle_value",
}
WEATHER = ("weather", "weather_forecasts")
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
    Layout("Open Climate Fix", (*TIMED, "series"), "time_series_id h3_index", _OCF, {"stamps": "end"}),
    Layout(
        "Open-Meteo",
        WEATHER,
        "temperature_2m shortwave_radiation",
        {"site_id": "location_id", "temperature": "temperature_2m", "irradiance": "shortwave_radiation"},
        {"stamps": "end"},
        _open_meteo,
    ),
    Layout("Nixtla", ("power",), "ds", {"series_id": "unique_id", "time": "ds", "power": "y"}),
    Layout(
        "Nixtla",
        ("forecasts",),
        "ds",
        {"series_id": "unique_id", "time": "ds", "origin": "cutoff"},
        adapt=_nixtla,
    ),
    Layout(
        "OpenSTEF", ("forecasts",), "available_at", {"origin": "available_at"}, {"stamps": "start"}, _openstef
    ),
    Layout("OpenSTEF", ("power",), "available_at", {}, {"stamps": "start"}),
    Layout("hubverse", ("forecasts",), "output_type_id", _HUB, adapt=_hubverse),
    Layout("long quantiles", ("forecasts", "power"), "quantile_level quantile target_end_date", _HUB),
    Layout("quantile columns", ("forecasts",), adapt=_level_columns),
    Layout("GB settlement", TIMED, adapt=_settlement),
    Layout("one row a day", ("power",), adapt=_day_rows),
    Layout("date and time apart", TIMED, adapt=_date_and_clock),
    Layout("wide", ("power",), adapt=_wide),
    Layout("further weather", WEATHER, adapt=_other_weather),
)
