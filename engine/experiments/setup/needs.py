"""What a plan requires of a study's data."""

from collections.abc import Sequence

from pydantic import Field

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.settings import Duration, Names, Settings
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Kind


class Needs(Settings):
    """The `[needs]` or `[wants]` of a plan."""

    series: int = Field(default=1, ge=1)  #: in the row set
    history: Duration = 0  #: before the first scored origin, for at least one of them
    weather: Names = ()  #: columns, observed or in runs
    covariates: Names = ()
    members: int = Field(default=0, ge=0)  #: in an archive of weather runs
    coordinates: bool = False
    kinds: tuple[Kind, ...] = ()
    mva: bool = False
    parents: bool = False
    events: bool = False
    links: bool = False

    def lacking(self, study: Study, series: Sequence[str], first_origin: int) -> list[str]:
        """Return each shortfall, in words that can follow "this data lacks"."""
        meters, every = [study.meters[name] for name in series], study.meters.values()
        sites = sorted({meter.site_id for meter in meters if meter.site_id is not None})
        lacks = []
        if len(meters) < self.series:
            lacks.append(f"{self.series} series to score (it has {len(meters)})")
        if self.history and series:
            start = max(min(int(study.spells[name][0, 0]) for name in series), reading_span(study)[0])
            if (longest := max(first_origin - start, 0)) < self.history:
                lacks.append(
                    f"{self.history // DAY} days of readings before scoring starts (it has {longest // DAY})"
                )
        for column in self.weather:
            tables = (
                table[site]
                for table in (study.weather, study.weather_runs)
                for site in sites
                if site in table
            )
            if not any(column in table.columns for table in tables):
                lacks.append(f"{column}, in `weather` or `weather_forecasts`, at the series' sites")
        held = {name for meter in meters for name in study.covariates.of(meter)} if self.covariates else ()
        lacks += [f"{name}, in `covariates`" for name in self.covariates if name not in held]
        if self.members:
            runs = (study.weather_runs[site] for site in sites if site in study.weather_runs)
            if not any(column.shape[2] >= self.members for run in runs for column in run.columns.values()):
                size = f" with {self.members} members" if self.members > 1 else ""
                lacks.append(f"an archive of weather runs{size}, in `weather_forecasts`")
        present = [
            (
                self.coordinates,
                any(m.latitude is not None for m in meters),
                "latitude and longitude in `series`",
            ),
            (self.mva, any(meter.unit == "MVA" for meter in every), "a series whose unit is MVA"),
            (self.parents, any(m.parent_id in study.meters for m in every), "a metered parent (`parent_id`)"),
            (self.events, bool(study.events), "a log of switching, in `events`"),
            (self.links, bool(study.links), "links between series, in `links`"),
            *((True, any(m.kind == kind for m in every), f"a series of kind {kind}") for kind in self.kinds),
        ]
        return lacks + [words for needed, there, words in present if needed and not there]
