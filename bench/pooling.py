"""The pooled solve beside cvxpy and at scale, and a year of the neural arm, on simulated fleets.

Accuracy on a real study is measured by bench.pooling_accuracy.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.harness import GRIDBENCH, Bench, Contender, close_to, run_process
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.models.gam.elimination import SeriesEquations
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.gam.pool_member import MeanLayout, PoolMember
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.simulation import simulate, simulate_study

_PRIMARIES = {"parents": False, "generators": False, "mva_share": 0, "runs": False}
Solved = tuple[np.ndarray, list[np.ndarray]]  # the mean, and each series' parameters
_TINY = PooledGAM(heating=((3, 15.5),), cooling=())


def equations(model: PooledGAM, series: int, tiny: bool) -> list[tuple[str, PoolMember]]:
    study = simulate_study(
        series=series, years=0.3 if tiny else 2, step=60 if tiny else 30, **_PRIMARIES
    ).study
    backtest, readings = Backtest(study, [0.5]), next(iter(study.readings.values()))
    end = readings.grid.time(readings.stop)
    return [(name, PoolMember.of(model, backtest.series(name).view(end), end)) for name in study.meters]


def beside_cvxpy(bench: Bench, series: int, small: bool) -> None:
    """Clarabel's one pass leaves parameters up to 1e-3 out, so where it is raced, objectives are compared.

    On the small fleet it takes a second pass from its own answer, and every parameter is compared.
    """
    from tests.joint_fits import joint_fit

    model = _TINY if bench.tiny else PooledGAM()
    pool, layout = equations(model, series, bench.tiny), MeanLayout()
    for _, columns in pool:
        layout.admit(columns, model.penalties)

    def members() -> list[SeriesEquations]:
        return [columns.equations(model.penalties, layout.places) for _, columns in pool]

    def ours() -> Solved:
        mean = model.learn(lambda: iter(pool)).mean
        return mean, [member.solve_given(mean) for member in members()]

    def general() -> Solved:
        first: Solved = joint_fit(members(), layout.ridge, "CLARABEL")
        return joint_fit(members(), layout.ridge, "CLARABEL", first) if small else first

    def parameters(solved: Solved) -> np.ndarray:
        return np.concatenate([c.theta(x) / c.size for (_, c), x in zip(pool, solved[1], strict=True)])

    def objective(solved: Solved) -> float:
        mean, thetas = solved
        return float(layout.ridge @ mean**2) + sum(
            float(x @ (m.gram @ x - 2 * m.moments) + m.pulls @ (x - mean[m.places]) ** 2)
            for m, x in zip(members(), thetas, strict=True)
        )

    answer, agree = (parameters, close_to(0, 1e-6)) if small else (objective, close_to(1e-6))
    theirs = Contender(
        "cvxpy (Clarabel)",
        general,
        threads=bench.threads,
        answer=answer,
        target=None if small else 20,
    )
    work = f"The solve: {series} series, from their normal equations"
    contenders = [Contender("gridbench", ours, answer=answer), theirs]
    found = bench.compare(work, contenders, agree, series, "series", 1)
    if small:
        gap = np.abs(parameters(ours()) - parameters(general())).max()
        found.notes["largest difference in a parameter, as a share of the series' size"] = f"{gap:.1e}"


def solve_many(series: int, tiny: bool) -> None:
    """Sixteen series' equations go round, each time with its own noise, so that making them is not timed."""
    model = _TINY if tiny else PooledGAM()
    pool, random = equations(model, min(series, 16), tiny), np.random.default_rng(0)

    def stream() -> Iterator[tuple[str, PoolMember]]:
        for name, columns in islice(cycle(pool), series):
            change = random.normal(0, 0.003, len(columns.moments))
            yield name, replace(columns, moments=columns.moments + columns.gram @ change)

    shared = model.learn(stream)
    for _, columns in stream():
        columns.equations(model.penalties, shared.places).solve_given(shared.mean)


def at_scale(bench: Bench) -> None:
    series = 2 if bench.tiny else 2500
    command = [sys.executable, "-c", f"import bench.pooling as b; b.solve_many({series}, {bench.tiny})"]
    contender = Contender("gridbench", lambda: run_process(command, 1), answer=None)
    found = bench.compare(
        f"At scale: one joint solve of {series:,} series, from their normal equations",
        [contender],
        None,
        series,
        "series",
        1,
        warm_up=False,
    )
    found.notes["target"] = "about 60 s, in 4,096 MiB"


def from_readings(bench: Bench, series: int) -> None:
    """Each series' fits in three months running. The first also makes two years of Gram matrices."""
    years, step = (0.4, 60) if bench.tiny else (2.2, 30)
    study = simulate_study(series=series, years=years, step=step, **_PRIMARIES).study
    readings, costs = next(iter(study.readings.values())), {}

    def fits(name: str, model: GAM) -> Contender:
        def run() -> None:
            backtest, seconds = Backtest(study, [0.5]), np.zeros(3)
            for series_id in study.meters:
                task = backtest.series(series_id)
                last = task.view(readings.grid.time(readings.stop))
                for month in range(3):
                    began = time.process_time()
                    model.fitted(last.at(last.month_start(2 - month)))
                    seconds[month] += time.process_time() - began
                task.close()
            first, later = 1000 * seconds[0] / series, 1000 * seconds[1:].mean() / series
            costs[f"{name}, CPU ms a series"] = f"{first:.0f} for the first fit, {later:.1f} for a refit"

        return Contender(name, run, answer=None)

    contenders = [fits("gam_pooled", _TINY if bench.tiny else PooledGAM()), fits("gam", GAM())]
    work = f"From readings: three monthly fits of {series} series"
    bench.compare(work, contenders, None, series, "series", 1, warm_up=False).notes.update(costs)


def neural_year(bench: Bench) -> None:
    with TemporaryDirectory() as folder:
        study = Path(folder) / "study"
        simulate(study, series=16, years=3)
        command = [*GRIDBENCH, "score", study, "--arms", "neural"]
        contender = Contender("gridbench", lambda: run_process(command), bench.threads, answer=None)
        found = bench.compare(
            "Neural: a year of monthly refits, 16 series", [contender], repeats=1, warm_up=False
        )
    found.notes["target"] = "about 300 s on two cores"


def main(arguments: Sequence[str] | None = None) -> None:
    bench = Bench.from_arguments(__doc__, arguments)
    if bench.wants("the solve"):
        beside_cvxpy(bench, 2 if bench.tiny else 3, small=True)
    if bench.wants("the solve") and not bench.tiny:
        beside_cvxpy(bench, 16, small=False)
    if bench.wants("at scale"):
        at_scale(bench)
    if bench.wants("from readings"):
        for series in (2,) if bench.tiny else (50, 200):
            from_readings(bench, series)
    if bench.wants("neural") and not bench.tiny:  # it has no small form: JAX's compiler alone takes seconds
        neural_year(bench)
    bench.finish()


if __name__ == "__main__":
    main()
