"""From weather and customers to readings: flows, parents, switching, then the meters and their faults."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from gridbench.engine.network.faults import Fault, draw_faults, random_stream
from gridbench.engine.network.injection import inject
from gridbench.engine.simulation.batteries import battery_output, simulate_price
from gridbench.engine.simulation.demand import routine, simulate_demand
from gridbench.engine.simulation.districts import District, in_share, lay_out
from gridbench.engine.simulation.generation import growing_capacity, solar_yield, wind_yield
from gridbench.engine.simulation.settings import FleetSettings, fleet_settings
from gridbench.engine.simulation.weather import forecast, observe, simulate_site
from gridbench.engine.study.covariates import EVERY_SERIES, Covariate, Covariates
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.series import Meter, Readings
from gridbench.engine.study.settings import Config
from gridbench.engine.study.topology import require_series

_REACTIVE_SHARE = 0.12  # of gross demand
_HOME_BATTERIES = 0.2  # the most power that they have, as a share of their substation's size


@dataclass(frozen=True)
class SeriesTruth:
    """Each array is (position,) float32 in MW, aligned with the series' readings."""

    flow: np.ndarray  # signed, with switching: positive for demand, and for a generator's output
    normal_flow: np.ndarray  # the same under the normal running arrangement
    demand: np.ndarray  # gross, under the normal running arrangement, as are those below
    heating: np.ndarray
    solar: np.ndarray  # output of panels that have no meter, or a solar farm's own
    solar_capacity: np.ndarray


@dataclass(frozen=True)
class Simulation:
    """A simulated study, with what really happened in it."""

    study: Study
    clean: Study  # the same fleet with no switching and no meter faults
    truth: Mapping[str, SeriesTruth]
    faults: tuple[Fault, ...]
    events: tuple[Event, ...]  # every transfer, logged or not, once for each side
    carriers: Mapping[str, str | None]  # for each generator, the lowest meter that its output passes through


def simulate_study(settings: FleetSettings | None = None, **changes: object) -> Simulation:
    """Simulate a fleet in memory, as in `simulate_study(series=4, years=1)`.

    Args:
        settings: The kind of fleet. The default is `FleetSettings()`.
        **changes: Fields of `FleetSettings` to change. `faults=False` gives a fleet with none.

    Returns:
        The study, the same study without faults, and the truth behind both. The same settings
        always give the same fleet.

    Raises:
        InputError: A setting is unknown or out of range.
    """
    settings = fleet_settings(settings, changes)
    fleet = FleetSimulator(settings)
    parts = [fleet.simulate(district) for district in fleet.districts]
    weather = {name: observe(site, settings) for name, site in fleet.sites.items()}
    runs = {name: forecast(site, settings) for name, site in fleet.sites.items() if settings.runs}

    def joined(studies: list[Study]) -> Study:
        return replace(
            studies[0],
            meters=dict(sorted(item for study in studies for item in study.meters.items())),
            readings=dict(sorted(item for study in studies for item in study.readings.items())),
            weather=weather,
            input_hashes={"simulation": xxhash.xxh3_128_hexdigest(settings.model_dump_json().encode())},
            weather_runs=runs,
            covariates=Covariates(shared={EVERY_SERIES: fleet.covariates} if fleet.covariates else {}),
            events=tuple(event for study in studies for event in study.events),
            links=tuple(link for study in studies for link in study.links),
        )

    return Simulation(
        joined([part.study for part in parts]),
        joined([part.clean for part in parts]),
        {name: truth for part in parts for name, truth in part.truth.items()},
        tuple(fault for part in parts for fault in part.faults),
        tuple(event for part in parts for event in part.events),
        {name: carrier for part in parts for name, carrier in part.carriers.items()},
    )


class FleetSimulator:
    """Simulates districts, and holds the weather and calendar that they share. It is thread-safe."""

    def __init__(self, settings: FleetSettings) -> None:
        self.settings = settings
        self.districts = lay_out(settings)
        meters = {meter.id: meter for district in self.districts for meter in district.meters}
        require_series(Study(Config(), meters, {}), settings.faults.series or (), "simulate: faults.series")
        sites = sorted({str(meter.site_id) for meter in meters.values()})
        self.sites = {name: simulate_site(name, settings) for name in sites}
        self._routine = routine(settings)
        self._size = len(self._routine.cell)
        self.covariates: dict[str, Covariate] = {}
        if settings.battery_share:
            price = simulate_price(self._routine, self._random("price"))
            times = settings.grid.times(*settings.span)
            self.covariates["price"] = Covariate(times, price, settings.grid.step, known_ahead=True)

    def simulate(self, district: District) -> Simulation:
        """Simulate one district, without its weather tables."""
        settings = self.settings
        carriers = {
            meter.id: self._carrier(meter, district) for meter in district.meters if meter.kind == "generator"
        }
        truth = self._normal_flows(district, carriers)
        meters = {
            meter.id: self._located(meter) for meter in sorted(district.meters, key=lambda meter: meter.id)
        }
        start = settings.span[0]
        signed = Study(
            Config(study=settings.study),
            {name: replace(meter, unit="MW") for name, meter in meters.items()},
            {name: Readings(settings.grid, start, truth[name].flow.astype(float)) for name in meters},
            links=district.links,
            simulated=True,
        )
        faults = self._faults(signed)
        # Switching moves real power, so it comes before the meters; their own faults come after.
        switching = inject(signed, [fault for fault in faults if fault.kind == "transfer"])
        normal, switched = {}, {}
        for name, meter in meters.items():
            truth[name] = replace(truth[name], flow=switching.study.readings[name].power.astype(np.float32))
            normal[name], switched[name] = self._read(meter, truth[name])
        clean = replace(signed, meters=meters, readings=normal)
        faulty = inject(
            replace(clean, readings=switched), [fault for fault in faults if fault.kind != "transfer"]
        )
        readings = {
            name: replace(read, power=read.power.round(4)) for name, read in faulty.study.readings.items()
        }
        log = tuple(event for event in switching.events if self._logged(event))
        study = replace(clean, readings=readings, events=log)
        return Simulation(study, clean, truth, faults, switching.events, carriers)

    def _random(self, *names: str) -> np.random.Generator:
        return random_stream(self.settings.seed, *names)

    def _faults(self, study: Study) -> tuple[Fault, ...]:
        wanted = self.settings.faults
        here = tuple(name for name in wanted.series or study.meters if name in study.meters)
        seed = int(self._random("faults", str(wanted.seed)).integers(2**31))
        return draw_faults(study, wanted.model_copy(update={"seed": seed, "series": here})) if here else ()

    def _logged(self, event: Event) -> bool:
        return self._random("log", str(event.start)).random() < self.settings.logged_share

    def _located(self, meter: Meter) -> Meter:
        site = self.sites[str(meter.site_id)]
        north, east = self._random("place", meter.id).uniform(-0.05, 0.05, 2).tolist()
        return replace(
            meter, latitude=round(site.latitude + north, 4), longitude=round(site.longitude + east, 4)
        )

    def _carrier(self, generator: Meter, district: District) -> str | None:
        if self._random("carrier", generator.id).random() < self.settings.embedded_share:
            return district.meters[district.meters.index(generator) + 1].id  # its family's first Primary
        return generator.parent_id

    def _normal_flows(self, district: District, carriers: Mapping[str, str | None]) -> dict[str, SeriesTruth]:
        truth = {meter.id: self._generator(meter) for meter in district.meters if meter.id in carriers}
        for meter in reversed(district.meters):
            if meter.id in carriers:
                continue
            if meter.kind == "primary":
                own = self._customers(meter, None)
            else:
                below = [child.id for child in district.meters if child.parent_id == meter.id]
                own = self._supply_point(meter, [truth[name] for name in below if name not in carriers])
            flow = own.flow - sum(
                truth[name].flow for name, carrier in carriers.items() if carrier == meter.id
            )
            truth[meter.id] = replace(own, flow=flow, normal_flow=flow)
        return truth

    def _customers(self, meter: Meter, size: float | None) -> SeriesTruth:
        """Demand of about `size` MW at its peak, less rooftop solar. MVA meters get enough to export."""
        settings, site = self.settings, self.sites[str(meter.site_id)]
        random = self._random("customers", meter.id)
        size = random.lognormal(2.3, 0.3) if size is None else size
        demand = simulate_demand(site, self._routine, settings, random)
        panels = random.uniform(1.0, 1.4) if meter.unit == "MVA" else 0.6 * random.beta(1.3, 3)
        capacity = growing_capacity(settings.solar * panels * size, self._size, settings.years, random)
        solar = capacity * solar_yield(site, self._size, 60 / settings.step, 3, random)
        flow = size * demand.total - solar
        if settings.battery_share:
            flow -= random.uniform(0, _HOME_BATTERIES) * size * self._battery(0, random)
        return SeriesTruth(flow, flow, size * demand.total, size * demand.heating, solar, capacity)

    def _supply_point(self, meter: Meter, parts: list[SeriesTruth]) -> SeriesTruth:
        peak = 1.5 * sum(float(part.demand.mean()) for part in parts)
        parts = [*parts, self._customers(meter, self.settings.unmetered_share * peak)]
        total = SeriesTruth(
            **{name: np.sum([vars(part)[name] for part in parts], axis=0) for name in vars(parts[0])}
        )
        return replace(total, flow=total.flow + self.settings.losses * 1.5 * total.flow**2 / peak)

    def _generator(self, meter: Meter) -> SeriesTruth:
        """Simulate a battery, or else a solar farm if its number is odd, and a wind farm if it is even."""
        random, site = self._random("generator", meter.id), self.sites[str(meter.site_id)]
        capacity, per_hour = random.uniform(5, 14), 60 / self.settings.step
        none = np.zeros(self._size, np.float32)
        number = int(meter.id.rpartition("_")[2])
        if in_share(number - 2, self.settings.battery_share):  # from the third, after one of each other kind
            output = 0.5 * capacity * self._battery(0.25, random)
            return SeriesTruth(output, output, none, none, none, none)
        if number % 2:
            output = capacity * solar_yield(site, self._size, per_hour, 1, random)
            return SeriesTruth(output, output, none, none, output, none + capacity)
        output = capacity * wind_yield(site, self._size, per_hour, random)
        return SeriesTruth(output, output, none, none, none, none)

    def _battery(self, other_work: float, random: np.random.Generator) -> np.ndarray:
        return battery_output(self.covariates["price"].values, self.settings.grid.per_day, other_work, random)

    def _read(self, meter: Meter, truth: SeriesTruth) -> list[Readings]:
        """What a sound meter would read, first without switching and then with it."""
        noise = self._random("meter", meter.id).standard_normal(self._size, np.float32)
        gain = 1 + self.settings.meter_noise * noise
        flows = [truth.normal_flow, truth.flow]
        if meter.unit == "MVA":
            flows = [np.hypot(flow, _REACTIVE_SHARE * truth.demand) for flow in flows]
        start = self.settings.span[0]
        return [Readings(self.settings.grid, start, (flow * gain).astype(float).round(4)) for flow in flows]
