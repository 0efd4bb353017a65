"""Whole commands that run the built-in arms on simulated fleets, each from an empty store."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from bench.commands import command, describe, headline_scores, write_settings
from bench.harness import Bench, option_parser, positive
from gridbench.engine.arms.catalogue import STANDARD_ARMS
from gridbench.engine.simulation import FleetSettings, simulate

Work = Callable[[Bench, str, Path], None]


def fleet(bench: Bench, folder: Path, series: int, days: int | None = None) -> Path:
    """Three years of readings, 51-member weather runs, and daily 14-day origins over the last year."""
    settings = FleetSettings(series=1, years=0.5, members=3) if bench.tiny else FleetSettings(series=series)
    days = 2 if bench.tiny else days
    study = folder / f"study_{settings.series}_{days}"
    if not study.exists():
        simulate(study, **settings.model_dump(include={"series", "years", "members"}))
        table = settings.study.model_dump(include={"timezone", "holidays", "first_origin", "last_origin"})
        if days:
            table["first_origin"] = max(table["first_origin"], table["last_origin"] - timedelta(days - 1))
        arms: dict[str, dict[str, object]] = {"arms.boosted_weekly": {"model": "boosted", "refit": "weekly"}}
        if bench.tiny:
            arms["arms.boosted_published"] = {"model": "boosted_published", "rounds": 2, "window": "14d"}
        write_settings(study, {"study": table | {"simulated": True}, **arms})
    return study


def scoring(arms: str, target: str) -> Work:
    def work(bench: Bench, name: str, folder: Path) -> None:
        arguments = ["score", fleet(bench, folder, 16), "--arms", arms]
        ours = command("gridbench", arguments, folder / "out", bench.threads)
        notes = bench.compare(name, [ours], repeats=3).notes
        notes.update({arm: describe(row) for arm, row in headline_scores(folder / "out").items()})
        notes["Target on two cores"] = target

    return work


def demo(bench: Bench, name: str, folder: Path) -> None:
    arms = "manual_heuristic" if bench.tiny else "all"
    ours = command("gridbench", ["score", "--demo", "--arms", arms], folder / "out", bench.threads)
    bench.compare(name, [ours], repeats=3).notes["Target on two cores"] = "30 s"


def boosted(bench: Bench, name: str, folder: Path) -> None:
    """Both are scored alone. Stages warm up before the first origin, so few days flatter the recipe."""
    study = fleet(bench, folder, bench.threads, bench.options.days)  # a series for each thread
    ours, recipe = (
        command(arm, ["score", study, "--arms", arm], folder / arm, bench.threads)
        for arm in ("boosted_weekly", "boosted_published")
    )
    if not bench.tiny:
        ours.run()  # compiles; the recipe is too slow to run twice
    notes = bench.compare(name, [ours, replace(recipe, target=50)], repeats=1, warm_up=False).notes
    fast, slow = (headline_scores(folder / each.name)[each.name] for each in (ours, recipe))
    assert fast["rows"] == slow["rows"], "the two arms were scored on different rows"
    notes.update({ours.name: describe(fast), recipe.name: describe(slow)})
    notes["Score against the recipe's (target: at most +1%)"] = f"{fast['score'] / slow['score'] - 1:+.2%}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--days", type=positive, help="of origins for the published recipe; default a year")
    bench = Bench(parser.parse_args(arguments))
    every: dict[str, Work] = {
        "gam_members, 16 simulated series": scoring("gam_members", "about 10 s"),
        "The standard arms, 16 simulated series": scoring(",".join(STANDARD_ARMS), "about 120 s, in 4 GiB"),
        "The demo (simulated)": demo,
        "boosted beside the published recipe, weekly refits (simulated)": boosted,
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, work in every.items():
            if bench.wants(name):
                work(bench, name, Path(folder))
    bench.finish()


if __name__ == "__main__":
    main()
