"""How each forecasting library names its models, levels and members in headers."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers import limits
from gridbench.engine.readers.layouts.horizons import HORIZON
from gridbench.engine.readers.layouts.wide import spread
from gridbench.engine.readers.parsing.batches import SheetReader, raw_batches, without_repeated_headers
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.parsing.schemas import LEAD, STEPS, UNIT_HEADERS, column_level, level_column
from gridbench.engine.readers.values.forecast_headers import (
    Named,
    header_levels,
    header_members,
    percentile_shares,
)
from gridbench.engine.readers.values.headers import split_unit, tidy, without_unit
from gridbench.engine.readers.values.units import UNITS, unit_named
from gridbench.engine.readers.wording import list_names

# Tidy names of what libraries save beside a forecast, and of which scoring has no need.
ACTUALS = r"y|ytrue|actuals?|observed|observation|target|truth"
_POINTS = "mean .mean predictions prediction forecast yhat y_pred pred point_forecast"
_NOT_A_FORECAST = re.compile(
    rf"{ACTUALS}|{HORIZON.pattern}|power|load|demand|index|fold(id)?|window|unnamed:\d+|indexlevel\d+|[pq]?[\d.]+"
    r"|temp(erature.*)?|t2m|irradiance|ghi|humidity|windspeed|price|(is)?(holiday|weekend)|year|month|day|hour"
    r"|weekday|dayof(week|year)|lag\d+|(.*(lower|upper|std|stdev|sigma|variance|error|residual))|lo|hi|min|max"
    r"|trend|season(daily|weekly|yearly)"
)
# What NeuralForecast's losses add to a model's name with `return_params=True`.
_PARAMETER = re.compile(
    r".+-(loc|scale|df|logits|log_mu|total_count|(lambda|mu|std|weight|probs|total_count)-\d+)"
)
_BOUND = re.compile(r"(?i)(?<![a-z])(lo|low|lower|hi|high|upper)(?![a-z])")
_PROPHET_BOUNDS = {"yhat_lower": 0.1, "yhat_upper": 0.9}  # at its default `interval_width`
_FEWEST_MEMBERS = 10  # Fewer columns such as `m1` and `m2` may be models, unless they count from 0.
_PROOF = 9  # rows in one order for each in the other


def has_values(mapping: ColumnMapping) -> bool:
    """Whether the forecast's own columns are mapped: levels, or a value."""
    return mapping.has("value") or bool(mapping.levels)


def _branch(mapping: ColumnMapping, **constants: str) -> ColumnMapping:
    """A copy to be finished separately, for one of a sheet's arms or series."""
    branch = copy(mapping)
    vars(branch).update({k: copy(v) for k, v in vars(mapping).items() if isinstance(v, dict | set | list)})
    branch.constants |= constants
    return branch


def _give_levels(mapping: ColumnMapping, levels: Mapping[str, float]) -> ColumnMapping:
    """Map headers to their levels. A level that comes twice is refused later, unless `median` repeats it."""
    for header, level in levels.items():
        name = level_column(level)
        if name in mapping.columns and tidy(without_unit(header)).endswith("median"):
            mapping.harmless.add(header)
        else:
            mapping.columns[name if name not in mapping.columns else f"{name}#again"] = header
            mapping.numbers.add(name)
    return mapping


def _may_be_a_forecast(mapping: ColumnMapping, header: str) -> bool:
    return mapping.sheet.schema[header].is_numeric() and not _NOT_A_FORECAST.fullmatch(split_unit(header)[0])


def prophet(mapping: ColumnMapping) -> list[ColumnMapping]:
    """Map `yhat` and its bounds. The file does not say how wide they are, so the default is assumed."""
    bounds = {header: level for header, level in _PROPHET_BOUNDS.items() if header in mapping.unused}
    if bounds and not has_values(mapping):
        remedy = mapping.description.remedy('columns = { "q0.025" = "yhat_lower", "q0.975" = "yhat_upper" }')
        mapping.assumed.append(
            "read yhat_lower and yhat_upper as the levels 0.1 and 0.9, which is Prophet's default; "
            f"for interval_width=0.95, say, {remedy}"
        )
        _give_levels(mapping, bounds)
    if not mapping.has("value") and mapping.take("q0.5", "yhat"):
        mapping.numbers.add("q0.5")
    components = {header.removesuffix("_lower") for header in mapping.unused if header.endswith("_lower")}
    mapping.harmless |= {name + end for name in components for end in ("", "_lower", "_upper")}
    return [mapping]


def nixtla(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map each model's point forecast and levels to an arm of its own."""
    mapping.origin_is_a_period = True
    models = header_levels(mapping.unused, bare_fractions=False)
    shares, members = percentile_shares(mapping.unused), header_members(mapping.unused)
    is_ensemble = any(0 in each.values() or len(each) >= _FEWEST_MEMBERS for each in members.values())
    if has_values(mapping) or "" in models or (not models and ("" in shares or is_ensemble)):
        return None
    for model in shares.keys() - {"", *models}:
        models[model] = _percentile_levels(mapping, shares[model])
    mapping.harmless |= set(filter(_PARAMETER.fullmatch, mapping.unused))
    spelt = {model.casefold(): model for model in models}
    banded = {header for levels in models.values() for header in levels}
    for header in [header for header in mapping.unused if header not in banded]:
        name = without_unit(header)
        model = name if name in models else spelt.get(name.casefold(), header)
        if 0.5 in models.get(model, {}).values():
            mapping.harmless.add(header)
        elif model in models or _may_be_a_forecast(mapping, header):
            models.setdefault(model, {})[header] = 0.5
    limits.check_limit(mapping.sheet.name, len(models), limits.ARMS, "arms", "keep fewer")
    mapping.harmless |= {header for levels in models.values() for header in levels}
    for model, levels in models.items():  # Nixtla may write one level both as a bound and as a quantile.
        models[model] = dict({level_column(level): (h, level) for h, level in levels.items()}.values())
    return [_give_levels(_branch(mapping, arm=model), levels) for model, levels in models.items()] or None


def openstef(mapping: ColumnMapping) -> list[ColumnMapping]:
    if not mapping.has("series_id") and mapping.label("{file}") == "predictions":
        mapping.constants["series_id"] = mapping.label("{folder}")
    mapping.take("series_id", "pid")
    return [mapping]


def hubverse(mapping: ColumnMapping) -> list[ColumnMapping]:
    """Read the rows of quantiles, unless `where` chooses another output type, such as samples."""
    header = mapping.header("output_type")
    chosen = {tidy(key): values for key, values in mapping.description.settings.where.items()}.get(
        "outputtype"
    )
    if chosen is None:
        mapping.impose(where={**mapping.description.settings.where, header: ("quantile",)})
    mapping.take("member" if chosen == ("sample",) else "level", "output_type_id")
    return [mapping]


def level_columns(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map headers that name levels, alone or after their variable, as darts and sktime write them."""
    found = header_levels(mapping.unused)
    if bare := found.pop("", None):
        if not mapping.has("value") or [tidy(header) for header in bare] != ["median"]:
            _give_levels(mapping, bare)
    elif found and not has_values(mapping):
        return [_give_levels(branch, found[name]) for name, branch in _by_variable(mapping, found).items()]
    return None


def member_columns(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map a column for each member, as darts writes its samples."""
    found = {} if has_values(mapping) or mapping.has("member") else header_members(mapping.unused)
    branches = _by_variable(mapping, found)
    for name, branch in branches.items():
        members = {header: str(number) for header, number in found[name].items()}
        limits.check_limit(mapping.sheet.name, len(members), limits.MEMBERS, "members", "keep fewer")
        if len(set(members.values())) < len(members):
            raise InputError(f"{mapping.sheet.name}: two of {list_names(members)} are one member; remove one")
        spread(branch, members, "member", "value")
    return list(branches.values()) or None


def _by_variable(mapping: ColumnMapping, found: Named) -> dict[str, ColumnMapping]:
    """A mapping for each variable that prefixes headers. It names the series, unless something else does."""
    if mapping.has("series_id") and len(found) > 1:
        raise InputError(
            f"{mapping.sheet.name}: has forecasts of {list_names(found)} for each series; to keep one, "
            + mapping.description.remedy('ignore = ["HEADER", ...]')
        )
    mapping.harmless |= {header for headers in found.values() for header in headers}
    return {
        name: _branch(mapping, series_id=name) if name and not mapping.has("series_id") else _branch(mapping)
        for name in found
    }


def percentile_columns(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map columns such as `P90`, which is the level 0.9 to some and 0.1 to others. The values say which."""
    found = percentile_shares(mapping.unused)
    levels = set(mapping.levels)
    if not found or mapping.has("value") or levels - {0.5} or "q0.5" in mapping.description.settings.columns:
        return None
    if "" in found:
        return [_give_levels(mapping, _percentile_levels(mapping, found[""]))]
    branches = {} if levels else _by_variable(mapping, found)
    return [
        _give_levels(each, _percentile_levels(each, found[name])) for name, each in branches.items()
    ] or None


def _percentile_levels(mapping: ColumnMapping, shares: dict[str, float]) -> dict[str, float]:
    known = shares | ({mapping.columns["q0.5"]: 0.5} if "q0.5" in mapping.columns else {})
    low, high = min(known, key=known.__getitem__), max(known, key=known.__getitem__)
    rising = set(known.values()) == {0.5} or _rise(mapping, low, high)
    return {header: share if rising else 1 - share for header, share in shares.items()}


def point_column(mapping: ColumnMapping) -> None:
    """Map a point forecast: a column that is named as one, or the only column of numbers."""
    levels = [header for name, header in mapping.columns.items() if column_level(name) is not None]
    if levels and all(map(_BOUND.search, levels)):  # It is the centre of its intervals.
        if "value" in mapping.columns:
            mapping.columns["q0.5"] = mapping.columns.pop("value")
        if mapping.take("q0.5", _POINTS):
            mapping.numbers.add("q0.5")
    if (parts := {"demand", "solar", "wind"}) <= set(mapping.unused):  # as `forecast --parts` writes them
        mapping.harmless |= parts
    if "q0.5" in mapping.columns or mapping.has("value"):
        mapping.harmless |= {h for h in mapping.unused if split_unit(h)[0] in map(tidy, _POINTS.split())}
    elif not levels and not mapping.take("value", _POINTS):
        numbers = [header for header in mapping.unused if mapping.sheet.schema[header].is_numeric()]
        if len(numbers) == 1 and _may_be_a_forecast(mapping, header := numbers[0]):
            mapping.columns["value"] = header
            remedy = mapping.description.remedy(f'columns = {{ value = "{header}" }}')
            mapping.assumed.append(f"read {header!r} as the forecast; to confirm, {remedy}")


def _rise(mapping: ColumnMapping, low: str, high: str) -> bool:
    """Whether `high` holds the larger values. A few rows may cross."""
    parser = SheetReader(replace(mapping, columns={"low": low, "high": high}, numbers={"low", "high"}))
    rises = falls = 0
    for raw in raw_batches(parser) if low != high else ():
        frame = without_repeated_headers(raw, parser)
        gaps = (parser.numbers(frame, "high") - parser.numbers(frame, "low")).drop_nans()
        rises, falls = rises + int((gaps > 0).sum()), falls + int((gaps < 0).sum())
    if min(rises, falls) * _PROOF >= max(rises, falls):
        remedy = mapping.description.remedy(f'columns = {{ "qLEVEL" = "{high}", ... }}')
        raise InputError(
            f"{mapping.sheet.name}: column {high!r} may be a percentile or a chance of being exceeded, and "
            f"the values do not say which; {remedy}"
        )
    return rises > falls


def unit_column(mapping: ColumnMapping) -> None:
    if (
        not mapping.description.settings.unit
        and mapping.take("unit", UNIT_HEADERS)
        and "unit" in mapping.columns
    ):
        mapping.reshapes.append(_in_megawatts)


def _in_megawatts(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    names = parser.labels(frame["unit"])
    units = {name: UNITS.get(unit_named(name) or "") for name in names.drop_nulls().unique()}
    scales = {name: u.scale for name, u in units.items() if u and u.quantity == "power" and not u.per_hour}
    scale = names.replace_strict(scales, default=None, return_dtype=pl.Float64)
    remedy = parser.mapping.description.remedy("unit")
    parser.refuse(frame, "unit", scale.is_null() & names.is_not_null(), f"is not a unit of power; {remedy}")
    if set(scales.values()) <= {1}:
        return frame
    measures = [
        name
        for name in frame.columns
        if parser.mapping.is_number(name) and name not in ("level", LEAD, STEPS)
    ]
    return frame.with_columns(pl.col(measures) * scale.fill_null(1))
