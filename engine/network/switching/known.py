"""One series' spells, for an arm that forecasts it."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from gridbench.engine.backtest.tracing import note, with_reads
from gridbench.engine.backtest.view import View
from gridbench.engine.network.switching.channels import Channels
from gridbench.engine.network.switching.detector import find_spells
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, strongest
from gridbench.engine.network.switching.residuals import Residuals, as_known
from gridbench.engine.network.switching.settling import settle, settling_times, with_recent


def spells_in_hindsight(view: View, settings: SwitchingSettings) -> list[Spell]:
    """From all readings, those after the view's time included."""
    view = view.as_recorded.at(0)

    def own() -> list[Spell]:
        spells = view.across_fleet(
            ("hindsight spells", settings), lambda _: find_spells(view.foresee(), settings, jobs=1)
        )
        return [spell for spell in spells if view.meter.id in dict(spell.sides)]

    return view.remember(("hindsight spells", settings), own)


def spells_so_far(view: View, settings: SwitchingSettings) -> list[Spell]:
    """As they could be labelled at the view's time, from the series, its neighbours and a few at its site."""
    view = view.as_recorded

    def compute() -> list[Spell]:
        settled: list[Spell] = []
        for moment in settling_times(view.grid.time(view.start), view.time, settings):
            then = view.at(moment)
            settled = view.remember(
                ("settled spells", settings, moment),
                lambda: settle(settled, _seen(then, settings), moment, settings),  # noqa: B023
            )
        return with_recent(settled, _seen(view, settings), view.time, settings)

    return view.remember(("spells", settings, view.time), compute)


def _seen(view: View, settings: SwitchingSettings) -> list[Spell]:
    channels = view.remember(("channels", settings), partial(Channels, view.fleet, view.links, settings))
    now = np.array([view.time])

    def search(views: Callable[[str], View]) -> list[Spell]:
        once = cache(lambda name: with_reads(lambda: as_known(views(name), now, settings.drift_days)[0]))

        def residuals(name: str) -> Residuals | None:
            found, reads = once(name)
            note(reads)
            return found

        def found(names: tuple[str, ...]) -> list[Spell]:
            """A link's two series share one search."""
            key = ("channel", names, settings, view.time)
            return views(names[0]).remember(key, lambda: channels.search(names, residuals))

        return strongest(spell for names in channels.at(view.meter.id) for spell in found(names))

    return view.across_fleet(None, search)
