"""What `check`, `closure` and `switching` share: each looks over all of a study's readings, and reports."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from gridbench.engine.core.labels import SIMULATED
from gridbench.engine.core.output import Content, prepare_folder, write_files
from gridbench.engine.evaluation.opening import open_study
from gridbench.engine.readers.load import load_study
from gridbench.engine.study.model import Study

FORMAT_VERSION = 1
Folder = str | PathLike[str] | None


def open_survey(study: Any, tables: dict[str, Any], out: Folder) -> Study:
    """Without its files of forecasts. Fails now, not after the work, if `out` cannot be written."""
    folder = None if out is None else Path(out)
    if isinstance(study, str | PathLike) and not tables:
        study = load_study(Path(study), scratch=folder, forecasts=False)
    opened = open_study(study, None, tables)
    if folder:
        prepare_folder(folder)
    return opened


@dataclass(frozen=True)
class Survey(ABC):
    command: ClassVar[str]  # which names its files
    study: Study = field(repr=False)

    @property
    @abstractmethod
    def headline(self) -> str: ...

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The rest of the record."""

    @abstractmethod
    def files(self) -> dict[str, Content]:
        """Those beside the page."""

    @abstractmethod
    def html(self, jobs: int | None) -> str: ...

    @property
    def labels(self) -> list[str]:
        return [SIMULATED] * self.study.simulated

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.study.warnings)

    @property
    def record(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "study": self.study.name,
            "labels": self.labels,
            "summary": self.headline,
            "warnings": self.warnings,
            **self.details(),
        }

    def csv_files(self, *tables: str) -> dict[str, Content]:
        labels = pl.lit("; ".join(self.labels) or None, pl.String)
        return {
            f"{self.command}_{name}.csv": getattr(self, name).with_columns(labels=labels) for name in tables
        }

    def written(self, out: Folder, jobs: int | None) -> Self:
        if out is not None:
            write_files(Path(out), {**self.files(), f"{self.command}.html": self.html(jobs)})
        return self
