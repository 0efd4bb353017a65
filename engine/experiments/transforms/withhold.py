"""Take inputs away, to measure what they are worth."""

from dataclasses import replace
from typing import Literal, TypeVar

from gridbench.engine.core.settings import Names
from gridbench.engine.experiments.parts import Transform
from gridbench.engine.study.covariates import Covariates
from gridbench.engine.study.model import Observations, Study, WeatherRuns
from gridbench.engine.study.patched_table import PatchedTable

Weather = TypeVar("Weather", Observations, WeatherRuns)


class Withhold(Transform):
    """Hides whole tables, or columns of the weather."""

    tables: tuple[Literal["weather", "weather_forecasts", "events", "links", "covariates"], ...] = ()
    columns: Names = ()  #: of both weather tables

    def apply(self, study: Study) -> Study:
        return replace(
            study,
            weather={} if "weather" in self.tables else PatchedTable(study.weather, self._fewer_columns),
            weather_runs={}
            if "weather_forecasts" in self.tables
            else PatchedTable(study.weather_runs, self._fewer_columns),
            events=() if "events" in self.tables else study.events,
            links=() if "links" in self.tables else study.links,
            covariates=Covariates() if "covariates" in self.tables else study.covariates,
        )

    def _fewer_columns(self, site: str, weather: Weather) -> Weather:
        return replace(weather, columns={k: v for k, v in weather.columns.items() if k not in self.columns})
