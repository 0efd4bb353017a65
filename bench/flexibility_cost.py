"""What `blend` would have cost beside the heuristic on real studies, at equal risk, with an interval.

python -m bench.flexibility_cost STUDY... [--arm blend] [--store DIR]
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from bench.harness import option_parser
from gridbench.engine import load_study, score, simulate_study

COLUMNS = (
    "arm",
    "direction",
    "quantile",
    "needed_mwh",
    "bought_mwh",
    "unmet_fraction",
    "cost",
    "hindsight_cost",
)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("studies", nargs="*", type=Path)
    parser.add_argument("--arm", default="blend")
    parser.add_argument("--store", type=Path)
    options = parser.parse_args(arguments)
    arm = "persistence" if options.tiny else options.arm
    tables = [
        {"arm": arm, "reference": "manual_heuristic", "metric": name, "planned": False}
        for name in ("cost", "curtailment_cost")
    ]
    tiny = [simulate_study(series=1, years=0.3, step=60, runs=False).study] if options.tiny else []
    for study in tiny or map(load_study, options.studies):
        study = replace(study, config=study.config.model_copy(update={"contrasts": tuple(tables)}))
        results = score(study, [arm, "manual_heuristic"], store=options.store, jobs=options.threads)
        print(f"{study.name}{' (simulated)' * study.simulated}")
        print("Prices are placeholders and limits are synthetic, unless the study states them.")
        with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, fmt_str_lengths=200, fmt_float="full"):
            lines = results.flexibility.filter(pl.col("needed_mwh") > 0, series_id="all").select(COLUMNS)
            print(lines.with_columns(pl.col("^.*(mwh|cost)$").round(), pl.col("unmet_fraction").round(3)))
            verdicts = results.contrasts.filter(series_id="all").select(
                "metric", "^percent.*$", "verdict", "note"
            )
            print(verdicts.with_columns(pl.col(pl.Float64).round(1)))


if __name__ == "__main__":
    main()
