"""How `check`, `closure` and `switching` open a study and write their results."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gridbench.engine.core.output import Folder, Output
from gridbench.engine.evaluation.opening import StudySource, open_study
from gridbench.engine.jobs.outputs import study_output
from gridbench.engine.readers.load import load_study
from gridbench.engine.report.page import Page
from gridbench.engine.study.model import Study
from gridbench.engine.study.survey import Survey


def open_survey(
    study: StudySource,
    tables: Mapping[str, Any],
    out: Folder | None,
    kind: type[Survey],
    forecasts: bool = False,
) -> Study:
    """Open the study, by default without its forecast files, and fail at once if `out` cannot be written."""
    if isinstance(study, str | PathLike) and not tables:
        study = load_study(Path(study), scratch=out, forecasts=forecasts)
    opened = open_study(study, None, tables)
    if out is not None:
        _output(kind, opened, Path(out)).check()
    return opened


def write_survey(result: Survey, out: Folder | None, page: Callable[[], Page]) -> None:
    """Write the result's tables and its page in `out`. With no `out`, the page is not even drawn."""
    if out is not None:
        files = {**result.files(), f"{result.command}.html": page().html()}
        _output(type(result), result.study, Path(out)).write(files)


def _output(kind: type[Survey], study: Study, out: Path) -> Output:
    return study_output(study, out, kind.command, (*kind.file_names, f"{kind.command}.html"))
