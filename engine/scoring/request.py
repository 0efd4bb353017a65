"""What to score: the limits of the row set, its slices, and the blocks that contrasts will need."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gridbench.engine.scoring.blocks import ORIGIN_MONTH, BlockScheme
from gridbench.engine.study.series import Readings


@dataclass(frozen=True)
class RowLimits:
    """Narrows the row set. Times are in µs."""

    leads: tuple[int, int] | None = None  # (over, up to and including)
    origins: tuple[tuple[int, int], ...] | None = None  # spans of [first, stop); only these are forecast
    series: tuple[str, ...] | None = None  # ids or the names of groups
    slice: str | None = None  # a slice's name, or an SQL condition
    cycle: tuple[int, int] | None = None  # keeps the origins that are `in_cycle`


@dataclass(frozen=True)
class ScoreRequest:
    """What `score_study` should score and total, beyond the study's own settings."""

    slices: tuple[str, ...] = ()  # slices or families, beyond all, lead bands, months and the study's own
    sql_slices: Mapping[str, str] = field(default_factory=dict)  # beyond the study's [slices]
    limits: RowLimits = field(default_factory=RowLimits)
    actuals: Mapping[str, Readings] = field(default_factory=dict)  # replace the readings in scoring only
    block_schemes: tuple[BlockScheme, ...] = (ORIGIN_MONTH,)
    block_metrics: tuple[str, ...] = ("score", "mae")
    fans: int = 16  # the most series to keep fan charts for
