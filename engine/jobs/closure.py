"""`gridbench closure`: check that each supply point reads what its children add up to."""

from typing import Any

import polars as pl

from gridbench.engine.core.output import Folder
from gridbench.engine.core.settings import parse
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.jobs.survey import open_survey, write_survey
from gridbench.engine.network.closure.examine import examine_supply_points
from gridbench.engine.network.closure.result import ClosureResult
from gridbench.engine.network.closure.supply_point import ClosureSettings
from gridbench.engine.report.surveys.closure import closure_page
from gridbench.engine.study.model import Study


def closure(
    study: Folder | Study | pl.DataFrame | pl.LazyFrame = ".",
    settings: ClosureSettings | dict[str, Any] | None = None,
    *,
    out: Folder | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Any,
) -> ClosureResult:
    """Audit each metered parent against its children, place its generators, and look for meter errors.

    The result's `audit`, `generators` and `alarms` are polars frames. All readings are used, whatever the
    study's origins.

    Args:
        study: A study's folder, a `Study`, or a frame of readings.
        settings: The limits for closing and for alarms.
        out: A folder in which to write the tables and closure.html. By default nothing is written.
        jobs: How many cores to use. The default is all of them.
        progress: Called with the number of supply points done, and the number in all.
        **tables: With a frame of readings, the other tables, as `study_from_frames` takes them.

    Raises:
        InputError: No series has a metered parent, or the study or settings are invalid.
    """
    settings = parse(ClosureSettings, settings or {}, "closure")
    result = examine_supply_points(open_survey(study, tables, out, ClosureResult), settings, jobs, progress)
    write_survey(result, out, lambda: closure_page(result))
    return result
