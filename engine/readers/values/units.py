"""Units that files come in, and how each becomes MW (or MVA), °C, W/m² or m/s."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class UnitConversion:
    """A value in gridbench's unit is the file's value times `scale`, plus `offset`."""

    quantity: str
    scale: float = 1.0
    offset: float = 0.0
    per_hour: bool = False  # an amount gathered over the period, still to be divided by its hours
    running: bool = False  # gathered since the weather run began
    apparent: bool = False


_PREFIXES = {"": 1e-6, "k": 1e-3, "M": 1.0, "G": 1e3}
UNITS = {
    **{f"{prefix}W": UnitConversion("power", scale) for prefix, scale in _PREFIXES.items()},
    **{f"{prefix}VA": UnitConversion("power", scale, apparent=True) for prefix, scale in _PREFIXES.items()},
    **{f"{prefix}Wh": UnitConversion("power", scale, per_hour=True) for prefix, scale in _PREFIXES.items()},
    **{
        f"{prefix}VAh": UnitConversion("power", scale, per_hour=True, apparent=True)
        for prefix, scale in _PREFIXES.items()
    },
    "C": UnitConversion("temperature"),
    "K": UnitConversion("temperature", offset=-273.15),
    "F": UnitConversion("temperature", 5 / 9, -32 * 5 / 9),
    "W/m2": UnitConversion("irradiance"),
    "kW/m2": UnitConversion("irradiance", 1e3),
    "Wh/m2": UnitConversion("irradiance", per_hour=True),
    "J/m2": UnitConversion("irradiance", 1 / 3600, per_hour=True),
    "J/cm2": UnitConversion("irradiance", 1e4 / 3600, per_hour=True),
    "kWh/m2": UnitConversion("irradiance", 1e3, per_hour=True),
    "kJ/m2": UnitConversion("irradiance", 1e3 / 3600, per_hour=True),
    "MJ/m2": UnitConversion("irradiance", 1e6 / 3600, per_hour=True),
    "J/m2 since run": UnitConversion("irradiance", 1 / 3600, per_hour=True, running=True),
    "m/s": UnitConversion("wind_speed"),
    "km/h": UnitConversion("wind_speed", 1 / 3.6),
    "kn": UnitConversion("wind_speed", 1852 / 3600),
    "mph": UnitConversion("wind_speed", 0.44704),
}


def _spelling(text: str) -> str:
    return re.sub(r"[\s°^_]|deg", "", text.lower().replace("²", "2"))


_BY_SPELLING = {_spelling(name): name for name in UNITS} | {"celsius": "C", "kelvin": "K", "fahrenheit": "F"}
_BY_SPELLING |= {
    f"{word}watt{hours}{plural}": f"{prefix}W{'h' * bool(hours)}"
    for word, prefix in {"": "", "kilo": "k", "mega": "M", "giga": "G"}.items()
    for hours in ("", "hour", "-hour")
    for plural in ("", "s")
}


def is_power(unit: str | None) -> bool:
    """Whether `unit` is a key of UNITS for power or energy."""
    return unit in UNITS and UNITS[unit].quantity == "power"


def unit_named(text: str) -> str | None:
    """The key of UNITS that `text` spells, if any."""
    return _BY_SPELLING.get(_spelling(text))
