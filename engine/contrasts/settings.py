"""A `[[contrasts]]` table."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gridbench.engine.contrasts.blocks import known_scheme
from gridbench.engine.errors import InputError
from gridbench.engine.study.settings import Names, Settings, parse

Method = Literal["robust", "percentile", "t"]
DEFAULT_REFERENCE = "manual_heuristic"


class ContrastSettings(Settings):
    """`arm` minus `reference`. `min_gain` and `margin` are in the metric's unit, or per cent if `relative`."""

    arm: str
    reference: str
    name: str | None = None
    metric: str = "score"
    slice: str = "all"
    method: Method = "robust"
    blocks: Annotated[str, AfterValidator(known_scheme)] = "auto"
    relative: bool = False
    min_gain: float = Field(0, ge=0)
    margin: float | None = Field(None, gt=0)  # makes it a test of non-inferiority
    planned: bool = True
    without: Names = ()  # series, or groups of them, to leave out in a second reading
    replicates: int = Field(20_000, ge=100, le=1_000_000)
    seed: int = Field(0, ge=0, lt=2**63)

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if self.margin is not None and self.min_gain:
            raise ValueError("give min_gain (is it better?) or margin (is it no worse?), not both")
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


def default_contrasts(arms: Sequence[str]) -> tuple[ContrastSettings, ...]:
    """Each arm against the operator's heuristic, or else the first by name. Nobody planned these."""
    reference = DEFAULT_REFERENCE if DEFAULT_REFERENCE in arms else min(arms, default="")
    return tuple(
        ContrastSettings(arm=arm, reference=reference, planned=False)
        for arm in sorted(arms)
        if arm != reference
    )
