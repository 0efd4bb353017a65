"""The `[data]` section of `gridbench.toml`: what the user says about the files of each table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, PrivateAttr

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import Duration, Names, Settings, Shift, Zone, parse, suggest
from gridbench.engine.readers.values.leads import IssueRule, parse_issued
from gridbench.engine.readers.values.stamps import COUNTS
from gridbench.engine.readers.values.units import UNITS, UnitConversion, unit_named
from gridbench.engine.study.corrections import Correction

SETTINGS_FILE = "gridbench.toml"
BLANK = "FILL IN"  # what `gridbench init` leaves for the user
TABLE_NAMES = (
    "power",
    "series",
    "weather",
    "weather_forecasts",
    "events",
    "links",
    "covariates",
    "forecasts",
)
WEATHER = ("weather", "weather_forecasts")
_ONLY_FOR = {  # elsewhere these would be ignored
    "corrections": ("power",),
    "issued": ("forecasts",),
    "cumulative": ("power",),
    "known_ahead": ("covariates",),
    "step": ("power", "forecasts", "covariates"),
    "unit": tuple(name for name in TABLE_NAMES if name != "covariates"),
    "sign": ("power", "forecasts", "events"),
    "site_id": (*WEATHER, "covariates"),
    "run_time": ("weather_forecasts",),
    "series_id": tuple(name for name in TABLE_NAMES if name not in WEATHER),
}
_DATE_WORDS = ("day first", "month first", *COUNTS)


def _unit_names(given: object) -> object:
    names = given.values() if isinstance(given, dict) else given if isinstance(given, list) else [given]
    for name in names:
        if unit_named(str(name)) is None:
            raise ValueError(f"unknown unit {name!r}; choose from {', '.join(UNITS)}")
    return [unit_named(str(name)) for name in names]


def _by_series(given: object) -> object:
    return given if isinstance(given, dict) else {"*": given}


def _texts(given: object) -> object:
    return [str(value) for value in (given if isinstance(given, list) else [given])]


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'unknown encoding {name!r}; use a name like "cp1252" or "utf-16"') from None
    return name


def _known_format(form: str) -> str:
    if "%" not in form and form not in _DATE_WORDS:
        raise ValueError(f'write a pattern like "%d/%m/%Y %H:%M", or one of: {", ".join(_DATE_WORDS)}')
    return form


class DataSettings(Settings):
    """The keys of one `[data.TABLE]`."""

    path: Names | None = None  #: A file, folder or pattern, or a list of them.
    #: The header of each column, as in `{ time = "From" }`. Several headers make one id.
    columns: dict[str, Annotated[Names, Field(min_length=1)]] = Field(default_factory=dict)
    #: Keep the rows with these values, as in `{ model = "ifs" }`.
    where: dict[str, Annotated[tuple[str, ...], BeforeValidator(_texts)]] = Field(default_factory=dict)
    ignore: Names = ()  #: Headers not to read, nor to warn of.
    series_id: str | None = None  #: One id, in place of each file's name. It may hold `{file}` or `{folder}`.
    site_id: str | None = None  #: The same for weather.
    #: The time of a file that holds one weather run, or a pattern such as "{date}T12:00".
    run_time: Annotated[str, BeforeValidator(str)] | None = None
    #: The clock of stamps with no offset. Mind that "Etc/GMT+5" is five hours behind UTC.
    timezone: Zone | None = None
    #: "day first", "month first", "excel", a pattern like "%d/%m/%Y %H:%M", or "unix" (also with `_ms`, `_us`
    #: or `_ns` after it, and `local_` before it).
    date_format: Annotated[str, AfterValidator(_known_format)] | None = None
    #: Which end of its period a stamp names. Unset, it is the end, unless the header says otherwise.
    stamps: Literal["start", "end"] | None = None
    #: The period that each value covers, where their spacing misleads.
    step: Annotated[Duration, Field(gt=0)] | None = None
    #: For forecasts with no origins: "D-1 10:00" on the file's clock, a lead such as "6h", or an instant.
    issued: Annotated[IssueRule | None, PlainValidator(parse_issued)] = None
    #: The covariates that may be read for the whole horizon. Others wait for `reading_delay`.
    known_ahead: Names = ()
    #: Values stamped in the hour that the clocks skip are filler.
    skipped_hour: Literal["drop"] | None = None
    cumulative: bool | None = None  #: Whether readings are a register's running total. Unset, it is detected.
    #: Added to stamps: "-30m", or `{ ID = "-30m" }`.
    shift: Annotated[dict[str, Shift], BeforeValidator(_by_series)] = Field(default_factory=dict)
    #: Such as "kW", "kVA" or "kWh"; for weather, a list. A header like `Power (kW)` also sets it.
    unit: Annotated[tuple[str, ...], BeforeValidator(_unit_names)] = ()
    #: -1, or for readings `{ ID = -1 }`.
    sign: Annotated[dict[str, Literal[1, -1]], BeforeValidator(_by_series)] = Field(default_factory=dict)
    decimal: Literal[".", ","] | None = None  #: The decimal mark, where no cell proves it.
    #: Further words or numbers that mean no value.
    missing: Annotated[tuple[str, ...], BeforeValidator(_texts)] = ()
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"  #: Of a text file.
    sheet: str | None = None  #: Of a workbook that has several.
    corrections: tuple[Correction, ...] = ()  #: See below.

    _zone_is_shared: bool = PrivateAttr(False)

    @property
    def own_timezone(self) -> str | None:
        """The zone that is set for this very table. One that is set for many yields to what a file says."""
        return None if self._zone_is_shared else self.timezone

    def conversion(self, quantity: str) -> UnitConversion | None:
        return next((UNITS[name] for name in self.unit if UNITS[name].quantity == quantity), None)

    def sign_of(self, key: str) -> int:
        return self.sign.get(key, self.sign.get("*", 1))

    def shift_of(self, key: str) -> int:
        return self.shift.get(key, self.shift.get("*", 0))


@dataclass(frozen=True)
class TableDescription:
    """A table's name and settings, and for a table of forecasts, its arm."""

    table: str
    settings: DataSettings
    arm: str | None = None

    @property
    def heading(self) -> str:
        """The TOML heading that its settings go under, for messages."""
        if self.arm is None:
            return f"[data.{self.table}]"
        bare = self.arm.isascii() and self.arm.replace("_", "").replace("-", "").isalnum()
        return f"[data.forecasts.{self.arm}]" if bare else f'[data.forecasts."{self.arm}"]'

    def remedy(self, setting: str) -> str:
        """The end of a message that tells the user where to put `setting`."""
        return f"set {setting} under {self.heading} in {SETTINGS_FILE}"


class DataSection:
    """The whole of `[data]`. Keys set on `[data]` or `[data.forecasts]` hold for every table below them."""

    def __init__(self, data: Mapping[str, Any], arms_found: tuple[str, ...] = ()) -> None:
        self._shared, self._tables = _split(data)
        for key in self._shared:
            if key not in ("timezone", "date_format", "decimal", "missing", "encoding"):
                raise InputError(f"{SETTINGS_FILE}: data.{key}: move it under a table, such as [data.power]")
        forecasts = self._tables.pop("forecasts", {})
        if not isinstance(forecasts, dict):
            raise InputError(f"{SETTINGS_FILE}: data.forecasts: write [data.forecasts.ARM] for each arm")
        self._of_forecasts, self._arms = _split(forecasts)
        for name in [name for name in self._tables if name not in TABLE_NAMES]:
            if not name.startswith("forecasts/") and name not in arms_found:
                known = [*TABLE_NAMES, *DataSettings.model_fields]
                raise InputError(f"{SETTINGS_FILE}: data.{name}: unknown table; {suggest(name, known)}")
            self._arms[name.removeprefix("forecasts/")] = self._tables.pop(name)

    @property
    def arms(self) -> list[str]:
        return list(self._arms)

    @property
    def corrections(self) -> tuple[Correction, ...]:
        """Every correction.

        Each applies to its series in all files, whichever `[[data.power]]` it follows.
        """
        return tuple(c for each in self.of_table("power") for c in each.settings.corrections)

    def describes(self, table: str) -> bool:
        return table in self._tables

    def of_table(self, table: str) -> list[TableDescription]:
        own = self._of_forecasts if table == "forecasts" else self._tables.get(table, {})
        return [TableDescription(table, settings) for settings in _parsed(self._shared, own, table)]

    def of_arm(self, arm: str) -> list[TableDescription]:
        shared = self._shared | {key: value for key, value in self._of_forecasts.items() if key != "path"}
        found = _parsed(shared, self._arms.get(arm, {}), f"forecasts.{arm}")
        return [TableDescription("forecasts", settings, arm) for settings in found]


def _split(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate a TOML table's own settings from the tables inside it."""
    own = {key: value for key, value in given.items() if key in DataSettings.model_fields}
    return own, {key: value for key, value in given.items() if key not in own}


def _parsed(shared: dict[str, Any], given: object, key: str) -> list[DataSettings]:
    parts: list[Any] = given if isinstance(given, list) and given else [given]
    if not all(isinstance(part, dict) for part in parts):
        remedy = suggest(key.rpartition(".")[2], list(DataSettings.model_fields))
        raise InputError(f"{SETTINGS_FILE}: data.{key}: is neither a setting nor a table; {remedy}")
    for part in parts:
        if blank := [name for name, value in part.items() if BLANK in str(value)]:
            raise InputError(f"{SETTINGS_FILE}: data.{key}: replace {BLANK!r} in {', '.join(blank)}")
    found = [parse(DataSettings, shared | part, SETTINGS_FILE, f"data.{key}") for part in parts]
    for part, settings in zip(parts, found, strict=True):
        settings._zone_is_shared = "timezone" not in part
        _refuse_misplaced(settings, key)
    return found


def _refuse_misplaced(settings: DataSettings, key: str) -> None:
    table = key.partition(".")[0]
    for name, tables in _ONLY_FOR.items():
        if name in settings.model_fields_set and table not in tables:
            remedy = "; a series' site is the site_id of the series table" * (name == "site_id")
            raise InputError(
                f"{SETTINGS_FILE}: data.{key}.{name}: applies only to {', '.join(tables)}; remove it{remedy}"
            )
    quantities = [UNITS[name].quantity for name in settings.unit]
    for name, quantity in zip(settings.unit, quantities, strict=True):
        if (quantity == "power") == (table in WEATHER) or quantities.count(quantity) > 1:
            wanted = "temperature, one of irradiance and one of wind" if table in WEATHER else "power"
            raise InputError(f"{SETTINGS_FILE}: data.{key}.unit: {name!r} does not fit; give one of {wanted}")
