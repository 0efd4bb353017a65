"""The settings of a `[[contrasts]]` table, and the contrasts that a run has by default."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gridbench.engine.contrasts.blocks import known_scheme, named_scheme
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import Names, Settings, parse, suggest
from gridbench.engine.scoring.blocks import ORIGIN_MONTH
from gridbench.engine.scoring.decisions.flexibility import HEURISTIC
from gridbench.engine.scoring.metrics import COSTS, Levels, contrast_metric
from gridbench.engine.scoring.request import ScoreRequest

Method = Literal["robust", "percentile", "t"]


class ContrastSettings(Settings):
    """`arm` minus `reference`. `min_gain` and `margin` are in the metric's unit, or in % if `relative`."""

    arm: str  #: The arm to judge.
    reference: str  #: The arm to beat.
    name: str | None = None  #: Its label in tables and predictions.
    metric: str = "score"  #: Any loss, such as "mae", "pinball_0.95", "peak_mae" or "cost".
    slice: str = "all"  #: The rows that decide it.
    #: The interval. The last two are too narrow, and serve to compare with published work.
    method: Method = "robust"
    #: "auto", "origin_month", "valid_month", or days of origin such as "28d".
    blocks: Annotated[str, AfterValidator(known_scheme)] = "auto"
    relative: bool = False  #: Judge it in per cent of the reference.
    min_gain: float = Field(default=0, ge=0)  #: The smallest gain worth having.
    #: Ask instead whether the arm is at most this much worse.
    margin: float | None = Field(default=None, gt=0)
    planned: bool = True  #: Each of k planned contrasts has confidence 1 − 0.05/k. Others have 95%.
    without: Names = ()  #: Series or groups to leave out in a second reading.
    without_best: int = Field(default=0, ge=0)  #: The same for this many of the series that gain most.
    replicates: int = Field(default=20_000, ge=100, le=1_000_000)  #: For the percentile interval.
    seed: int = Field(default=0, ge=0, lt=2**63)  #: For the same.

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if self.margin is not None and self.min_gain:
            raise ValueError("give min_gain (is it better?) or margin (is it no worse?), not both")
        return self

    @model_validator(mode="after")
    def _costs_whole(self) -> Self:
        if self.metric in COSTS and self.slice != "all":
            raise ValueError(f"{self.metric} is summed over all rows, and has no slices; leave out slice")
        return self

    @property
    def label(self) -> str:
        where = "" if self.slice == "all" else f" on {self.slice}"
        what = "" if self.metric == "score" else f" ({self.metric})"
        return self.name or f"{self.arm} - {self.reference}{where}{what}"


def parse_contrasts(tables: Sequence[object], source: str) -> tuple[ContrastSettings, ...]:
    contrasts, mistakes = [], []
    for number, table in enumerate(tables, 1):
        try:
            contrasts.append(parse(ContrastSettings, table, source, f"contrasts[{number}]"))
        except InputError as error:
            mistakes.append(str(error))
    if mistakes:
        raise InputError("\n".join(mistakes))
    return tuple(contrasts)


def default_reference(arms: Sequence[str], unfit: Collection[str] = ()) -> str:
    """Return the operator's heuristic, or else the first arm by name, avoiding those in `unfit`."""
    return min(arms, key=lambda arm: (arm in unfit, arm != HEURISTIC, arm))


def default_contrasts(arms: Sequence[str], unfit: Collection[str] = ()) -> tuple[ContrastSettings, ...]:
    """Return an unplanned contrast of each arm with the default reference."""
    reference = default_reference(arms, unfit)
    return tuple(
        ContrastSettings(arm=arm, reference=reference, planned=False)
        for arm in sorted(arms)
        if arm != reference
    )


def contrast_mistakes(
    contrast: ContrastSettings, place: str, levels: Levels, series: Collection[str]
) -> list[str]:
    """Return a message for each unknown metric or series in a contrast. `series` holds ids and groups."""
    mistakes = [
        f"{place}.without: no series or group is called {name!r}; {suggest(name, list(series))}"
        for name in contrast.without
        if name not in series
    ]
    try:
        if not contrast_metric(contrast.metric, levels, f"{place}.metric").terms:
            mistakes.append(
                f"{place}.metric: {contrast.metric} needs the level 0.5; add it to [study] levels"
            )
    except InputError as error:
        mistakes.append(str(error))
    return mistakes


def with_contrasts(request: ScoreRequest, contrasts: Sequence[ContrastSettings]) -> ScoreRequest:
    """Return the request, extended to the slices, blocks and metrics that the contrasts need."""
    schemes = (ORIGIN_MONTH, *request.block_schemes, *(named_scheme(c.blocks) for c in contrasts))
    return replace(
        request,
        slices=tuple(dict.fromkeys((*request.slices, *(c.slice for c in contrasts if c.slice != "all")))),
        block_schemes=tuple(dict.fromkeys(schemes)),
        block_metrics=tuple(dict.fromkeys((*request.block_metrics, *(c.metric for c in contrasts)))),
    )
