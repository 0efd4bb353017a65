"""The simulator, the switching detector and the closure audit: speed, and accuracy on injected faults.

Accuracy is measured on simulated fleets, and on real series too if --studies names a folder that holds the
studies `zones`, `feeders` and `stentaway`. Defaults were chosen on seeds under 100; these are others.
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bench import network_accuracy as accuracy
from bench.harness import Bench, Contender, close_to, option_parser
from gridbench.engine.jobs.closure import closure
from gridbench.engine.network.faults import FaultSettings
from gridbench.engine.network.injection import inject
from gridbench.engine.network.running import step_statistic
from gridbench.engine.network.switching.detector import find_spells
from gridbench.engine.simulation import simulate, simulate_study

FIRST_SEED = 100


def time_work(bench: Bench) -> None:
    series, years = (4, 0.2) if bench.tiny else (16, 1)
    if bench.wants(work := "speed: simulate 16 series for 3 years, to disk"):
        with tempfile.TemporaryDirectory() as folder:
            writing = Contender("gridbench", lambda: simulate(folder, series=series, years=3 * years), 2)
            bench.compare(work, [writing], repeats=3)
    if bench.wants(work := "speed: switching in a year of 16 linked Primaries (target: about 10 s)"):
        study = simulate_study(series=series, years=years, parents=False, generators=False, runs=False).study
        bench.compare(
            work, [Contender("gridbench", lambda: find_spells(study, jobs=bench.threads), bench.threads)]
        )
    if bench.wants(work := "speed: closure of 16 series for 3 years"):
        fleet = simulate_study(series=series, years=3 * years, runs=False).study
        bench.compare(
            work, [Contender("gridbench", lambda: closure(fleet, jobs=bench.threads), bench.threads)]
        )
    for size in (1_000,) if bench.tiny else (17_520, 175_200, 1_752_000):
        if bench.wants(work := f"speed: step statistic of {size:,} periods"):
            _time_step_statistic(bench, work, size)


def _time_step_statistic(bench: Bench, work: str, size: int) -> None:
    values = np.random.default_rng(0).normal(size=size)
    means = pl.col("value").rolling_mean(48)
    frame, step = pl.DataFrame({"value": values}), means.shift(-47) - means.shift(1)
    contenders = [
        Contender("gridbench", lambda: step_statistic(values, 48)[48:-48]),
        Contender("polars", lambda: frame.select(step).to_series().to_numpy()[48:-48]),
    ]
    bench.compare(work, contenders, agree=close_to(atol=1e-9), items=size, unit="period")


def detector_rows(bench: Bench, studies: Path | None) -> Iterator[tuple[str, accuracy.Row]]:
    size = {"series": 3, "years": 0.5} if bench.tiny else {"series": 16, "years": 2}
    fleet = simulate_study(**size, seed=FIRST_SEED, parents=False, generators=False, faults=False, members=11)
    for name, study in {
        **(accuracy.real_networks(studies) if studies else {}),
        "simulated": fleet.study,
    }.items():
        seeds = range(FIRST_SEED, FIRST_SEED + (1 if bench.tiny else 10 if len(study.meters) < 5 else 3))
        yield f"{name}: with links", accuracy.detector_row(study, seeds)
        yield f"{name}: without links", accuracy.detector_row(study, seeds, links=False)
        yield f"{name}: flat, in mid-period", accuracy.detector_row(study, seeds, flat=True)
        yield f"{name}: live, once settled", accuracy.detector_row(study, seeds[::3], live=True)
        yield (
            f"{name}: live, while going on",
            accuracy.early_warning_row(study, FIRST_SEED, 3 if bench.tiny else 120),
        )


def monitor_rows(bench: Bench, studies: Path | None) -> Iterator[tuple[str, accuracy.Row]]:
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if bench.tiny else 20))
    if studies:
        zones, feeders = accuracy.real_networks(studies).values()
        for hidden in (1, 3):
            parents = [(accuracy.real_supply_point(zones, 6, hidden, seed), seed) for seed in seeds]
            yield f"US zones: 6 metered, {hidden} not", accuracy.monitor_row(parents)
        switched = [(inject(zones, FaultSettings(transfers=1.5, seed=seed)).study, seed) for seed in seeds]
        parents = [(accuracy.real_supply_point(study, 6, 1, seed), seed) for study, seed in switched]
        yield "US zones: 1 not, with switching", accuracy.monitor_row(parents)
        # Stentaway shares only months with the other two.
        pair = {name: meter for name, meter in feeders.meters.items() if name != "stentaway"}
        parents = [
            (accuracy.real_supply_point(replace(feeders, meters=pair), 1, 1, seed), seed) for seed in seeds
        ]
        yield "GB feeders: 1 metered, 1 not", accuracy.monitor_row(parents)
    sound_meters = {"transfers": 1.5, "gaps": 2, "stuck_runs": 0.5}
    options = {"series": 8, "years": 1.5 if bench.tiny else 3, "runs": False, "faults": sound_meters}
    yield (
        "simulated",
        accuracy.monitor_row([(simulate_study(**options, seed=seed).study, seed) for seed in seeds]),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--studies", type=Path, metavar="DIR", help="the folder of real studies")
    options = parser.parse_args(arguments)
    bench = Bench(options)
    measures = {"accuracy of the detector": detector_rows, "accuracy of the monitor": monitor_rows}
    wanted = [work for work in measures if bench.wants(work)]
    for work in wanted:
        print(f"Running {work}", file=sys.stderr)
        print(f"\n{work}")
        for name, row in measures[work](bench, options.studies):
            print(f"{name:36}", ", ".join(f"{key} {value:.4g}" for key, value in row.items()), flush=True)
    time_work(bench)
    if bench.comparisons or not wanted:
        bench.finish()


if __name__ == "__main__":
    main()
