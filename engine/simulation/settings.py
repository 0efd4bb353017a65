"""What kind of fleet to simulate."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer

from gridbench.engine.core.clock import DAY, MINUTE, Grid
from gridbench.engine.core.settings import Duration, Settings, parse
from gridbench.engine.network.faults import FaultSettings
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.settings import StudySettings

Fraction = Annotated[float, Field(ge=0, le=1)]
Multiple = Annotated[float, Field(ge=0, le=5)]
TIMEZONE = "Europe/London"
HOLIDAYS = "GB-ENG"
_OPTIONAL_PARTS = ("cloud_cover", "battery_share")


def _usual_faults() -> FaultSettings:
    return FaultSettings(transfers=1.5, gaps=2, stuck_runs=0.5, scale_errors=0.1)


def _none_if_false(faults: object) -> object:
    return {} if faults is False else faults


class FleetSettings(Settings):
    """The size, climate, network and faults of a simulated fleet."""

    series: int = Field(default=16, ge=1, le=20_000)  #: every meter counts
    years: float = Field(default=3, ge=0.1, le=20)
    seed: int = Field(default=0, ge=0)
    step: Literal[15, 30, 60] = 30  #: minutes
    end: date = Field(default=date(2026, 7, 15), ge=date(1995, 1, 1), le=date(2099, 1, 1))

    sites: int | None = Field(default=None, ge=1, le=500)  #: unset, one to 12 series
    warming: float = Field(default=0, ge=-15, le=10)  #: K over a British climate
    runs: bool = True  #: an archive of weather runs
    members: int = Field(default=51, ge=1, le=101)
    run_years: float = Field(default=2, gt=0)  #: how far back it goes
    run_bias: Multiple = 1
    run_dispersion: Multiple = 0.85  #: 1 is calibrated
    wind_speed: bool = False  #: wind always acts; this puts it in the weather tables
    cloud_cover: bool = False  # the same for cloud

    parents: bool = True
    generators: bool = True
    embedded_share: Fraction = 0  #: of generators: listed under a BSP, but behind a Primary's meter
    battery_share: Fraction = 0  #: of generators; with any, there is a price and customers have batteries too
    mva_share: Fraction = 0.2  #: of Primaries
    unmetered_share: Fraction = 0.08  #: of a parent's load
    losses: Fraction = 0.02

    heating: Multiple = 1  #: this and the next four are multiples, and 0 removes that part
    cooling: Multiple = 1
    solar: Multiple = 1
    drift: Multiple = 1
    noise: Multiple = 1
    noise_persistence: Duration = 2 * DAY  # "0h" makes all the noise white
    meter_noise: Fraction = 0.003

    #: a table of rates, or false for none
    faults: Annotated[FaultSettings, BeforeValidator(_none_if_false)] = Field(default_factory=_usual_faults)
    logged_share: Fraction = 1  #: of transfers

    @model_serializer(mode="wrap")
    def _without_unused_parts(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A fleet is identified by its settings, so an optional part that it lacks must leave no trace."""
        return {key: value for key, value in dump(self).items() if value or key not in _OPTIONAL_PARTS}

    @property
    def grid(self) -> Grid:
        return Grid(self.step * MINUTE)

    @property
    def days(self) -> int:
        return round(self.years * 365.25)

    @property
    def span(self) -> tuple[int, int]:
        """The positions [start, stop) of the readings: whole UTC days."""
        stop = self.grid.after(day_number(self.end) * DAY)
        return stop - self.days * self.grid.per_day, stop

    @property
    def study(self) -> StudySettings:
        """The study's settings.

        Origins are the last year that can be scored, after at least 45% of the span.
        """
        earliest = self.end - timedelta(round(self.days * 0.55))
        last = max(self.end - timedelta(15), earliest)
        first = max(last - timedelta(364), earliest)
        return StudySettings(timezone=TIMEZONE, holidays=HOLIDAYS, first_origin=first, last_origin=last)


def fleet_settings(settings: FleetSettings | None, changes: dict[str, object]) -> FleetSettings:
    """`settings` with `changes` on top. `faults=False` is short for no faults."""
    checked = parse(FleetSettings, changes, "simulate")
    return (settings or FleetSettings()).model_copy(update={name: getattr(checked, name) for name in changes})
