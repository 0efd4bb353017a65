"""How far an archive of weather runs covers the rows that are forecast."""

import numpy as np

from gridbench.engine.core.rows import Rows
from gridbench.engine.study.model import Study


def rows_with_run(study: Study, series_id: str, rows: Rows) -> int | None:
    """Count the rows that a weather run, usable at their origin, reaches.

    Returns None if the series' models use no runs: its site has none, or the weather is hindsight.
    """
    site, settings = study.meters[series_id].site_id, study.settings
    if (
        site is None
        or site not in study.weather_runs
        or (settings.weather == "hindsight" and site in study.weather)
    ):
        return None
    runs = study.weather_runs[site]
    latest = np.searchsorted(runs.run_times, rows.origin - settings.run_delay, "right") - 1
    reached = study.readings[series_id].grid.after(runs.ends[latest]) - rows.first
    return int(reached.clip(0, rows.length)[latest >= 0].sum())
