"""The detector's spells at one series, cached for the arms that correct for switching."""

import numpy as np

from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.network.switching.channels import Channels
from gridbench.engine.network.switching.detector import find_spells
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, strongest
from gridbench.engine.network.switching.residuals import Residuals, as_known
from gridbench.engine.network.switching.settling import settle, settling_times, with_recent


def spells_in_hindsight(view: View, settings: SwitchingSettings) -> list[Spell]:
    """Return the series' spells as found from all readings, including those after the view's time."""
    spells = _all_spells(view.as_recorded.timeless.fleet, settings)
    return [spell for spell in spells if view.meter.id in dict(spell.sides)]


def spells_so_far(view: View, settings: SwitchingSettings) -> list[Spell]:
    """Return the series' spells as they could have been labelled at the view's time."""
    return _so_far(view.as_recorded, settings)


@cached(slow=True)
def _all_spells(fleet: FleetView, settings: SwitchingSettings) -> list[Spell]:
    return find_spells(fleet.foresee(), settings, jobs=1)


@cached
def _so_far(view: View, settings: SwitchingSettings) -> list[Spell]:
    settled: list[Spell] = []
    for moment in settling_times(view.grid.time(view.start), view.time, settings):
        settled = _settled(view.at(moment), settings)  # in order, so that each finds the one before cached
    return with_recent(settled, _detected(view, settings), view.time, settings)


@cached
def _settled(view: View, settings: SwitchingSettings) -> list[Spell]:
    earlier = settling_times(view.grid.time(view.start), view.time - 1, settings)
    before = _settled(view.at(earlier[-1]), settings) if earlier else []
    return settle(before, _detected(view, settings), view.time, settings)


def _detected(view: View, settings: SwitchingSettings) -> list[Spell]:
    # A link is searched at its first series, so that both of its ends share the work.
    channels = _channels(view.timeless.fleet, settings).at(view.meter.id)
    return strongest(spell for names in channels for spell in _search(view.peer(names[0]), names, settings))


@cached
def _channels(fleet: FleetView, settings: SwitchingSettings) -> Channels:
    return Channels(fleet.meters, fleet.links, settings)


@cached
def _search(view: View, names: tuple[str, ...], settings: SwitchingSettings) -> list[Spell]:
    channels = _channels(view.timeless.fleet, settings)
    return channels.search(names, lambda name: _residuals(view.peer(name), settings.drift_days))


@cached(latest_only=True)
def _residuals(view: View, drift_days: int) -> Residuals | None:
    return as_known(view, np.array([view.time]), drift_days)[0]
