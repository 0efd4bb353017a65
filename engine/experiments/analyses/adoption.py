"""The operator's rule for adopting a model: a gain that repeats, and no harm beyond set margins."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.contrasts.caveats import doubts_about_arms
from gridbench.engine.contrasts.lines import Lines
from gridbench.engine.contrasts.paired import Pairing, end_to_end
from gridbench.engine.contrasts.settings import ContrastSettings, contrast_mistakes
from gridbench.engine.contrasts.table import headline_table
from gridbench.engine.core.settings import Names, Settings
from gridbench.engine.core.wording import counted, metric_unit, show_level
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.setup.periods import SCORED, TUNING
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.slices.built_in import FAMILIES
from gridbench.engine.scoring.totals import ALL

_PASSED, _FAILED, _UNDECIDED, _NO_ROWS = "passed", "failed", "inconclusive", "does not apply"
_MOST_NAMED = 3  # checks in the summary


def _in_words(metric: str) -> str:
    if metric.startswith("pinball_"):
        return f"the loss at q{metric.removeprefix('pinball_')}"
    return {"score": "the score", "score_threshold": "the score at high loads"}.get(metric, metric)


class HarmBound(Settings):
    """The most by which each of `metrics` may worsen on each of `slices`."""

    margin: float = Field(gt=0)
    relative: bool = False  #: the margin is then in per cent
    metrics: Names = Field(default=("score",), min_length=1)
    slices: Names = Field(default=(ALL,), min_length=1)  #: a family stands for its slices
    each_series: bool = False

    @property
    def slice_names(self) -> tuple[str, ...]:
        return tuple(name for given in self.slices for name in FAMILIES.get(given) or (given,))


class Adoption(Analysis):
    """Passes if the contrast named by `gain` is supported in every period, and no harm passes its bound.

    Since every check must pass, no allowance is made for their number.
    """

    gain: str
    #: tables of `margin`, `relative`, `metrics`, `slices` and `each_series`
    bounds: tuple[HarmBound, ...] = Field(min_length=1)
    confidence: float = Field(default=0.95, gt=0.5, lt=1)  #: of each bound, which is one-sided
    decides: ClassVar[bool] = True

    def named_contrasts(self) -> tuple[str, ...]:
        return (self.gain,)

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        return {f"bounds[{n}].slices": bound.slice_names for n, bound in enumerate(self.bounds, 1)}

    def block_metrics(self) -> tuple[str, ...]:
        return tuple(metric for bound in self.bounds for metric in bound.metrics)

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        if found := setup.unknown_contrast("gain", self.gain):
            return found
        if not setup.settings.periods.keys() - {SCORED, TUNING}:
            found.append(
                'gain: it must repeat in a second period; add [periods.replicate] with earlier = "1y"'
            )
        for number, bound in enumerate(self.bounds, 1):
            for contrast in self._contrasts(setup, bound):
                found += contrast_mistakes(contrast, f"bounds[{number}]", setup.levels, contrast.without)
        return found

    def _contrasts(self, setup: ExperimentSetup, bound: HarmBound) -> list[ContrastSettings]:
        changes = {"margin": bound.margin, "relative": bound.relative, "min_gain": 0}
        return [
            setup.contrast(self.gain).model_copy(update=changes | {"metric": name}) for name in bound.metrics
        ]

    def _unjudged(self, setup: ExperimentSetup) -> Iterator[dict[str, Any]]:
        """Yield a check for each series in service that has no scored rows, since its harm is unknown."""
        totals, (first, last) = setup.results[SCORED].totals, setup.origins()[[0, -1]]
        arm, every = setup.contrast(self.gain).arm, (each.totals for each in setup.results.values())
        failed = {name for each in every for name in compress(each.series, each.failed[each.arms.index(arm)])}
        for name in sorted(set(setup.series) - set(compress(totals.series, totals.rows[:, 0])) | failed):
            spells = setup.study.spells[name]
            if ((spells[:, 0] < last) & (spells[:, 1] > first)).any():
                yield {"check": f"forecasting {name}", "status": _FAILED if name in failed else _UNDECIDED}

    def _gains(self, setup: ExperimentSetup) -> Iterator[dict[str, Any]]:
        for period in dict.fromkeys([SCORED, *setup.settings.periods]):
            if period != TUNING:
                row = dict.fromkeys(("difference", "low", "high", "verdict"), None) | {
                    "note": "it was not run"
                }
                if period in setup.results:
                    row = headline_table(setup.results[period].totals, [setup.contrast(self.gain)]).row(
                        0, named=True
                    )
                status = {"supported": _PASSED, "inconclusive": _UNDECIDED, None: _UNDECIDED}
                yield {
                    "check": f"the gain in the {period} period",
                    "status": status.get(row["verdict"], _FAILED),
                    **{name: row[name] for name in ("difference", "low", "high", "note")},
                }

    def _harms(
        self, periods: Sequence[Pairing], bound: HarmBound, contrast: ContrastSettings
    ) -> Iterator[dict[str, Any]]:
        paired = end_to_end([period.pair(contrast) for period in periods])
        parts, owners = paired.in_slices(bound.slice_names), [f" at {name}" for name in paired.series]
        if not bound.each_series:
            parts, owners = parts[:, paired.pools[ALL]].sum(axis=1, keepdims=True), [""]
        places = [
            f"{'' if name == ALL else f' on {name}'}{at}" for at in owners for name in bound.slice_names
        ]
        two_sided = np.full(len(places), 2 * self.confidence - 1)
        lines = Lines(parts.reshape(len(parts), len(places), -1), paired.spacing, contrast, two_sided).table()
        columns = (
            ("percent", "percent_low", "percent_high") if bound.relative else ("difference", "low", "high")
        )

        def over_lines(values: np.ndarray) -> np.ndarray:
            owned = (
                values if bound.each_series else values[..., paired.pools[ALL]].sum(axis=-1, keepdims=True)
            )
            return owned.repeat(len(bound.slice_names), axis=-1)

        firm = (lines["verdict"] != "inconclusive").to_numpy()
        doubts = doubts_about_arms(paired, contrast, over_lines, lines["percent"].to_numpy(), firm)
        for place, row, doubt in zip(places, lines.iter_rows(named=True), doubts, strict=True):
            status = {"supported": _PASSED, "refuted": _FAILED}.get(doubt or row["verdict"], _UNDECIDED)
            # A slice may be empty by nature, but all rows are empty only if the arms lack the metric.
            absent = not row["rows"] and paired.kept.any()
            yield {
                "check": f"{_in_words(contrast.metric)}{place}",
                "status": _NO_ROWS if absent else status,
                **{name: row[own] for name, own in zip(("difference", "low", "high"), columns, strict=True)},
                "margin": bound.margin,
                "unit": "%" if bound.relative else metric_unit(contrast.metric),
                "note": doubt or row["note"],
            }

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        in_order = sorted(setup.results, key=lambda period: setup.periods[period].first)
        periods = [Pairing(setup.results[period].totals) for period in in_order]
        rows = [
            row
            for bound in self.bounds
            for contrast in self._contrasts(setup, bound)
            for row in self._harms(periods, bound, contrast)
        ]
        numbers = dict.fromkeys(("difference", "low", "high"), pl.Float64)
        gains = pl.DataFrame(list(self._gains(setup)), schema_overrides=numbers, infer_schema_length=None)
        harms = pl.DataFrame(rows, schema_overrides=numbers, infer_schema_length=None)
        checks = [*self._unjudged(setup), *gains.to_dicts(), *rows]
        verdict, summary = self._decision(setup.contrast(self.gain), checks)
        level, plots = f"one-sided {show_level(self.confidence)}", []
        for (margin, unit), part in harms.group_by("margin", "unit", maintain_order=True):
            worst_first = part.sort("high", descending=True, nulls_last=True, maintain_order=True)
            title, axis = f"Harm, with {level} bounds", "Rise in loss" + f" ({unit})" * bool(unit)
            plots.append(
                Plot(title, worst_first, ("check",), "difference", axis, ("low", "high"), ("Margin", margin))
            )
        tables = {"The gain": gains, f"Harm over all periods, with {level} bounds": harms}
        return AnalysisResult(self.label, summary, tables, verdict=verdict, plots=plots)

    @staticmethod
    def _decision(gain: ContrastSettings, checks: Sequence[Mapping[str, Any]]) -> tuple[str, str]:
        """Return the verdict, and a sentence that names the checks that stand in the way."""
        applied = counted(sum(check["status"] != _NO_ROWS for check in checks), "check")
        pair = f"{gain.arm} in place of {gain.reference}"
        for status, verdict, advice, outcome in (
            (_FAILED, "not supported", f"Do not adopt {pair}", "failed"),
            (_UNDECIDED, "inconclusive", f"There is not yet a case for {pair}", "could not be decided"),
        ):
            if names := [check["check"] for check in checks if check["status"] == status]:
                listed = "; ".join(names[:_MOST_NAMED]) + "; ..." * (len(names) > _MOST_NAMED)
                return verdict, f"{advice}. Of {applied}, {len(names):,} {outcome} ({listed})."
        return "supported", f"Adopt {pair}. All {applied} that have rows passed."
