"""The quantile levels that each arm is scored on, and the levels on which two arms can be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.levels import at_levels
from gridbench.engine.scoring.metrics import MEAN_PINBALL, MEDIAN, Levels, name_at_levels
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.settings import DEFAULT_LEVELS, StudySettings


@dataclass(frozen=True)
class ArmLevels:
    """One arm's levels. A model is also asked for the files' levels, so that it can be compared with them."""

    scored: Levels  # those of its `score`; empty for point forecasts beside quantile forecasts
    given: Levels  # all that it has

    @property
    def main_metric(self) -> str:
        return "score" if self.scored else "mae"

    @property
    def own(self) -> Levels:
        """Those that it would have if no other arm were in the run."""
        return self.scored or self.given

    @classmethod
    def of(cls, settings: StudySettings, file: ForecastFile | None, run_levels: Levels) -> "ArmLevels":
        """Return the levels of a file, or with None of a model. `run_levels` are from `choose_levels`."""
        own = _own_levels(settings, file)
        if file is None or file.levels is None:
            return cls(own, run_levels)
        return cls(() if own == MEDIAN != run_levels else own, own)


def choose_levels(settings: StudySettings, files: Iterable[ForecastFile], models: bool = True) -> Levels:
    """Return every level that some arm is scored on. `models` says whether the run has any."""
    arms = [*files, *[None] * models]
    return tuple(sorted({level for arm in arms for level in _own_levels(settings, arm)}))


def _own_levels(settings: StudySettings, file: ForecastFile | None) -> Levels:
    if file is None or file.levels is None:
        return settings.levels or DEFAULT_LEVELS
    if settings.levels is None or file.levels == MEDIAN:
        return file.levels
    if lacking := [level for level in settings.levels if level not in file.levels]:
        raise InputError(
            f"{file.source}: has no quantiles at {show_levels(lacking)}, which study.levels in "
            f"gridbench.toml asks for; choose levels from {show_levels(file.levels)}, or leave this arm out"
        )
    return settings.levels


def comparable_metric(metric: str, arms: Iterable[ArmLevels]) -> tuple[str | None, str | None]:
    """Return the metric that means the same for all these arms, or None if none does.

    The second value explains any difference from `metric` to the user.
    """
    arms = list(arms)
    by_threshold = metric.startswith("score_threshold")
    if metric.removesuffix("_own") not in MEAN_PINBALL and not by_threshold:
        return metric, None
    if arms[0].scored and len({arm.scored for arm in arms}) == 1:
        return metric, None
    shared = tuple(level for level in arms[0].given if all(level in arm.given for arm in arms))
    if by_threshold or not shared:
        return None, "not compared: the arms have different quantile levels"
    if shared == MEDIAN:
        mae = "mae_own" if metric.endswith("_own") else "mae"
        return mae, "compared on MAE, since the median is the only level that the arms share"
    return name_at_levels(
        metric, shared
    ), f"compared at the levels that the arms share, {show_levels(shared)}"


def ranking_metric(arm_levels: Sequence[ArmLevels], eligible: np.ndarray) -> tuple[str | None, list[int]]:
    """Return the metric to rank on, if there is one, and which arms of an (arm,) mask it ranks.

    Point forecasts are ranked only if the others are ranked on MAE, so they never change the others' order.
    """
    arms = np.flatnonzero(eligible).tolist()
    scored = [arm for arm in arms if arm_levels[arm].scored] or arms
    metric = comparable_metric("score", [arm_levels[arm] for arm in scored])[0] if arms else None
    return metric, arms if metric == "mae" else scored


def metrics_to_compare(metrics: Iterable[str], arm_levels: Iterable[ArmLevels]) -> tuple[str, ...]:
    """Return the metrics, and those that stand in for them between any two of the arms."""
    kinds = list(dict.fromkeys(arm_levels))
    pairs = [(first, second) for first in kinds for second in kinds]
    found = (name for each in metrics for name in (each, *(comparable_metric(each, p)[0] for p in pairs)))
    return tuple(dict.fromkeys(filter(None, found)))


def level_weights(levels: Levels, wanted: np.ndarray) -> np.ndarray:
    """Return (wanted, level) weights that give quantiles at other levels, by lines on the normal's scale.

    Past an end, the line runs from the middle level. The outermost gap alone is too erratic to extend.
    """
    known, middle = np.array(levels), middle_level(levels)
    weights = at_levels(np.eye(len(known)), known, wanted)
    for pair, beyond in (([0, middle], wanted < known[0]), ([middle, len(known) - 1], wanted > known[-1])):
        if pair[0] < pair[1] and beyond.any():
            weights[beyond] = at_levels(np.eye(len(known))[pair], known[pair], wanted[beyond])
    return weights


def middle_level(levels: Levels) -> int:
    """Return the index of the median, or of the level that is nearest to it."""
    return min(range(len(levels)), key=lambda index: abs(levels[index] - 0.5))


def show_levels(levels: Iterable[float], most: int = 12) -> str:
    shown = [f"{level:g}" for level in levels]
    return f"[{', '.join(shown if len(shown) <= most else [*shown[:3], '...', *shown[-3:]])}]"
