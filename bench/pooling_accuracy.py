"""What pooling is worth on a study, and how often the parameters' intervals hold. Nothing is timed.

python -m bench.pooling_accuracy STUDY [--series A,B] [--weather hindsight] [--only TEXT] [--jobs N]
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from gridbench.engine.backtest.arm import Arm, Fit
from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.backtest.runner import Backtest, SeriesRun
from gridbench.engine.backtest.view import View
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY, window
from gridbench.engine.core.tasks.executor import one_blas_thread, run_tasks
from gridbench.engine.evaluation.variants import episode_runs
from gridbench.engine.experiments.analyses.parameter_intervals import ParameterIntervals
from gridbench.engine.experiments.transforms.cut_history import CutHistory, with_history_from
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.readers.load import load_study
from gridbench.engine.stages.bands import Bands
from gridbench.engine.stages.corrections import ErrorProfile, KalmanFilter
from gridbench.engine.study.model import Study
from gridbench.engine.study.settings import DEFAULT_LEVELS

LEVELS = np.array(DEFAULT_LEVELS)
GAMS = {
    "solo": {"model": "gam_kalman"},
    "pooled": {"model": "gam_pooled"},
}
BLENDS = {"alone": {"model": "blend", "newcomer": False}, "newcomer": {"model": "blend"}}
NEURAL = {name: {"model": name} for name in ("manual_heuristic", "neural")}
WORK: dict[str, tuple[Mapping[str, dict], tuple[int | None, ...]]] = {
    "gam": (GAMS, (28, 91, 730, None)),
    "blend": (BLENDS, (14, 28, 91, 200)),
    "neural": (NEURAL | {"copies": {"model": "neural", "pool": "none"}}, (None,)),
}


class _Frozen(GAM):
    """Never refitted after `last`. Its filter, error profile and bands go on learning."""

    last: int

    def fit(self, view: View) -> Fit:
        return super().fit(view.at(self.last))


class _FrozenPooled(_Frozen, PooledGAM):
    pass


def tally(whole: Backtest, run: SeriesRun, table: dict | Arm, origins: np.ndarray) -> dict[str, float]:
    """Losses are in points of the capacity over the whole history, as the scores are."""
    series, batch = whole.study.series(run.series.meter.id), run.batch(origins)
    actual = batch.spread(window(series.usable, series.readings.start, batch.start, batch.stop))
    errors = actual - as_arm(table).forecast(batch).quantiles
    seen, held = np.isfinite(errors[0]), (errors[1] >= 0) & (errors[-2] <= 0)
    late = np.arange(batch.leads) >= batch.leads - run.grid.per_day
    losses = (errors * (LEVELS[:, None, None] - (errors < 0))).mean(axis=0) * 100 / series.capacity()
    counts = {"readings": np.isfinite(actual), "rows": seen, "held": held}
    counts |= {"late": seen & late, "late held": held & late}
    return {"loss": float(losses[seen].sum())} | {name: float(mask.sum()) for name, mask in counts.items()}


def one_series(whole: Backtest, work: str, names: Sequence[str], series_id: str) -> list[dict]:
    """The first week of every four is scored, so that a cut history is close to its stated length."""
    arms, lengths = WORK[work]
    origins, rows = study_origins(whole.study), []
    origins = origins[((origins - origins[0]) // (7 * DAY) - names.index(series_id)) % 4 == 0]
    for days in lengths:
        runs = [(whole.series(series_id), origins)]
        if days:
            cut = CutHistory(kind="cut_history", arms=("any",), keep=f"{days}d", every="28d")
            runs = episode_runs(whole, series_id, cut.episodes(whole.study, series_id, origins))
        for run, some in runs:
            for arm, table in arms.items():
                # The cut series is left out of the mean, so that all its episodes share one solve.
                apart = {"hold_out": [series_id]} if days and table["model"] == "gam_pooled" else {}
                rows.append({"days": days, "arm": arm} | tally(whole, run, table | apart, some))
    return rows


def fitted_once(whole: Backtest, series_id: str) -> list[dict]:
    """One fit, on the history before the first origin, serves every origin."""
    origins, rows = study_origins(whole.study), []
    first = int(origins[0])
    for days in (28, 91, 730):
        study = with_history_from(
            whole.study, series_id, first - whole.study.settings.reading_delay - days * DAY
        )
        run, _ = next(episode_runs(whole, series_id, [(study, origins)]))
        models = {"solo": _Frozen(last=first), "pooled": _FrozenPooled(last=first, hold_out=(series_id,))}
        for name, model in models.items():
            arm = Bands(source=ErrorProfile(source=KalmanFilter(source=model)))
            rows.append({"days": days, "arm": name} | tally(whole, run, arm, origins))
    return rows


def scores(study: Study, work: str, names: Sequence[str], jobs: int | None) -> pl.DataFrame:
    whole = Backtest(study, DEFAULT_LEVELS)
    task = partial(fitted_once, whole) if work == "once" else partial(one_series, whole, work, names)
    parts = run_tasks(task, names, jobs, None)
    rows = pl.DataFrame([row for part in parts for row in part], infer_schema_length=None)
    return (rows.group_by("days", "arm", maintain_order=True).sum()).select(
        "days",
        "arm",
        forecast=pl.col("rows") / pl.col("readings"),
        score=pl.col("loss") / pl.col("rows"),
        coverage_90=pl.col("held") / pl.col("rows"),
        on_last_day=pl.col("late held") / pl.col("late"),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study")
    parser.add_argument("--series", help="with commas; default: all. The rest are still their fleet")
    parser.add_argument("--weather", choices=("forecast", "hindsight"))
    parser.add_argument("--only", default="", help=f"one of {', '.join(WORK)}, once, intervals")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args(arguments)
    study = load_study(options.study)
    settings = study.settings.model_copy(update={"weather": options.weather or study.settings.weather})
    study = replace(study, config=study.config.model_copy(update={"study": settings}))
    names = options.series.split(",") if options.series else list(study.meters)
    with pl.Config(tbl_rows=-1, float_precision=3, tbl_hide_column_data_types=True), one_blas_thread():
        for work in (work for work in (*WORK, "once") if options.only in work):
            print(f"{work}, {settings.weather} weather{', simulated data' * study.simulated}")
            print(scores(study, work, names, options.jobs), flush=True)
        if options.only in "intervals":
            analysis = ParameterIntervals(kind="parameter_intervals", arms=("any",))
            print("80% intervals, simulated data")
            print(analysis.coverage({"gam": GAM(), "gam_pooled": PooledGAM()}, options.jobs))


if __name__ == "__main__":
    main()
