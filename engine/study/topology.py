"""The network's shape: which series feed which, and which can take each other's load."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter


def require_series(study: Study, series_ids: Iterable[str], source: str) -> None:
    for series_id in series_ids:
        if series_id not in study.meters:
            remedy = suggest(series_id, list(study.meters))
            raise InputError(f"{source}: unknown series {series_id!r}; {remedy}")


def ancestors(meters: Mapping[str, Meter], series_id: str) -> list[str]:
    """List the metered parent, its parent, and so on."""
    chain = [series_id]
    while (parent := meters[chain[-1]].parent_id) is not None and parent in meters:
        if parent in chain:
            cycle = " -> ".join([*chain[chain.index(parent) :], parent])
            raise InputError(f"series: parent_id forms a cycle, {cycle}; clear the topmost one's parent_id")
        chain.append(parent)
    return chain[1:]


def children(meters: Mapping[str, Meter]) -> dict[str, tuple[str, ...]]:
    """Map each metered parent to the series listed directly beneath it."""
    found = defaultdict(list)
    for series_id in sorted(meters):
        for parent in ancestors(meters, series_id)[:1]:
            found[parent].append(series_id)
    return {parent: tuple(found[parent]) for parent in sorted(found)}


def switchable(meters: Mapping[str, Meter]) -> list[str]:
    """Return the series that switching can move load between: Primaries, and those of no stated kind."""
    return sorted(meter.id for meter in meters.values() if meter.kind in ("primary", None))


def neighbours(study: Study) -> dict[str, tuple[str, ...]]:
    """Map each linked series to its neighbours, taking links in both directions."""
    found = defaultdict(set)
    for one, other in study.links:
        if one != other and one in study.meters and other in study.meters:
            found[one].add(other)
            found[other].add(one)
    return {series_id: tuple(sorted(found[series_id])) for series_id in sorted(found)}
