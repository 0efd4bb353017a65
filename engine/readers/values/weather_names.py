"""What weather services call gridbench's weather columns, and how they spell the units."""

import re

from gridbench.engine.readers.values.headers import split_unit, tidy
from gridbench.engine.readers.values.units import unit_named

INSTANT = "irradiance_instant"  # irradiance at the stamp, and not over the step before it
GATHERED = "irradiance_gathered"  # energy, over a step or as a running total: the file does not say
IRRADIANCES = ("irradiance", INSTANT, GATHERED)
WINDOW = "irradiance_hours"  # the hours, ending at the stamp, that an irradiance covers
# The wind's eastward and northward components, and the speed that each pair gives.
COMPONENTS = {"wind_speed": ("wind_u", "wind_v"), "wind_speed_100m": ("wind_u_100m", "wind_v_100m")}
# The names in ECMWF's, NOAA's and dynamical.org's files, and in the CMIP tables, best first.
_SPELLINGS = {
    "temperature": "temperature_2m t2m 2t 2m_temperature tas t_2m tmp_2maboveground air_temperature_2m temp"
    " air_temp",
    "irradiance": "downward_short_wave_radiation_flux_surface ghi ssrd surface_solar_radiation_downwards "
    "avg_sdswrf msdwswrf sdswrf dswrf dswrf_surface rsds swgdn",
    "wind_speed": "wind_speed_10m si10 10si sfcwind",
    "wind_speed_100m": "si100 100si",
    "wind_direction": "wind_direction_10m wdir10 10wdir",
    "wind_u": "wind_u_10m u10 10u u10m uas 10m_u_component_of_wind ugrd_10maboveground",
    "wind_v": "wind_v_10m v10 10v v10m vas 10m_v_component_of_wind vgrd_10maboveground",
    "wind_u_100m": "u100 100u u100m 100m_u_component_of_wind ugrd_100maboveground",
    "wind_v_100m": "v100 100v v100m 100m_v_component_of_wind vgrd_100maboveground",
}
SPELLINGS = {name: [tidy(each) for each in (name, *text.split())] for name, text in _SPELLINGS.items()}
_STANDARD_NAMES = {
    "air_temperature": "temperature",
    "surface_downwelling_shortwave_flux_in_air": "irradiance",
    "surface_downwelling_shortwave_flux": "irradiance",
    "integral_wrt_time_of_surface_downwelling_shortwave_flux_in_air": "irradiance",
    "integral_of_surface_downwelling_shortwave_flux_in_air_wrt_time": "irradiance",
    "wind_speed": "wind_speed",
    "wind_from_direction": "wind_direction",
    "eastward_wind": "wind_u",
    "northward_wind": "wind_v",
}
_OTHER_UNITS = {"degreescelsius": "C", "degreecelsius": "C", "degreesc": "C", "degreec": "C"}
_OTHER_UNITS |= {"degreesk": "K", "degreek": "K", "degreesf": "F", "degreef": "F"}
_OTHER_UNITS |= {"mp/h": "mph", "kmh": "km/h", "kph": "km/h", "knots": "kn", "knot": "kn", "kt": "kn"}
_OTHER_UNITS |= {"kts": "kn", "jc/m2": "J/cm2"}
_OTHER_UNITS |= {"w/m2s": "J/m2", "ws/m2": "J/m2"}


def column_named(name: str) -> str | None:
    """The weather column that a variable of this name holds, if it is a known one."""
    return next((column for column, spellings in SPELLINGS.items() if tidy(name) in spellings), None)


def column_with_standard_name(standard_name: str, height: float | None) -> str | None:
    """The weather column for a CF standard name at `height` metres above the ground, if there is one."""
    column = _STANDARD_NAMES.get(standard_name)
    if height is None or height <= 10 or column == "irradiance":
        return column
    return f"{column}_100m" if height == 100 and f"{column}_100m" in SPELLINGS else None


def quantity_of(column: str) -> str | None:
    """The quantity of UNITS that a weather column is measured in, or None if it is never converted."""
    if column == "temperature" or column in IRRADIANCES:
        return column.partition("_")[0]
    return "wind_speed" if column in SPELLINGS and column != "wind_direction" else None


def weather_unit(text: str) -> str | None:
    """The key of UNITS that `text` spells, also in the CF conventions' way, such as `W m**-2`."""
    plain = re.sub(r"[\s_*^.·]", "", text.lower().translate(str.maketrans("⁻¹²", "-12")))
    plain = re.sub(r"([sh])-1", r"/\1", plain.replace("m-2", "/m2"))
    return _OTHER_UNITS.get(plain) or unit_named(plain)


def name_and_unit(header: str) -> tuple[str, str | None]:
    """Split a header into its tidy name and the text of its unit, whether or not that unit is known."""
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]", header.strip()):
        return tidy(bracketed[1]), bracketed[2]
    return split_unit(header)


def variant_column(column: str, member: int, days_ahead: int) -> str:
    """The name of a column that holds one member, or what was forecast so many days ahead."""
    return f"{column}#{member}#{days_ahead}" if member or days_ahead else column


def split_variant(name: str) -> tuple[str, int, int]:
    """The inverse of `variant_column`."""
    found = re.fullmatch(r"(.+)#(\d+)#(\d+)", name)
    return (found[1], int(found[2]), int(found[3])) if found else (name, 0, 0)
