"""The pooled solve beside cvxpy and at scale, and a year of the neural arm, on simulated fleets.

Accuracy on a real study is measured by bench.pooling_accuracy.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.harness import GRIDBENCH, Bench, Contender, close_to, run_process
from gridbench.engine.arms.elimination import Member
from gridbench.engine.arms.pooled import Pooled
from gridbench.engine.arms.pooled_columns import Columns, Layout
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.simulation import simulate, simulate_study

_PRIMARIES = {"parents": False, "generators": False, "mva_share": 0, "runs": False}
Solved = tuple[np.ndarray, list[np.ndarray]]  # the mean, and each series' parameters
_TINY = Pooled(heating=((3, 15.5),), cooling=())


def equations(model: Pooled, series: int, tiny: bool) -> list[tuple[str, Columns]]:
    study = simulate_study(
        series=series, years=0.3 if tiny else 2, step=60 if tiny else 30, **_PRIMARIES
    ).study
    backtest, readings = Backtest(study, [0.5]), next(iter(study.readings.values()))
    time = readings.grid.time(readings.stop)
    return [(name, Columns.of(model, backtest.series(name).view(time), time)) for name in study.meters]


def beside_cvxpy(bench: Bench, series: int, small: bool) -> None:
    """At full size Clarabel stops short, and warns that it has, so objectives are compared there."""
    from tests.joint_fits import joint_fit

    model = _TINY if small else Pooled()
    pool, layout = equations(model, series, small), Layout()
    for _, columns in pool:
        layout.admit(columns, model.penalties)

    def members() -> list[Member]:
        return [columns.member(model.penalties, layout.places) for _, columns in pool]

    def ours() -> Solved:
        mean = model.learn(lambda: iter(pool)).mean
        return mean, [member.given(mean) for member in members()]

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
        lambda: joint_fit(members(), layout.ridge, "CLARABEL"),
        threads=bench.threads,
        answer=answer,
        target=None if small else 20,
    )
    work = f"The solve: {series} series, from their normal equations"
    bench.compare(work, [Contender("gridbench", ours, answer=answer), theirs], agree, series, "series", 3)


def solve_many(series: int, tiny: bool) -> None:
    """Sixteen series' equations go round, each time with its own noise, so that making them is not timed."""
    model = _TINY if tiny else Pooled()
    pool, random = equations(model, min(series, 16), tiny), np.random.default_rng(0)

    def stream() -> Iterator[tuple[str, Columns]]:
        for name, columns in islice(cycle(pool), series):
            change = random.normal(0, 0.003, len(columns.moments))
            yield name, replace(columns, moments=columns.moments + columns.gram @ change)

    shared = model.learn(stream)
    for _, columns in stream():
        columns.member(model.penalties, shared.places).given(shared.mean)


def at_scale(bench: Bench) -> None:
    series = 2 if bench.tiny else 2500
    command = [sys.executable, "-c", f"import bench.pooling as b; b.solve_many({series}, {bench.tiny})"]
    contender = Contender("gridbench", lambda: run_process(command, 1), answer=None)
    found = bench.compare(
        f"At scale: {series:,} series", [contender], None, series, "series", 1, warm_up=False
    )
    found.notes["target"] = "about 60 s, in 4,096 MiB"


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
        beside_cvxpy(bench, 2, small=True)
    if bench.wants("the solve") and not bench.tiny:
        beside_cvxpy(bench, 16, small=False)
    if bench.wants("at scale"):
        at_scale(bench)
    if bench.wants("neural") and not bench.tiny:  # it has no small form: JAX's compiler alone takes seconds
        neural_year(bench)
    bench.finish()


if __name__ == "__main__":
    main()
