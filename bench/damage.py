"""What five wild readings, or a wrong spell, in each series of a real study cost each standard arm's score.

Nothing is timed. The exit status is 1 if any arm's score moves by more than 2%.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.harness import option_parser, positive
from gridbench.engine import load_study, simulate_study
from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.catalogue import STANDARD_ARMS
from gridbench.engine.jobs.score import score_study
from gridbench.engine.study.model import Study

WILD_READINGS = 5
MOST_COST = 0.02
WILD = ("codes and wrong units", "3 to 20 times capacity", "within twice the peak")
SPELLS = ("first 30 hours in kW", "two days at 10 times", "a ramp of six readings")


def with_spell(study: Study, kind: str, random: np.random.Generator) -> Study:
    """Put the spell at least a week before the first origin, so that only its lasting harm is measured."""
    readings, first_origin = {}, study_origins(study)[0]
    for name in study.meters:
        own = study.readings[name]
        power, day = own.power.copy(), own.grid.per_day
        start = max(own.grid.after(first_origin) - own.start - random.integers(9, 30) * day, 0)
        if kind == SPELLS[0]:
            power[: day * 30 // 24] *= 1000
        elif kind == SPELLS[1]:
            power[start : start + 2 * day] *= 10
        else:
            start += np.nan_to_num(power[start : start + day]).argmax()
            power[start : start + 6] = power[start] * 1.9 ** np.arange(1, 7)
        readings[name] = replace(own, power=power)
    return replace(study, readings=readings)


def damaged(study: Study, kind: str, random: np.random.Generator) -> Study:
    """Replace readings from the last year, so that both fits and scores meet them."""
    readings = {}
    for name in study.meters:
        own, series = study.readings[name], study.series(name)
        recent = np.flatnonzero(np.isfinite(series.usable))[-365 * own.grid.per_day :]
        power, places = own.power.copy(), random.choice(recent, WILD_READINGS, replace=False)
        values = {
            "codes and wrong units": [-9999, 9999, 1e9, 1000 * series.capacity(), -32768],
            "3 to 20 times capacity": series.capacity() * np.array([3, 5, -3, 10, 20]),
            "within twice the peak": series.capacity() * np.array([1.5, 1.8, -0.4, 0.01, 1.9]),
        }
        power[places] = values[kind]
        readings[name] = replace(own, power=power)
    return replace(study, readings=readings)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("studies", nargs="*", type=Path)
    parser.add_argument("--series", type=positive, default=6, help="how many of each study's to use")
    options = parser.parse_args(arguments)
    studies, arms, worst = [load_study(path) for path in options.studies], STANDARD_ARMS, 0.0
    if options.tiny:
        studies, arms = [simulate_study(series=1, years=0.5, step=60, runs=False).study], STANDARD_ARMS[:1]
    for study in studies:
        names = list(study.meters)[:: max(len(study.meters) // options.series, 1)][: options.series]
        study = replace(study, meters={name: study.meters[name] for name in names})
        clean = score_study(study, arms, jobs=options.threads).totals
        print(f"{study.name}, {len(names)} series:", *clean.arms)
        for kind in (kind for kind in (*WILD, *SPELLS) if options.only in kind):
            damage = damaged if kind in WILD else with_spell
            spoilt = score_study(damage(study, kind, np.random.default_rng(0)), arms, jobs=options.threads)
            costs = spoilt.totals.pooled("score")[:, 0] / clean.pooled("score")[:, 0] - 1
            print(f"  {kind:24}", *(f"{cost:+.2%}" for cost in costs), flush=True)
            worst = max(worst, np.abs(costs).max())  # a wrong capacity lowers a score
    sys.exit(int(worst > MOST_COST and not options.tiny))


if __name__ == "__main__":
    main()
