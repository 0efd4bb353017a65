"""What verdicts cost a large fleet: the best set and contrasts, and the nightly history with its alarms."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bench.harness import Bench, Contender
from gridbench.engine import Results, score, simulate_study
from gridbench.engine.contrasts.judging import judge
from gridbench.engine.contrasts.settings import default_contrasts
from gridbench.engine.jobs.alarms import Tolerances, alarms
from gridbench.engine.jobs.history import add_to_history

_ARMS = {f"spread_{n}": {"model": "manual_heuristic", "spread": 1 + n / 10} for n in range(7)}


def fleet_of(results: Results, size: int) -> Results:
    """Return the results of one series as those of a fleet, with noise in each one's blocks."""
    totals, random = results.totals, np.random.default_rng(0)
    ids = tuple(f"s{n:04}" for n in range(size))

    def noisy(sums: np.ndarray) -> np.ndarray:
        return sums * random.uniform(0.8, 1.2, (len(sums), size, 1, sums.shape[-1]))

    blocks = {
        scheme: replace(
            kept, sums={"score": noisy(kept.sums["score"])}, counts=kept.counts.repeat(size, axis=0)
        )
        for scheme, kept in totals.blocks.items()
    }
    by_arm = {name: getattr(totals, name).repeat(size, 1) for name in ("sums", "weekly", "omitted", "copies")}
    alone = {name: getattr(totals, name).repeat(size) for name in ("capacity", "limit", "generator")}
    freshness = results.freshness.drop("series_id").join(pl.DataFrame({"series_id": ids}), how="cross")
    return replace(
        results, totals=replace(totals, series=ids, blocks=blocks, **by_arm, **alone), freshness=freshness
    )


def measure(bench: Bench, results: Results, out: Path) -> None:
    totals, tolerances = results.totals, Tolerances(worse_by=0.1, coverage_within=0.05)

    def night() -> None:
        totals.weekly[:, :, -1] *= 1.001  # so that every record is written again
        history = add_to_history(results, out)
        for arm in totals.arms:
            list(alarms(arm, results, history, tolerances))

    size = f"{len(totals.arms)} arms, {len(totals.series):,} series, {totals.weekly.shape[2]} weeks"
    for name, work in (
        ("best set and contrasts", lambda: judge(totals, default_contrasts(totals.arms), {}, chosen=False)),
        ("history and alarms", night),
    ):
        bench.compare(f"{name}: {size}", [Contender("gridbench", work, bench.threads, None)], repeats=5)


def main(arguments: Sequence[str] | None = None) -> None:
    bench = Bench.from_arguments(__doc__, arguments)
    for years in (0.6,) if bench.tiny else (0.66, 2):  # short spans keep daily totals, and long ones monthly
        study = simulate_study(series=1, years=years, step=60, runs=False).study
        with tempfile.TemporaryDirectory() as out:
            measure(bench, fleet_of(score(study, _ARMS), 5 if bench.tiny else 2500), Path(out))
    bench.finish()


if __name__ == "__main__":
    main()
