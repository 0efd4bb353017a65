"""Run every shipped plan at full size, and print its verdict, its finding and its time.

`python -m bench.plans [--study STUDY] [--only TEXT] [--out DIR]`. With no study, each plan runs on its own
simulated fleet. A plan whose needs the study does not meet is listed as not run.
"""

import time
from pathlib import Path

from bench.harness import hardware, option_parser
from gridbench.engine import InputError, run_experiment, shipped_plans, simulate_study
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.report.experiment import experiment_page
from gridbench.engine.study.model import Study

TARGET = 120  # seconds, on two cores


def describe(plan: Plan, study: Path | Study | None, out: Path | None, jobs: int) -> str:
    """Run one plan, and return what it found."""
    if study is not None and not (plan.contrasts or plan.analyses):
        return f"{plan.name}: not run\n  Its gates make their own simulated fleets, and read no study."
    began = time.perf_counter()
    try:
        outcome = run_experiment(plan, study, out=out and out / plan.name, jobs=jobs)
    except InputError as error:
        if study is None:
            raise
        return f"{plan.name}: not run\n  {' '.join(str(error).split())}"
    page = experiment_page(outcome)
    wall = time.perf_counter() - began
    head = f"{plan.name}: {outcome.verdict}, in {wall:.0f} s"
    planned = outcome.headlines.filter(role="planned").drop_nulls("percent")
    lines = [
        head + f", over the target of {TARGET} s" * (wall > TARGET),
        page.finding,
        *(f"{heading}: {words}" for heading, words in page.grounds.items() if heading != "Hypothesis"),
        *(f"{row['contrast']}, {row['period']}: {row['percent']:+.1f}%" for row in planned.to_dicts()),
        *(rule.detail for rule in outcome.tuning),
        *(f"{found.name}: {found.summary}" for found in outcome.findings if found.summary != page.finding),
        *(f"This data lacks {lack}." for lack in outcome.lacks),
        "; ".join(outcome.labels),
    ]
    return "\n  ".join(filter(None, lines))


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--study", type=Path, help="default: each plan's own simulated fleet")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep each plan's tables, page and store here"
    )
    options = parser.parse_args()
    study, only = options.study, options.only
    if options.tiny:
        study, only = simulate_study(series=1, years=0.3, runs=False).study, "103"
    plans = [plan for plan in shipped_plans() if only in plan.name]
    if not plans:
        parser.error(f"no shipped plan has {only!r} in its name")
    print(hardware())
    for plan in plans:
        print(describe(plan, study, options.out, options.threads), flush=True)


if __name__ == "__main__":
    main()
