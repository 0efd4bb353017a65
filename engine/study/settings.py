"""`gridbench.toml` as typed objects. Tables that other parts own are checked there, with `parse`."""

from datetime import date, time
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from gridbench.engine.core.clock import DAY, HOUR, MINUTE
from gridbench.engine.core.settings import Duration, Names, Settings, Zone, as_list

DEFAULT_LEVELS = (0.01, 0.05, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95, 0.99)
DEFAULT_HORIZON = 336 * HOUR
DEFAULT_UNMET = 0.05

WeatherMode = Literal["forecast", "hindsight"]


class Exclusion(Settings):
    """Whole UTC days that no model trains on, such as a lockdown. They are still scored."""

    start: date
    end: date
    series: Names | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.end < self.start:
            raise ValueError("end is before start; swap them")
        return self


class StudySettings(Settings):
    timezone: Zone = "UTC"  #: The clock of calendar features, days and slices.
    #: A country and its region, such as "GB-ENG". "GB" has only what all four nations share.
    holidays: str | None = None
    #: The first UTC day. Unset, it is a year back, or halfway through a shorter record.
    first_origin: date | None = None
    last_origin: date | None = None  #: The last UTC day. Unset, it is the last that the readings allow.
    #: The time of day, or a list of them.
    origin_time: Annotated[tuple[time, ...], BeforeValidator(as_list), Field(min_length=1)] = (time(9),)
    #: The clock of `origin_time`. A repeated time is its first pass; a skipped one, an hour later.
    origin_timezone: Zone = "UTC"
    #: Whole days between origins, from `first_origin` or else a Monday. "9d" meets every weekday.
    origin_every: Annotated[Duration, Field(gt=0)] = DAY
    #: The longest lead. Unset, models forecast 14 days and files are scored whole.
    horizon: Annotated[Duration, Field(gt=0)] | None = None
    step: Annotated[Duration, Field(gt=0)] | None = None  #: Finer readings are averaged to this.
    reading_delay: Duration = 3 * HOUR + 30 * MINUTE  #: How long a reading takes to become usable.
    weather_delay: Duration = 5 * DAY  #: The same for observed weather.
    run_delay: Duration = 9 * HOUR  #: The same for a weather run.
    weather: WeatherMode = "forecast"  #: Hindsight hands models the observed weather.
    #: The quantile levels of every arm. Unset, models have 11 from 0.01 to 0.99, and files keep theirs.
    levels: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = Field(default=None, min_length=1)
    zeros: Literal["fault", "real"] = "fault"  #: What exactly 0 is, where `kind` names a substation.
    #: Tables of `start`, `end` and optionally `series`: days that are scored but not trained on.
    exclude: tuple[Exclusion, ...] = ()

    @field_validator("origin_time", mode="before")
    @classmethod
    def _not_numbers(cls, given: object) -> object:
        """pydantic would read 9 as nine seconds past midnight."""
        times = given if isinstance(given, list | tuple) else [given]
        if any(isinstance(moment, int | float) for moment in times):
            raise ValueError('write a time of day, like "09:00"')
        return given

    @field_validator("origin_time")
    @classmethod
    def _without_offsets(cls, times: tuple[time, ...]) -> tuple[time, ...]:
        if any(moment.utcoffset() for moment in times):
            raise ValueError('write origin times with no offset, like "09:00", and set origin_timezone')
        return tuple(sorted({moment.replace(tzinfo=None) for moment in times}))

    @field_validator("origin_every")
    @classmethod
    def _whole_days(cls, every: int) -> int:
        if every % DAY:
            raise ValueError('write whole days, like "7d"; origin_time can list several times a day')
        return every

    @property
    def first_midnight(self) -> int | None:
        """The start of `first_origin`, in µs."""
        return (self.first_origin - date(1970, 1, 1)).days * DAY if self.first_origin else None

    @property
    def times_origins(self) -> bool:
        """Whether the study says at what times of day its origins are."""
        return not self.model_fields_set.isdisjoint(("origin_time", "origin_timezone"))

    @property
    def origin_cycle(self) -> tuple[int, int]:
        """For `in_cycle`: the days between origins, and their offset. By default it is a Monday's."""
        days = self.origin_every // DAY
        return days, ((self.first_origin or date(1970, 1, 5)) - date(1970, 1, 1)).days % days

    @field_validator("levels")
    @classmethod
    def _tidy_levels(cls, levels: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return levels and tuple(sorted({round(level, 6) for level in levels}))

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.first_origin and self.last_origin and self.last_origin < self.first_origin:
            raise ValueError("last_origin is before first_origin; swap them")
        return self


class FlexibilitySettings(Settings):
    """How an operator buys flexibility, and when it takes a forecast for a warning. Prices are for a MWh."""

    notice: Duration = 15 * HOUR  #: The least time from an origin to the end of a period bought for.
    #: The share of the need that may go uncovered.
    unmet: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_UNMET
    #: A level for every arm to buy at, in place of `unmet`.
    quantile: Annotated[float, Field(ge=1e-9, le=1 - 1e-9)] | None = None
    #: For each MWh bought. The default prices are placeholders.
    availability_price: Annotated[float, Field(ge=0)] = 75.0
    utilisation_price: Annotated[float, Field(ge=0)] = 750.0  #: For each MWh that is then used.
    curtailment_price: Annotated[float, Field(ge=0)] = 100.0  #: For each MWh of export curtailed.
    #: The chance of an overload that counts as a warning.
    warning_chance: Annotated[float, Field(gt=0, le=1)] = 0.25

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.quantile is not None and self.unmet != DEFAULT_UNMET:
            raise ValueError("give unmet, from which each arm's quantile is chosen, or quantile; not both")
        return self


class Config(Settings):
    study: StudySettings = Field(default_factory=StudySettings)
    flexibility: FlexibilitySettings = Field(default_factory=FlexibilitySettings)
    data: dict[str, Any] = Field(default_factory=dict)
    arms: dict[str, Any] = Field(default_factory=dict)
    contrasts: tuple[Any, ...] = ()
    slices: dict[str, Any] = Field(default_factory=dict)
    groups: dict[str, Names] = Field(default_factory=dict)  # named sets of series
