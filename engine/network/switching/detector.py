"""The switching detector. It searches every series and link, and reads no log."""

from bisect import bisect
from collections.abc import Callable, Iterable

import numpy as np

from gridbench.engine.core.tasks.executor import Progress, job_count, one_blas_thread, run_tasks
from gridbench.engine.core.tasks.shared_cache import SharedCache
from gridbench.engine.network.expected import backtest_of
from gridbench.engine.network.reporting import without_stray_stamps
from gridbench.engine.network.switching.channels import Channels
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, strongest
from gridbench.engine.network.switching.residuals import Residuals, as_known, in_hindsight
from gridbench.engine.network.switching.settling import settle, settling_times, with_recent
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.model import Study

_CACHED_SERIES = 48  # whose residuals are held; more use memory, and fewer refit distant neighbours


def find_spells(
    study: Study,
    settings: SwitchingSettings | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[Spell]:
    """Find switching in hindsight, from all readings and the observed weather.

    These labels leak the future, so a fair backtest needs `spells_known_at`.
    """
    settings = settings or SwitchingSettings()
    backtest = backtest_of(without_stray_stamps(study), hindsight=True)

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
    """Return, for each time, the spells as they could have been labelled then.

    Times are µs since 1970, UTC. Spells go back to `since`, or to the first reading. The answer for one time
    does not depend on which others are asked for. Recent weeks are searched afresh at each time, and older
    spells are settled by a search each fortnight, which all later times share.
    """
    settings, asked = settings or SwitchingSettings(), sorted({int(time) for time in times})
    if not asked:
        return {}
    since = reading_span(study)[0] if since is None else since
    settlings = settling_times(since, asked[-1], settings)
    moments, backtest = sorted({*asked, *settlings}), backtest_of(study, hindsight=False)

    def residuals(series_id: str) -> list[Residuals | None]:
        return as_known(backtest.series(series_id).view(asked[-1]), np.array(moments), settings.drift_days)

    seen = dict(
        zip(moments, _search_fleet(study, residuals, len(moments), settings, jobs, progress), strict=True)
    )
    settled: list[Spell] = []
    known, done = {}, 0
    for time in asked:
        for moment in settlings[done : (done := bisect(settlings, time))]:
            settled = settle(settled, seen[moment], moment, settings)
        spells = with_recent(settled, seen[time], time, settings)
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
    """Return the spells found at each moment. `residuals` gives one series' residuals for each."""
    channels = Channels(study.meters, study.links, settings)
    cache = SharedCache(_CACHED_SERIES + 2 * job_count(jobs))

    def of(series_id: str) -> list[Residuals | None]:
        return cache.get(series_id, lambda: residuals(series_id))

    def search(series_id: str, at: int) -> list[Spell]:
        own = [names for names in channels.at(series_id) if names[0] == series_id]
        return [spell for names in own for spell in channels.search(names, lambda name: of(name)[at])]

    def search_series(series_id: str) -> list[list[Spell]]:
        return [search(series_id, at) for at in range(moments)]

    with one_blas_thread():
        found = list(run_tasks(search_series, channels.series, jobs, progress))
    return [strongest(spell for series in found for spell in series[at]) for at in range(moments)]
