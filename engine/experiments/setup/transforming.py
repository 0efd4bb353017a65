"""The ways in which a transform can change the data that an arm sees."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from gridbench.engine.core.settings import Names, Settings
from gridbench.engine.evaluation.variants import Episode
from gridbench.engine.study.model import Study


class StudyTransform(Settings):
    """A change to the data. With `arms`, only they see it; other arms and scoring see the original."""

    arms: Names = ()
    score_against: Literal["changed", "original"] = "changed"  #: which readings, if every arm sees the change
    fleet_wide: ClassVar[bool] = False  # set it if `episodes` changes more than one series' readings

    def apply(self, study: Study) -> Study:
        """Return the changed study. This runs before the plan is checked, so use a `PatchedTable` if slow."""
        return study

    def episodes(self, study: Study, series_id: str, origins: np.ndarray) -> list[Episode]:
        """Split the origins into consecutive groups, each with its own version of the study."""
        return [(study, origins)]

    def settings_for(self, series_id: str, scored: Sequence[str]) -> Mapping[str, object]:
        """Return the settings that the transform's arms take while they forecast one of the scored series."""
        return {}


def runs_of(origins: np.ndarray, length: int) -> list[np.ndarray]:
    """Split increasing origins into the episodes that begin every `length` µs from the first."""
    episodes = np.split(origins, np.flatnonzero(np.diff((origins - origins[:1]) // length)) + 1)
    return [episode for episode in episodes if len(episode)]


def transformed_study(transforms: Iterable[StudyTransform], study: Study) -> Study:
    for transform in transforms:
        study = transform.apply(study)
    return study


def split_episodes(
    transforms: Iterable[StudyTransform], study: Study, series_id: str, origins: np.ndarray
) -> list[Episode]:
    episodes = [(study, origins)]
    for transform in transforms:
        episodes = [part for seen, own in episodes for part in transform.episodes(seen, series_id, own)]
    return episodes
