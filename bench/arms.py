"""Whole commands that run the built-in arms on simulated fleets, each from an empty store."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from bench.commands import command, describe, headline_scores, write_settings
from bench.harness import Bench, option_parser, positive
from gridbench.engine.catalogue import STANDARD_ARMS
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
        write_settings(study, {"study": table, **arms})
    return study


def scoring(arms: str) -> Work:
    def work(bench: Bench, name: str, folder: Path) -> None:
        arguments = ["score", fleet(bench, folder, 16), "--arms", arms]
        ours = command("gridbench", arguments, folder / "out", bench.threads)
        notes = bench.compare(name, [ours], repeats=3).notes
        notes.update({arm: describe(row) for arm, row in headline_scores(folder / "out").items()})

    return work


def demo(bench: Bench, name: str, folder: Path) -> None:
    arms = "manual_heuristic" if bench.tiny else "all"
    ours = command("gridbench", ["score", "--demo", "--arms", arms], folder / "out", bench.threads)
    bench.compare(name, [ours], repeats=3)


def boosted(bench: Bench, name: str, folder: Path) -> None:
    """The recipe needs most of an hour for a year, so it is timed on `--days` and scaled up. Its last fits
    are its largest, which flatters gridbench by up to a fifth. Both are scored on those days."""
    days, series = bench.options.days, bench.threads  # a series for each thread
    ours, few, recipe = (
        command(
            arm, ["score", fleet(bench, folder, series, span), "--arms", arm], folder / out, bench.threads
        )
        for arm, span, out in (
            ("boosted_weekly", None, "year"),
            ("boosted_weekly", days, "boosted_weekly"),
            ("boosted_published", days, "boosted_published"),
        )
    )
    few.run()  # also compiles; the recipe is too slow to run twice
    # However the days fall in their weeks, the recipe makes at most this many of a year's 53 fits.
    share = min((days + 5) // 7 + 1, 53) / 53
    notes = bench.compare(
        name, [ours, replace(recipe, target=50, share=share)], repeats=1, warm_up=False
    ).notes
    fast, slow = (headline_scores(folder / each.name)[each.name] for each in (few, recipe))
    assert fast["rows"] == slow["rows"], "the two arms were scored on different rows"
    notes.update({ours.name: describe(fast), recipe.name: describe(slow)})
    notes["Score against the recipe's (target: at most +1%)"] = f"{fast['score'] / slow['score'] - 1:+.2%}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--days", type=positive, default=15, help="of origins for the published recipe")
    bench = Bench(parser.parse_args(arguments))
    every: dict[str, Work] = {
        "gam_members, 16 simulated series": scoring("gam_members"),
        "The standard arms, 16 simulated series": scoring(",".join(STANDARD_ARMS)),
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
