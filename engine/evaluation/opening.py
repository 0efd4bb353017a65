"""Open a study from a folder or from frames, and work out which labels its results carry."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.labels import HINDSIGHT, HINDSIGHT_LABELS, ORACLE, PRETRAINED, SIMULATED
from gridbench.engine.core.own_files import is_export
from gridbench.engine.core.settings import parse
from gridbench.engine.readers.formats.sheets import TableLike
from gridbench.engine.readers.load import input_files, load_study, study_from_frames
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Study
from gridbench.engine.study.settings import StudySettings

if TYPE_CHECKING:
    from gridbench.engine.backtest.arm import Arm

StudySource = str | PathLike[str] | Study | TableLike


def open_study(
    source: StudySource,
    weather: str | None,
    tables: Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    store: Store | None = None,
) -> Study:
    """Open a folder, a `Study`, or a frame of readings with `tables` as `study_from_frames` takes them.

    `weather` overrides the study's weather mode. Large tables are regrouped under `out`, since a run
    writes nowhere else.
    """
    scratch = None if out is None else Path(out)
    if not isinstance(source, str | PathLike | Study):
        study = study_from_frames(source, **{"scratch": scratch, **tables})
    elif tables:
        raise InputError(f"{', '.join(tables)}: these go with a frame of readings, not with a study's folder")
    else:
        kept = store.folder if store else None
        study = source if isinstance(source, Study) else load_study(Path(source), scratch=scratch, store=kept)
    study = _with_exports_renamed(study)
    return study.with_weather(parse(StudySettings, {"weather": weather}, "").weather) if weather else study


def _with_exports_renamed(study: Study) -> Study:
    """Rename each export in `forecasts/` that has a model's name, or it would stand in for the model."""
    described = study.config.data.get("forecasts", ())
    exports = [
        name
        for name, file in study.forecasts.items()
        if file.source == f"forecasts/{name}.parquet" and name not in described
        if study.folder and is_export(study.folder / file.source)
    ]
    if not exports:
        return study
    from gridbench.engine.catalogue import BUILT_IN_ARMS  # it loads the backtest, which files do not need

    models, forecasts, warnings = {*BUILT_IN_ARMS, *study.config.arms}, dict(study.forecasts), []
    for name in sorted(models.intersection(exports)):
        renamed = name
        while renamed in models or renamed in forecasts:
            renamed += "_export"
        forecasts[renamed] = forecasts.pop(name)
        warnings.append(
            f"forecasts/{name}.parquet: is an export of the model {name}, so its arm is {renamed}"
        )
    return replace(study, forecasts=forecasts, warnings=(*study.warnings, *warnings))


def files_read_by(source: StudySource) -> list[Path]:
    """Return a study's input files, without opening any table. A study made from frames has none."""
    folder = source.folder if isinstance(source, Study) else source
    if not isinstance(folder, str | PathLike):
        return []
    # A `Study` may have been loaded with other settings than its folder's.
    arms = source.forecasts.values() if isinstance(source, Study) else ()
    files = [Path(folder) / file.source for file in arms]
    with suppress(InputError, OSError):  # opening the study will say what is wrong
        files += input_files(Path(folder))
    return files


def labels_of(study: Study, files: Iterable[str] = (), models: Iterable["Arm"] = ()) -> tuple[str, ...]:
    """The labels for results: the study's, those of the arms in `files`, and those of `models`."""
    models = list(models)
    files = [*files, *(name for model in models for name in model.files)]
    applies = {SIMULATED: study.simulated, HINDSIGHT: study.settings.weather == "hindsight"}
    applies |= {HINDSIGHT_LABELS: False, ORACLE: False, PRETRAINED: False}
    carried = [label for arm in files if arm in study.forecasts for label in study.forecasts[arm].labels]
    carried += [inner.foresight or "" for model in models for inner in model.walk()]
    return tuple(label for label, shown in applies.items() if shown or label in carried)
