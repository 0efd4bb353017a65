"""How often the paths' 90% intervals hold on real studies: for each day's peak, and for sums of ten series.

    python -m bench.path_coverage STUDY... [--arm blend] [--paths 200] [--store DIR]

Beside the paths are the same quantiles with independent rows, and with rows that move as one.
"""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from bench.harness import option_parser
from gridbench.engine import Study, forecast, load_study, simulate_study

GROUP = 10  # series in a sum
TARGET = (0.86, 0.94)
KINDS = ("paths", "independent", "as one")


def inside(values: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Return whether each actual lies in the 90% interval of (item, member) values."""
    low, high = np.quantile(values, [0.05, 0.95], axis=1, method="weibull")
    return (low <= actual) & (actual <= high)


def with_other_ranks(values: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Return (row, member) values in the order of each of `KINDS`."""
    return [values, random.permuted(values, axis=1), np.sort(values, axis=1)]


def group_coverage(study: Study, ids: list[str], arm: str, paths: int, store: Path | None) -> pl.DataFrame:
    """Return a line for each interval of some series, and of their sum, with whether each kind held."""
    found, random, total = [], np.random.default_rng(0), None
    for series_id in ids:
        (frame,) = forecast(
            study, arm, series_ids=[series_id], paths=paths, with_actuals=True, store=store, jobs=1
        ).values()
        step, zone = study.readings[series_id].grid.step, study.settings.timezone
        start, origin = (
            each.dt.convert_time_zone(zone).dt.date()
            for each in (pl.col("time") - pl.duration(microseconds=step), pl.col("origin"))
        )
        known = frame["actual"].gather_every(paths).is_not_null().to_numpy()
        rows = (
            frame.gather_every(paths)
            .filter(known)
            .select("origin", "time", "actual", ahead=(start - origin).dt.total_days())
        )
        kinds = with_other_ranks(frame["value"].to_numpy().reshape(-1, paths)[known], random)
        actual = rows["actual"].to_numpy()
        found.append(_lines("one period", rows["ahead"], kinds, actual))
        days = (
            rows.with_row_index()
            .group_by("origin", "ahead", maintain_order=True)
            .agg(pl.first("index"), pl.len())
        )
        starts, whole = days["index"].to_numpy().astype(int), days["len"].to_numpy() >= 0.9 * 86_400e6 / step
        peaks = [np.maximum.reduceat(each, starts)[whole] for each in (*kinds, actual)]
        found.append(_lines("daily peak", days["ahead"].filter(whole), peaks[:-1], peaks[-1]))
        if total is not None:
            pairs = total[0].with_row_index().join(rows.with_row_index(), ["origin", "time"])
            left, right = pairs["index"].to_numpy(), pairs["index_right"].to_numpy()
            rows = pairs.select("origin", "time", "ahead", pl.col("actual") + pl.col("actual_right"))
            kinds = [before[left] + own[right] for before, own in zip(total[1], kinds, strict=True)]
        total = rows, kinds
    if len(ids) == GROUP and total:
        found.append(_lines("sum of ten", total[0]["ahead"], total[1], total[0]["actual"].to_numpy()))
    return pl.concat(found)


def _lines(interval: str, ahead: pl.Series, kinds: list[np.ndarray], actual: np.ndarray) -> pl.DataFrame:
    held = {name: inside(values, actual) for name, values in zip(KINDS, kinds, strict=True)}
    return pl.DataFrame({"interval": interval, "ahead": ahead, **held})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("studies", nargs="*", type=Path)
    parser.add_argument("--arm", default="blend")
    parser.add_argument("--paths", type=int, default=200)
    parser.add_argument("--groups", type=int, help="use only this many groups of ten series from each study")
    parser.add_argument("--store", type=Path)
    options = parser.parse_args(arguments)
    if options.tiny:
        studies = [simulate_study(series=1, years=0.3, step=60, runs=False).study]
        options.arm, options.paths = "manual_heuristic", 5
    else:
        studies = list(map(load_study, options.studies))
    for study in studies:
        ids = list(study.meters)
        groups = islice((ids[at : at + GROUP] for at in range(0, len(ids), GROUP)), options.groups)
        lines = pl.concat(
            [group_coverage(study, own, options.arm, options.paths, options.store) for own in groups]
        )
        print(f"{study.name}{' (simulated)' * study.simulated}, {options.arm}: coverage of 90% intervals")
        for days, own in (("tomorrow", lines.filter(ahead=1)), ("every lead", lines)):
            for interval, *shares in own.group_by("interval").agg(pl.mean(*KINDS)).sort("interval").rows():
                figures = ", ".join(f"{name} {share:.1%}" for name, share in zip(KINDS, shares, strict=True))
                met = "" if interval == "one period" or TARGET[0] <= shares[0] <= TARGET[1] else "  MISSED"
                print(f"  {interval}, {days}: {figures}{met}")


if __name__ == "__main__":
    main()
