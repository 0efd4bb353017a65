"""The channels that the detector searches: each series alone, and each linked pair."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from gridbench.engine.network.switching.labels import Spell, SwitchingSettings
from gridbench.engine.network.switching.residuals import Residuals
from gridbench.engine.network.switching.search import MIN_PEERS, search
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter
from gridbench.engine.study.settings import Config
from gridbench.engine.study.topology import neighbours, switchable

_PEERS = 7  # more give a steadier median of the site's errors, but each needs a fit


class Channels:
    """Lists each series' channels, and chooses the other series at its site that explain their noise."""

    def __init__(
        self, meters: Mapping[str, Meter], links: Iterable[tuple[str, str]], settings: SwitchingSettings
    ) -> None:
        self._meters, self._settings = {name: meters[name] for name in switchable(meters)}, settings
        self._sites = defaultdict(list)
        for meter in self._meters.values():
            self._sites[meter.site_id or ""].append(meter.id)
        # In order of site, so that few series are held at once.
        self.series = [series_id for site in sorted(self._sites) for series_id in self._sites[site]]
        self._linked = (
            neighbours(Study(Config(), self._meters, {}, links=tuple(links))) if settings.links else {}
        )

    def at(self, series_id: str) -> list[tuple[str, ...]]:
        """Return the channels that hold a series, each as ids in order."""
        pairs = [tuple(sorted((series_id, other))) for other in self._linked.get(series_id, ())]
        return [(series_id,), *pairs] if series_id in self._meters else []

    def search(self, names: Sequence[str], residuals: Callable[[str], Residuals | None]) -> list[Spell]:
        """Find spells in one channel. There are none if a side has too few readings, or another step."""
        sides = {name: found for name in names if (found := residuals(name))}
        grids = {side.grid for side in sides.values()}
        if len(sides) < len(names) or len(grids) > 1:
            return []
        site = self._sites[self._meters[names[0]].site_id or ""]
        first = max(min(bisect(site, names[0]) - _PEERS // 2, len(site) - _PEERS - 2), 0)
        others = [name for name in site[first : first + _PEERS + 2] if name not in names][:_PEERS]
        peers = map(residuals, others if len(others) >= MIN_PEERS else ())
        return search(sides, [peer for peer in peers if peer and peer.grid in grids], self._settings)
