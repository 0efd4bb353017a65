"""The base of the results of `check`, `closure` and `switching`, which each examine a whole study."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gridbench.engine.core.labels import SIMULATED
from gridbench.engine.core.output import Content, labelled
from gridbench.engine.study.model import Study

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Survey(ABC):
    """What a command found in a study's readings, as a headline, a JSON record and tables."""

    command: ClassVar[str]  # starts the name of each output file
    file_names: ClassVar[tuple[str, ...]]  # the keys of `files`, which are checked before the work
    study: Study = field(repr=False)

    @property
    @abstractmethod
    def headline(self) -> str:
        """The result in one sentence."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The entries of `record` that are particular to this command."""

    @abstractmethod
    def files(self) -> dict[str, Content]:
        """The files to write beside the page, by name."""

    @property
    def labels(self) -> list[str]:
        return [SIMULATED] * self.study.simulated

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.study.warnings)

    @property
    def record(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {
            "format": FORMAT_VERSION,
            "study": self.study.name,
            "labels": self.labels,
            "summary": self.headline,
            "warnings": self.warnings,
            **self.details(),
        }

    def csv_files(self, *tables: str) -> dict[str, Content]:
        """The frames in the named attributes, by file name, each with a `labels` column."""
        return {f"{self.command}_{name}.csv": labelled(getattr(self, name), self.labels) for name in tables}
