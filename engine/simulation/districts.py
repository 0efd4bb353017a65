"""The network's shape: districts of up to 25 series that exchange no load, so each is simulated alone."""

from dataclasses import dataclass
from itertools import count, pairwise
from math import ceil

from gridbench.engine.simulation.settings import FleetSettings
from gridbench.engine.study.series import Kind, Meter

_DISTRICT_SIZE = 25
_FAMILY_SIZE = 8  # a BSP, a generator and six Primaries
_LEAST_FOR_GSP, _LEAST_FOR_BSP, _LEAST_FOR_GENERATOR = 12, 4, 5


@dataclass(frozen=True)
class District:
    meters: tuple[Meter, ...]  # parents come before their children
    links: tuple[tuple[str, str], ...]


def _site_ids(settings: FleetSettings) -> list[str]:
    sites = min(settings.sites or min(ceil(settings.series / 12), 16), settings.series)
    return [f"site_{number + 1:0{len(str(sites))}}" for number in range(sites)]


def _split(total: int, largest: int) -> list[int]:
    parts = ceil(total / largest)
    return [total // parts + (part < total % parts) for part in range(parts)]


def in_share(number: int, share: float) -> bool:
    """Whether a number is among a share of all numbers, which is spread evenly and holds 1."""
    return ceil(round(number * share, 9)) > ceil(round((number - 1) * share, 9))


def _families(district_size: int, settings: FleetSettings) -> list[int]:
    return _split(district_size - (settings.parents and district_size >= _LEAST_FOR_GSP), _FAMILY_SIZE)


def lay_out(settings: FleetSettings) -> list[District]:
    sites = _site_ids(settings)
    numbers = {kind: count(1) for kind in ("primary", "bsp", "gsp", "generator")}
    placed = count()

    def meter(kind: Kind, parent: Meter | None) -> Meter:
        number = next(numbers[kind])
        # From the second Primary on, so that a small fleet has one too.
        mva = kind == "primary" and in_share(number - 1, settings.mva_share)
        site = sites[next(placed) * len(sites) // settings.series]
        beside_parent = parent and parent.kind == "bsp" and settings.sites is None
        return Meter(
            f"{kind}_{number:0{max(len(str(settings.series)), 2)}}",
            kind,
            "MVA" if mva else "MW",
            site_id=parent.site_id if parent and beside_parent else site,
            parent_id=parent.id if parent else None,
        )

    districts = []
    for district_size in _split(settings.series, _DISTRICT_SIZE):
        families = _families(district_size, settings)
        gsp = meter("gsp", None) if sum(families) < district_size else None
        meters, links, primaries = [gsp], [], []
        for size in families:
            bsp = meter("bsp", gsp) if settings.parents and size >= _LEAST_FOR_BSP else None
            generator = (
                meter("generator", bsp) if settings.generators and size >= _LEAST_FOR_GENERATOR else None
            )
            family = [meter("primary", bsp) for _ in range(size - bool(bsp) - bool(generator))]
            meters += [bsp, generator, *family]
            primaries += family
            if len(family) > 2:
                links.append((family[0].id, family[-1].id))
        links += [(one.id, other.id) for one, other in pairwise(primaries)]
        districts.append(District(tuple(filter(None, meters)), tuple(sorted(links))))
    return districts
