"""From what a caller holds, a folder or frames, to a study."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from gridbench.engine.errors import InputError
from gridbench.engine.scoring.results import HINDSIGHT, SIMULATED
from gridbench.engine.study.model import Study
from gridbench.engine.study.settings import StudySettings, parse


def open_study(source: Any, weather: str | None, tables: Mapping[str, Any]) -> Study:
    """source: a folder, a Study, or a frame of readings, with `tables` as `study_from_frames` takes them."""
    from gridbench.engine.study.load import load_study, study_from_frames

    if not isinstance(source, str | PathLike | Study):
        study = study_from_frames(source, **tables)
    elif tables:
        raise InputError(f"{', '.join(tables)}: these go with a frame of readings, not with a study's folder")
    else:
        study = source if isinstance(source, Study) else load_study(Path(source))
    if weather is None:
        return study
    settings = study.settings.model_copy(
        update={"weather": parse(StudySettings, {"weather": weather}, "").weather}
    )
    return replace(study, config=study.config.model_copy(update={"study": settings}))


def labels_of(study: Study) -> tuple[str, ...]:
    applies = {
        SIMULATED: study.simulated,
        HINDSIGHT: study.settings.weather == "hindsight",
    }
    return tuple(label for label, shown in applies.items() if shown)
