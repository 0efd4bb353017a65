"""`gridbench explain`: one series up close, for any arms."""

from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Unpack

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Folder
from gridbench.engine.evaluation.arm_set import EVERY_ARM, Arms, ArmSet
from gridbench.engine.evaluation.explaining.build import explain_series
from gridbench.engine.evaluation.explaining.result import Explanation
from gridbench.engine.evaluation.opening import StudySource, open_study
from gridbench.engine.evaluation.record import last_record
from gridbench.engine.evaluation.selection import check_series
from gridbench.engine.jobs.outputs import study_output
from gridbench.engine.readers.load import StudyTables
from gridbench.engine.report.explain import explain_page
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Study

PAGE = "explain.html"


def explain(
    study: StudySource,
    series_id: str,
    arms: Arms | None = None,
    *,
    day: date | str | None = None,
    out: Folder | None = None,
    weather_mode: str | None = None,
    store: Folder | None = None,
    **tables: Unpack[StudyTables],
) -> Explanation:
    """Look closely at one series: its forecasts of each day, their parts, and the weather's share of error.

    Args:
        study: A study's folder, a `Study`, or a frame of readings.
        series_id: The series.
        arms: As for `score`; the first that is named leads the page. The default is the arms of the last
            `score` in `out`, with its weather, or else "all".
        day: The local day to open on. The default is the worst.
        out: A folder for `explain.html`. By default nothing is written.
        weather_mode: "forecast" or "hindsight", in place of the study's setting.
        store: The folder where `score` kept its fits. The default is `store` under `out`, if that is given.
        **tables: Beside a frame of readings, the other arguments of `study_from_frames`.

    Returns:
        The `day`, a `headline` about it, and the polars frame `errors`, which has every day.

    Raises:
        InputError: The series, day or an arm is unknown, no arm forecasts the series, or writing in `out`
            would replace a file of yours.

    Example:
        >>> print(explain("my-study", "north", ["blend", "vendor"], day="2025-01-14").headline)
    """
    chosen, work = _parse_day(day), Store.at(store, out)
    output = None if out is None else study_output(study, out, "explain", (PAGE,))
    opened = open_study(study, weather_mode, tables, out, work)
    check_series(opened, [series_id], "--series")
    if series_id in opened.blank_series:
        raise InputError(f"--series: every reading of {series_id!r} is blank; choose another series")
    order = [] if arms is None else _named(arms)
    if arms is None:
        arms, hindsight = _last_scored(opened, out)
        opened = opened.with_weather("hindsight") if hindsight and not weather_mode else opened
    arm_set = ArmSet.of(opened, arms, work)
    if output:
        output.check()
    explanation = explain_series(arm_set, series_id, chosen, order)
    if output:
        output.write(
            {PAGE: explain_page(explanation, study if isinstance(study, str | PathLike) else None).html()}
        )
    return explanation


def _parse_day(day: date | str | None) -> date | None:
    if not isinstance(day, str):
        return day.date() if isinstance(day, datetime) else day
    try:
        return date.fromisoformat(day)
    except ValueError:
        raise InputError(f"--day: cannot read {day!r}; give a day such as 2025-07-01") from None


def _named(arms: Arms) -> list[str]:
    """Return the names that `arms` gives, in their order."""
    if isinstance(arms, str):
        return [arms, *map(str.strip, arms.split(","))]
    return [name for entry in arms for name in _named(entry)]


def _last_scored(study: Study, out: Folder | None) -> tuple[Arms, bool]:
    """Return the arms of this study's last run in `out`, and whether it had hindsight weather."""
    run = {} if out is None else last_record(Path(out), study)
    scored, known = set(run.get("arms", ())), {*study.forecasts, *study.config.arms}
    if scored - known:
        # This import is slow, and files do not need it.
        from gridbench.engine.catalogue import BUILT_IN_ARMS

        known.update(BUILT_IN_ARMS)
    arms = sorted(scored & known)
    return (arms, run.get("weather") == "hindsight") if arms else (EVERY_ARM, False)
