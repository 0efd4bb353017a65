"""Search every series and every link, then settle the spells that compete. No log is read."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gridbench.engine.backtest.memory import SharedCache
from gridbench.engine.backtest.origins import reading_span
from gridbench.engine.clock import DAY, WEEK
from gridbench.engine.jobs.executor import Progress, job_count, one_blas_thread, run_tasks
from gridbench.engine.network.expected import backtest_of
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, strongest
from gridbench.engine.network.switching.residuals import Residuals, as_known, in_hindsight
from gridbench.engine.network.switching.search import search
from gridbench.engine.network.topology import neighbours, switchable
from gridbench.engine.study.model import Study

_PEERS = 7
_SETTLE_EVERY = 2 * WEEK
_CACHED_SERIES = 48


def find_spells(
    study: Study,
    settings: SwitchingSettings | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[Spell]:
    """In hindsight: from all readings and the observed weather. Not for use inside a fair backtest."""
    settings, backtest = settings or SwitchingSettings(), backtest_of(study, hindsight=True)

    def residuals(series_id: str) -> list[Residuals | None]:
        return [in_hindsight(backtest, series_id, settings.drift_days)]

    return _search_fleet(study, residuals, 1, settings, jobs, progress)[0]


def spells_known_at(
    study: Study,
    times: Iterable[int],
    settings: SwitchingSettings | None = None,
    since: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[int, list[Spell]]:
    """For each time, the spells as they could have been labelled then, back to `since` or the first reading.

    The answer for one time does not depend on which others are asked for. Recent weeks are searched afresh at
    each time; older spells are settled by a search each fortnight, which all later times share.
    """
    settings, asked = settings or SwitchingSettings(), sorted({int(time) for time in times})
    if not asked:
        return {}
    since = reading_span(study)[0] if since is None else since
    wait = settings.drift_days * DAY  # a spell that began this long ago has ended, with days to spare
    fortnights = range((since + wait) // _SETTLE_EVERY + 1, asked[-1] // _SETTLE_EVERY + 1)
    settlings = [fortnight * _SETTLE_EVERY for fortnight in fortnights]
    moments, backtest = sorted({*asked, *settlings}), backtest_of(study, hindsight=False)

    def residuals(series_id: str) -> list[Residuals | None]:
        return as_known(backtest, series_id, np.array(moments), settings.drift_days)

    seen = dict(
        zip(moments, _search_fleet(study, residuals, len(moments), settings, jobs, progress), strict=True)
    )
    settled: list[Spell] = []
    known, done = {}, 0
    for time in asked:
        # Each search also covers a day of the one before, whose estimate of a start may differ a little.
        for moment in settlings[done : (done := bisect(settlings, time))]:
            due = [
                spell for spell in seen[moment] if -_SETTLE_EVERY - DAY < spell.start - (moment - wait) <= 0
            ]
            settled = strongest([*settled, *due])
        fresh_from = time // _SETTLE_EVERY * _SETTLE_EVERY - wait - DAY
        spells = strongest([*settled, *(spell for spell in seen[time] if spell.start > fresh_from)])
        known[time] = [spell for spell in spells if spell.start >= since]
    return known


def _search_fleet(
    study: Study,
    residuals: Callable[[str], list[Residuals | None]],
    moments: int,
    settings: SwitchingSettings,
    jobs: int | None,
    progress: Progress | None,
) -> list[list[Spell]]:
    """The spells seen at each moment. Series go in order of site, so that few are held at once."""
    sites = defaultdict(list)
    for series_id in switchable(study.meters):
        sites[study.meters[series_id].site_id or ""].append(series_id)
    searched = [series_id for site in sorted(sites) for series_id in sites[site]]
    linked, eligible = neighbours(study) if settings.links else {}, set(searched)
    cache = SharedCache(_CACHED_SERIES + 2 * job_count(jobs))

    def of(series_id: str) -> list[Residuals | None]:
        return cache.get(series_id, lambda: residuals(series_id))

    def search_channel(names: Sequence[str], moment: int) -> list[Spell]:
        sides = {name: found for name in names if (found := of(name)[moment])}
        grids = {side.grid for side in sides.values()}
        if len(sides) < len(names) or len(grids) > 1:
            return []
        site = sites[study.meters[names[0]].site_id or ""]
        first = max(min(bisect(site, names[0]) - _PEERS // 2, len(site) - _PEERS - 2), 0)
        peers = [of(name)[moment] for name in site[first : first + _PEERS + 2] if name not in names][:_PEERS]
        return search(sides, [peer for peer in peers if peer and peer.grid in grids], settings)

    def search_series(series_id: str) -> list[list[Spell]]:
        pairs = [
            (series_id, other)
            for other in linked.get(series_id, ())
            if other > series_id and other in eligible
        ]
        channels = [(series_id,), *pairs]
        return [[spell for names in channels for spell in search_channel(names, at)] for at in range(moments)]

    with one_blas_thread():
        found = list(run_tasks(search_series, searched, jobs, progress))
    return [strongest(spell for series in found for spell in series[at]) for at in range(moments)]
