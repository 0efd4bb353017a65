"""Tell which of a variable's coordinates are its runs, times, members and positions."""

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.formats.gridded.opening import Variable, is_height
from gridbench.engine.readers.values.weather_names import WINDOW, column_with_standard_name

# Each role's CF standard name, and then the names that it goes by without one.
_ROLES = {
    "run_time": "forecast_reference_time run_time init_time init_time_utc reference_time reftime issue_time",
    "lead": "forecast_period lead_time step leadtime lead prediction_timedelta forecast_hour",
    "time": "time valid_time target_time",
    "member": "realization member ensemble_member number ensemble ens",
    "latitude": "latitude lat nav_lat xlat",
    "longitude": "longitude lon nav_lon xlong",
    "site_id": "platform_id site_id site station_id station location",
}
_REANALYSES = ("ea", "l5")  # ECMWF's classes for ERA5 and ERA5-Land, whose runs nobody had at the time


def coordinate(variable: Variable, role: str) -> Variable | None:
    """The coordinate, or the bare dimension, that plays a role."""
    names = _ROLES[role].split()
    keys = dict.fromkeys([*variable.coords, *variable.dims])
    standard = [key for key in keys if variable[key].attrs.get("standard_name") == names[0]]
    named = [key for name in names for key in keys if str(key).lower() == name]
    if role == "time":  # `time` beside `valid_time` is the run's
        named.sort(key=lambda key: key == "time")
        return next((variable[key] for key in named[: "valid_time" in keys] + standard + named), None)
    return next((variable[key] for key in standard + named), None)


def key_columns(name: str, variable: Variable, point_dims: tuple[str, ...]) -> dict[str, Variable]:
    """The coordinates that tell the variable's values at one point apart, under gridbench's names."""
    keys = _times(name, variable)
    if (member := coordinate(variable, "member")) is not None:
        keys["member"] = member.variable
    if not point_dims and (site := coordinate(variable, "site_id")) is not None:
        keys["site_id"] = site.variable
    used = {dim for each in keys.values() for dim in each.dims}.union(point_dims)
    keys |= {
        dim: variable[dim].variable for dim in variable.dims if dim not in used and variable.sizes[dim] > 1
    }
    return keys | ({WINDOW: variable[WINDOW].variable} if WINDOW in variable.coords else {})


def _times(name: str, variable: Variable) -> dict[str, Variable]:
    run, lead, time = (coordinate(variable, role) for role in ("run_time", "lead", "time"))
    if run is None and "time" in variable.coords and time is not None:
        starts = variable["time"]
        crossed = lead is not None and bool(lead.dims) and not set(lead.dims) & set(starts.dims)
        run = starts if time.name != "time" or crossed else None
    if run is not None and time is not None and time.name == run.name:
        time = None
    for each, kind in ((run, "M"), (time, "M"), (lead, "m")):
        if each is not None and each.dtype.kind != kind and (kind == "M" or time is None):
            units = "hours" if kind == "m" else "hours since 2024-01-01"
            raise InputError(
                f"{name}: {each.name} does not hold times on the standard calendar; give it a `units` "
                f'attribute such as "{units}"'
            )
    run, time = (None if each is None else each.variable for each in (run, time))
    lead = lead.variable if lead is not None and lead.dtype.kind == "m" else None
    if time is None and run is not None:
        time = run if lead is None else run + lead
    elif run is None and time is not None and lead is not None:
        run = time - lead
    if variable.attrs.get("GRIB_marsClass") in _REANALYSES:
        run = None
    return {key: each for key, each in (("run_time", run), ("time", time)) if each is not None}


def standard_column(variable: Variable) -> str | None:
    """The weather column that the variable's CF standard name and height make it, if any."""
    height = None
    for each in variable.coords.values():
        if is_height(each) and each.size == 1:
            # Every variable of a dataset inherits the scalar heights of the others.
            if each.name in variable.encoding.get("coordinates", each.name).split() or (
                height is None and each.name in variable.dims
            ):
                height = float(np.ravel(each.values)[0])
        elif each.dims and each.attrs.get("units") in ("Pa", "hPa", "millibars", "mbar"):
            return None
    if any(word in variable.attrs.get("cell_methods", "") for word in ("maximum", "minimum")):
        return None
    if str(variable.attrs.get("GRIB_typeOfLevel")).startswith("isobaric"):
        return None
    return column_with_standard_name(variable.attrs.get("standard_name", ""), height)
