"""How `check`, `closure` and `switching` open a study and write their results."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gridbench.engine.core.output import prepare_folder, write_files
from gridbench.engine.evaluation.opening import StudySource, open_study
from gridbench.engine.readers.load import load_study
from gridbench.engine.report.page import Page
from gridbench.engine.study.model import Study
from gridbench.engine.study.survey import Survey

Folder = str | PathLike[str] | None


def open_survey(study: StudySource, tables: Mapping[str, Any], out: Folder) -> Study:
    """Open the study without its forecast files, and fail before any work if `out` cannot be written."""
    folder = None if out is None else Path(out)
    if isinstance(study, str | PathLike) and not tables:
        study = load_study(Path(study), scratch=folder, forecasts=False)
    opened = open_study(study, None, tables)
    if folder:
        prepare_folder(folder)
    return opened


def write_survey(result: Survey, out: Folder, page: Callable[[], Page]) -> None:
    """Write the result's tables and its page in `out`. With no `out`, the page is not even drawn."""
    if out is not None:
        write_files(Path(out), {**result.files(), f"{result.command}.html": page().html()})
