"""Each kernel beside its fastest peers, on the same simulated arrays, in memory."""

import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from bench.harness import Bench, Contender, close_to
from gridbench import kernels
from gridbench.engine.core.levels import cell_widths, normal_quantiles
from gridbench.engine.study.settings import DEFAULT_LEVELS
from gridbench.kernels.compiling import kernel
from gridbench.kernels.kalman import KalmanModel
from gridbench.kernels.passthrough import TOLERANCE
from gridbench.kernels.threads import in_parallel

LEVELS = np.array(DEFAULT_LEVELS)
WEIGHTS = cell_widths(LEVELS)
BAND = normal_quantiles(LEVELS)
MEMBERS = 51
YEAR = 365 * 672  # rows in a year of daily 14-day forecasts of one half-hourly series


def in_chunks(
    work: Callable[[slice], np.ndarray], shape: tuple[int, ...], chunk: int, threads: int
) -> np.ndarray:
    """Give a peer what the kernels have: chunks of its first axis that fit the cache, and threads."""
    result = np.empty(shape)

    def part(start: int, stop: int) -> None:
        for first in range(start, stop, chunk):
            result[first : first + chunk] = work(slice(first, first + chunk))

    in_parallel(part, shape[0], chunk, threads)
    return result


@kernel
def _read(words: np.ndarray) -> int:
    seen = np.uint64(0)
    for index in range(len(words)):
        seen |= words[index]
    return int(seen)


def pinball(bench: Bench, work: str) -> None:
    os.environ["POLARS_MAX_THREADS"] = str(bench.threads)  # read once, on import
    import polars as pl
    import scoringrules

    groups, size = (4, 100) if bench.tiny else (208, 15_866)
    rows, random = groups * size, np.random.default_rng(0)
    table = random.standard_normal((len(LEVELS) + 1, rows), np.float32)
    quantiles, actual = table[1:], table[0]
    quantiles += BAND[:, None]
    columns = {f"q{level}": values for level, values in zip(LEVELS, quantiles, strict=True)}
    frame = pl.DataFrame({"group": np.arange(rows, dtype=np.uint32) // size, "actual": actual, **columns})
    losses = []
    for level, name in zip(LEVELS.tolist(), columns, strict=True):
        error = pl.col("actual") - pl.col(name)
        losses.append(pl.max_horizontal(error * level, error * (level - 1)).alias(name))
    query = frame.lazy().set_sorted("group").select("group", *losses).group_by("group").sum().sort("group")
    offsets, words = np.arange(groups + 1) * size, table.ravel().view(np.uint64)

    def with_scoringrules(group: slice) -> np.ndarray:
        part = slice(group.start * size, group.stop * size)
        levels = LEVELS.astype(np.float32)[:, None]
        return scoringrules.quantile_score(actual[part], quantiles[:, part], levels, backend="numpy").sum(1)

    threads = bench.threads
    ours = partial(kernels.pinball_totals, quantiles, actual, LEVELS, offsets, threads)
    read = partial(in_parallel, lambda start, stop: _read(words[start:stop]), len(words), 64, threads)
    contenders = [
        Contender("gridbench", ours, threads, lambda totals: totals.losses),
        *(
            Contender(
                f"polars, {engine}",
                partial(query.collect, engine=engine),
                pl.thread_pool_size(),
                lambda totals: totals.drop("group").to_numpy(),
                target=4,
            )
            for engine in ("streaming", "in-memory")
        ),
        Contender("scoringrules", partial(in_chunks, with_scoringrules, (groups, 11), 1, threads), threads),
        Contender("only reading the arrays", read, threads, answer=None, target=1 / 1.5),
    ]
    bench.compare(work, contenders, close_to(1e-4), rows, repeats=15)


def weather_like(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Responses and offsets whose spreads follow the day and grow with lead. No row is trivial."""
    random, period = np.random.default_rng(0), np.arange(rows)
    lead = period % 672 / 672
    sun = np.maximum(np.sin(2 * np.pi * period / 48), 0)
    days = random.standard_normal((2, MEMBERS, rows // 48 + 2))
    into = period % 48 / 48
    warmth, cloud = days[..., period // 48] * np.sqrt(1 - into) + days[..., period // 48 + 1] * np.sqrt(into)
    responses = (0.05 + 0.5 * lead) * warmth + 1.5 * sun * np.tanh(cloud * (0.3 + lead) + 0.5)
    return responses.astype(np.float32), np.outer(BAND, 0.7 + 0.5 * lead + 0.3 * sun).astype(np.float32)


def independent(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's hard case: members about as wide as the band, and no row like its neighbour."""
    random = np.random.default_rng(0)
    responses = random.standard_normal((MEMBERS, rows)) * random.uniform(0.3, 2, rows)
    return responses.astype(np.float32), np.outer(BAND, random.uniform(0.5, 1.5, rows)).astype(np.float32)


def pass_through(make: Callable[[int], tuple[np.ndarray, np.ndarray]], bench: Bench, work: str) -> None:
    rows, threads = 600 if bench.tiny else YEAR, bench.threads
    responses, offsets = make(rows)
    by_row, offsets_by_row = responses.T.copy(), offsets.T.copy()
    ranks = (LEVELS * MEMBERS * len(LEVELS)).astype(int)

    def atoms(part: slice) -> np.ndarray:
        return (offsets_by_row[part, :, None] + by_row[part, None, :]).reshape(-1, MEMBERS * len(LEVELS))

    def sort_only(part: slice) -> np.ndarray:
        values = atoms(part)
        values.sort()
        return values[:, ranks]

    def weighted(part: slice) -> np.ndarray:
        values = atoms(part)
        order = values.argsort()
        reached = np.repeat(WEIGHTS / MEMBERS, MEMBERS)[order].cumsum(axis=1)
        places = np.stack([(reached >= level - TOLERANCE).argmax(axis=1) for level in LEVELS], axis=1)
        return np.take_along_axis(values, np.take_along_axis(order, places, 1), 1)

    ours = partial(kernels.pass_through, responses, offsets, WEIGHTS, LEVELS, threads)
    chunked = partial(in_chunks, shape=(rows, len(LEVELS)), chunk=500, threads=threads)
    contenders = [
        Contender("gridbench", ours, threads, np.transpose),
        Contender("np.sort, ignoring weights", partial(chunked, sort_only), threads, answer=None, target=2),
        Contender("np.argsort, with weights", partial(chunked, weighted), threads),
    ]
    bench.compare(work, contenders, np.testing.assert_array_equal, rows)


def crps(bench: Bench, work: str) -> None:
    import properscoring
    import scoringrules

    rows, threads = 600 if bench.tiny else YEAR, bench.threads
    draws = np.random.default_rng(0).standard_normal((MEMBERS + 1, rows), np.float32)
    members, actual = draws[1:], draws[0]
    by_row = members.T.copy()

    def plain(part: slice) -> np.ndarray:
        return properscoring.crps_ensemble(actual[part], by_row[part])

    def made_fair(scores: np.ndarray) -> np.ndarray:
        """properscoring has no fair form; the two differ only in what divides the members' distances."""
        error = np.abs(members - actual).mean(axis=0, dtype=np.float64)
        return error - (error - scores) * MEMBERS / (MEMBERS - 1)

    def fair(part: slice) -> np.ndarray:
        return scoringrules.crps_ensemble(actual[part], by_row[part], estimator="pwm", backend="numba")

    chunked = partial(in_chunks, shape=(rows,), chunk=4000, threads=threads)
    contenders = [
        Contender("gridbench", partial(kernels.fair_crps, members, actual, threads), threads),
        Contender("properscoring", partial(chunked, plain), threads, made_fair, target=4),
        Contender("scoringrules, numba", partial(chunked, fair), threads),
    ]
    bench.compare(work, contenders, close_to(1e-4, 1e-5), rows, repeats=15)


def quantiles(bench: Bench, work: str) -> None:
    rows, threads = 600 if bench.tiny else YEAR, bench.threads
    members = np.random.default_rng(0).standard_normal((MEMBERS, rows), np.float32)
    by_row = members.T.copy()
    below, beyond = np.divmod(LEVELS * (MEMBERS - 1), 1)

    def by_sorting(part: slice) -> np.ndarray:
        ranked = np.sort(by_row[part])
        return ranked[:, below.astype(int)] * (1 - beyond) + ranked[:, below.astype(int) + 1] * beyond

    chunked = partial(in_chunks, shape=(rows, len(LEVELS)), chunk=2000, threads=threads)
    contenders = [
        Contender(
            "gridbench", partial(kernels.member_quantiles, members, LEVELS, threads), threads, np.transpose
        ),
        Contender("np.sort", partial(chunked, by_sorting), threads),
        Contender(
            "np.quantile", partial(chunked, lambda part: np.quantile(by_row[part], LEVELS, 1).T), threads
        ),
    ]
    bench.compare(work, contenders, close_to(1e-5, 1e-6), rows)


def kalman(bench: Bench, work: str) -> None:
    import simdkalman
    from statsmodels.tsa.statespace import kalman_filter as statespace

    steps, series = (50, 4) if bench.tiny else (3 * 365 * 48, 64)
    random, model = np.random.default_rng(0), KalmanModel()
    residuals = random.standard_normal((steps, series)) + 0.1 * random.standard_normal(
        (steps, series)
    ).cumsum(0)
    residuals[random.random(residuals.shape) < 0.02] = np.nan
    by_series = residuals.T.copy()
    transition = np.diag([1, model.persistence])
    shocks = np.diag([model.level_variance, model.transient_variance])
    prior = np.diag([model.first_level_variance, model.transient_variance / (1 - model.persistence**2)])
    design, noise = np.ones((1, 2)), np.full((1, 1), model.noise_variance)

    def with_statsmodels(readings: np.ndarray) -> np.ndarray:
        matrices = {"design": design, "obs_cov": noise, "transition": transition, "state_cov": shocks}
        system = statespace.KalmanFilter(1, 2, selection=np.eye(2), **matrices)
        system.bind(readings)
        system.initialize_known(np.zeros(2), prior)
        unneeded = statespace.MEMORY_CONSERVE & ~statespace.MEMORY_NO_FILTERED_MEAN
        return system.filter(conserve_memory=unneeded).filtered_state

    def with_simdkalman() -> np.ndarray:
        wanted = {"smoothed": False, "filtered": True, "covariances": False, "observations": False}
        system = simdkalman.KalmanFilter(transition, shocks, design, noise)
        return system.compute(by_series, 0, np.zeros(2), prior, **wanted).filtered.states.mean

    # Both peers hold the interpreter's lock, so all three get one thread.
    contenders = [
        Contender(
            "gridbench", partial(kernels.kalman_filter, residuals, model, 1), 1, lambda x: np.stack(x).T
        ),
        Contender(
            "statsmodels",
            lambda: [with_statsmodels(readings) for readings in by_series],
            answer=lambda states: np.swapaxes(states, 1, 2),
            target=100,
        ),
        Contender("simdkalman", with_simdkalman, target=100),
    ]
    bench.compare(work, contenders, close_to(1e-6, 1e-6), steps * series, "step", repeats=3)


def bootstrap(bench: Bench, work: str) -> None:
    contrasts, replicates, blocks = (20, 200, 13) if bench.tiny else (1600, 20_000, 13)
    random, threads, tails = np.random.default_rng(1), bench.threads, np.array([0.025, 0.975])
    counts = random.integers(5000, 20_000, (contrasts, blocks)).astype(float)
    sums = counts * random.standard_normal(counts.shape)
    # The kernel keeps its draws between calls, so NumPy's are not timed either.
    drawn = np.random.default_rng(0).integers(blocks, size=(replicates, blocks))
    times = (drawn == np.arange(blocks)[:, None, None]).sum(axis=2).astype(float)
    below, beyond = np.divmod(tails * (replicates - 1), 1)

    def ratios(part: slice) -> np.ndarray:
        totals = sums[part] @ times
        return np.divide(totals, counts[part] @ times, out=totals)

    def by_sorting(part: slice) -> np.ndarray:
        ranked = ratios(part)
        ranked.sort()
        return ranked[:, below.astype(int)] * (1 - beyond) + ranked[:, below.astype(int) + 1] * beyond

    def by_quantile(part: slice) -> np.ndarray:
        return np.quantile(ratios(part), tails, axis=1, overwrite_input=True).T

    def chunked(limits: Callable[[slice], np.ndarray]) -> np.ndarray:
        with threadpool_limits(1):  # the chunks already use every thread
            return in_chunks(limits, (contrasts, 2), 16, threads)

    ours = partial(kernels.block_bootstrap, sums, counts, tails, replicates, 0, threads)
    contenders = [
        Contender("gridbench", ours, threads),
        Contender("matrix product, np.quantile", partial(chunked, by_quantile), threads, target=2),
        Contender("matrix product, np.sort", partial(chunked, by_sorting), threads, target=2),
    ]
    bench.compare(work, contenders, close_to(0, 1e-12), contrasts * replicates, "replicate")


def path_scores(name: str, bench: Bench, work: str) -> None:
    import scoringrules

    days, periods, threads = 3 if bench.tiny else 3000, 48, bench.threads
    random = np.random.default_rng(0)
    by_day = random.standard_normal((days, MEMBERS + 1, periods), np.float32).cumsum(axis=2)
    actual, members = np.ascontiguousarray(by_day[:, 0]), np.ascontiguousarray(by_day[:, 1:])
    by_member, offsets = (
        np.ascontiguousarray(members.swapaxes(0, 1)).reshape(MEMBERS, -1),
        np.arange(days + 1) * periods,
    )
    peer = (
        partial(scoringrules.es_ensemble, estimator="fair")
        if name == "energy_score"
        else scoringrules.vs_ensemble
    )

    def with_scoringrules(backend: str) -> np.ndarray:
        return in_chunks(lambda part: peer(actual[part], members[part], backend=backend), (days,), 2, threads)

    ours = partial(getattr(kernels, name), by_member, actual.ravel(), offsets, threads)
    contenders = [
        Contender("gridbench", ours, threads),
        *(
            Contender(f"scoringrules, {backend}", partial(with_scoringrules, backend), threads, target=4)
            for backend in ("numpy", "numba")[: 1 if bench.tiny else 2]
        ),
    ]
    bench.compare(work, contenders, close_to(1e-4), days, "day", repeats=3)


WORK: dict[str, Callable[[Bench, str], None]] = {
    "Pinball totals, 3.3 million rows × 11 levels": pinball,
    "Pass-through of 51 × 11 atoms, weather-like rows": partial(pass_through, weather_like),
    "Pass-through of 51 × 11 atoms, independent rows": partial(pass_through, independent),
    "Fair CRPS of 51 members": crps,
    "Energy score of 51 members × 48 periods": partial(path_scores, "energy_score"),
    "Variogram score of 51 members × 48 periods": partial(path_scores, "variogram_score"),
    "Sample quantiles of 51 members": quantiles,
    "Kalman filter, 64 series × 3 years": kalman,
    "Bootstrap, 1,600 contrasts × 20,000 replicates": bootstrap,
}


def main(arguments: Sequence[str] | None = None) -> None:
    bench = Bench.from_arguments(__doc__, arguments)
    for work, compare in WORK.items():
        if bench.wants(work):
            compare(bench, work)
    bench.finish()


if __name__ == "__main__":
    main()
