"""Scores and coverage of the standard arms on real studies, and what each part of `blend` is worth.

`--only chronos` scores `blend` beside Chronos-2 instead, which needs that extra and takes many minutes.
Nothing here is timed.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from bench.harness import option_parser
from gridbench.engine.catalogue import BLEND_PARTS, BLEND_STAGES, STANDARD_ARMS
from gridbench.engine.contrasts.settings import parse_contrasts
from gridbench.engine.core.clock import DAY
from gridbench.engine.evaluation.opening import open_study
from gridbench.engine.experiments.setup.periods import with_settings
from gridbench.engine.jobs.score import score_study
from gridbench.engine.scoring.request import RowLimits, ScoreRequest
from gridbench.engine.simulation import simulate_study
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import SEASONS

# Defaults were chosen on these, and on every third Brisbane series from the first. The others confirm them.
CHOSEN_ON = {"stentaway", "staplegrove", "geevor", "zone_1", "zone_4", "zone_10", "zone_11"}


def standard_arms(study: Study, jobs: int) -> None:
    results = score_study(study, STANDARD_ARMS, ScoreRequest(slices=("season",)), jobs=jobs)
    scores, whole = results.scores, results.scores.filter(slice="all")
    print(whole.pivot("arm", index="series_id", values="score"))
    print(whole.pivot("arm", index="series_id", values="coverage_90"))
    pooled = scores.filter(pl.col("series_id") == "all", ~pl.col("slice").str.starts_with("month"))
    print(pooled.filter(arm="blend").select("slice", "rows", "score", "skill", "coverage_90", "coverage_98"))
    covered = whole.filter(pl.col("series_id").is_in(list(study.meters)), arm="blend")["coverage_90"]
    within = covered.is_between(0.85, 0.95).sum()
    print(f"blend's 90% band covers 85 to 95% at {within} of {len(covered)} series")
    tails = results.levels.filter(
        pl.col("slice").is_in(list(SEASONS)), arm="blend", series_id="all", level=0.99
    )
    print(tails.select("slice", "rows", percent_over_q99=100 * (1 - pl.col("under"))))


def beside_chronos(study: Study, jobs: int) -> None:
    """On every ninth origin, at up to 16 evenly spaced series. Generators count only where all are."""
    # Or transformers would take the checkout's `kernels` folder for a library of that name.
    sys.path[:] = [place for place in sys.path if not Path(place, "bench").is_dir()]
    names = [name for name, meter in study.meters.items() if meter.kind != "generator"] or list(study.meters)
    request = ScoreRequest(limits=RowLimits(series=tuple(names[:: -(-len(names) // 16)])))
    scores = score_study(
        with_settings(study, origin_every=9 * DAY), ["blend", "chronos"], request, jobs=jobs
    ).scores
    table = scores.filter(pl.col("slice").is_in(["all", "lead_0_24h"]))
    table = table.pivot("arm", index=["slice", "series_id"], values="score")
    print(table.with_columns(percent=100 * (pl.col("blend") / pl.col("chronos") - 1)), flush=True)


def parts_of_blend(study: Study, jobs: int) -> None:
    """Each contrast is the whole against the whole without one part, so a part that helps is negative."""
    without: dict[str, dict[str, object]] = {
        f"no {name}": {"model": "blend", **BLEND_STAGES}
        | {"of": [part for other, part in BLEND_PARTS.items() if other != name]}
        for name in BLEND_PARTS
    }
    without["no stack"] = {"model": "blend", "stack": False, "learn": True}
    without["no mixture"] = {"model": "blend", "mixture": False}
    chosen = CHOSEN_ON | set(list(study.meters)[::3] if study.name == "brisbane" else ())
    confirming = {name: meter for name, meter in study.meters.items() if name not in chosen}
    if any(meter.kind != "generator" for meter in confirming.values()):
        contrasts = parse_contrasts(
            [{"arm": "blend", "reference": name, "planned": False} for name in without], "the bench"
        )
        results = score_study(
            replace(study, meters=confirming), ["blend", without], ScoreRequest(), contrasts, jobs
        )
        table = results.contrasts.filter(slice="all", series_id="all")
        print(table.select("reference", "percent", "difference", "low", "high", "confidence", "series_won"))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("studies", nargs="*", type=Path)
    options = parser.parse_args(arguments)
    if options.tiny:
        studies = [simulate_study(series=1, years=0.15, step=60, runs=False).study]
    else:
        studies = [
            study
            for path in options.studies
            for study in (open_study(path, mode, {}) for mode in ("hindsight", "forecast"))
            if study.weather or study.settings.weather == "forecast"
        ]
    with pl.Config(
        float_precision=3, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, tbl_formatting="NOTHING"
    ):
        for study in studies:
            for work in (beside_chronos,) if "chronos" in options.only else (standard_arms, parts_of_blend):
                title = f"{study.name}, {study.settings.weather} weather: {work.__name__.replace('_', ' ')}"
                if options.only in title:
                    print(title, flush=True)
                    work(study, options.threads)


if __name__ == "__main__":
    main()
