"""The fields of a GRIB file, each opened by cfgrib as one xarray variable."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.values.weather_names import WINDOW, column_named

# What tells one field from another. ECMWF's control and its other members differ in `dataType`.
_KEYS = ("paramId", "typeOfLevel", "stepType", "dataType", "md5GridSection")


@dataclass
class _Field:
    """The messages of one quantity, and what cfgrib does not tell of them."""

    header: str
    keys: Mapping[str, object]
    longitudes: np.ndarray | None
    windows: dict[float, float] = field(default_factory=dict)  # by lead, the hours that its value covers


def grib_variables(
    name: str, path: Path, named: Collection[str], stack: ExitStack, options: Mapping[str, Any]
) -> Iterator[Any]:
    """The known fields, and those in `named`. They can be read until `stack` is closed."""
    import xarray

    # cfgrib would otherwise write its index beside the file, in the study's folder.
    index = Path(stack.enter_context(TemporaryDirectory())) / "{short_hash}.idx"
    for each in _fields(name, path, named):
        dataset = xarray.open_dataset(
            path, filter_by_keys=each.keys, indexpath=str(index), read_keys=["marsClass"], **options
        )
        (variable,) = stack.enter_context(dataset).data_vars.values()
        if each.longitudes is not None:
            variable = variable.assign_coords(
                longitude=variable["longitude"].copy(data=each.longitudes).variable
            )
        if each.keys["stepType"] in ("accum", "avg"):
            leads = variable["step"].values / np.timedelta64(1, "h")
            hours = np.reshape([each.windows[round(float(lead), 4)] for lead in leads.ravel()], leads.shape)
            variable = variable.assign_coords({WINDOW: (variable["step"].dims, hours)})
        yield variable.rename(each.header)


def _fields(name: str, path: Path, named: Collection[str]) -> list[_Field]:
    import cfgrib

    fields: dict[object, _Field] = {}
    others = set()
    for _, message in cfgrib.FileStream(str(path), errors="raise").items():
        keys = {key: message.get(key, "undef") for key in _KEYS}
        header = message["cfVarName"] if message["cfVarName"] != "unknown" else f"param{keys['paramId']}"
        if keys["typeOfLevel"] == "heightAboveGround":
            keys["level:float"] = message["level:float"]
            header += f"{keys['level:float']:g}m" if header in ("t", "u", "v") else ""
        if not column_named(header) and header not in named:
            others.add(header)
            continue
        if (identity := tuple(keys.values())) not in fields:
            fields[identity] = _Field(header, keys, _longitudes(message))
        lead, end = cfgrib.cfmessage.from_grib_step(message), message["endStep:int"]
        hours = lead * (1 - message["startStep:int"] / end) if end else 0
        if fields[identity].windows.setdefault(round(lead, 4), hours) != hours:
            raise InputError(f"{name}: has {header} over two spans that end at lead {lead:g}h; keep one")
    if not fields:
        raise InputError(
            f"{name}: has no temperature, irradiance or wind near the ground; its fields are "
            f'{", ".join(sorted(others)[:20])}. Remove it, or name one, as in columns = {{ humidity = "r2" }}'
        )
    return list(fields.values())


def _longitudes(message: Any) -> np.ndarray | None:
    """A regular grid's longitudes as stored. cfgrib sorts them, which misplaces an area across Greenwich."""
    if message["gridType"] not in ("regular_ll", "regular_gg"):
        return None
    first, last = (message[f"longitudeOf{end}GridPointInDegrees"] for end in ("First", "Last"))
    direction = -1 if message["iScansNegatively"] else 1
    return first + direction * np.linspace(0, direction * (last - first) % 360 or 360, message["Ni"])
