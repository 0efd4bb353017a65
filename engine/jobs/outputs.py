"""The files that a job writes about a study, kept apart from those that the study reads."""

from collections.abc import Collection
from contextlib import suppress
from os import PathLike
from pathlib import Path

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Folder, Output
from gridbench.engine.evaluation.opening import StudySource, files_read_by
from gridbench.engine.readers.load import read_config
from gridbench.engine.readers.search_paths import first_to_be_read
from gridbench.engine.study.model import Study


def study_output(
    study: StudySource, out: Folder, name: str, files: Collection[str], supersedes: Collection[str] = ()
) -> Output:
    """Return an `Output` that replaces none of the study's inputs. Refuse one that would add to them."""
    folder, out, clash = study.folder if isinstance(study, Study) else study, Path(out), None
    if isinstance(folder, str | PathLike):
        with suppress(InputError, OSError):  # opening the study will say what is wrong
            config = study.config if isinstance(study, Study) else read_config(folder)
            new = (file for file in files if not (out / file).exists())  # `Output` judges the others
            clash = first_to_be_read(Path(folder), config, out, new)
    if clash:
        raise InputError(
            f"{out}: the study reads its tables from here, so its next run would take {clash} for one; "
            "choose another folder with --out"
        )
    return Output(out, name, files, supersedes, files_read_by(study))
