"""Printing the results of `check`: a line for each series, then the findings by kind."""

import textwrap
from datetime import timedelta

import polars as pl

from gridbench.cli.messages import printable
from gridbench.engine.checking.result import WHERE, CheckResult

_MOST_SERIES = 20
_MOST_EXAMPLES = 4  # of each kind of finding
_WIDTH = 100
_INSTANT = timedelta(microseconds=1)  # a period that ends at midnight belongs to the day before


def print_findings(checked: CheckResult) -> None:
    _print_series(checked.series)
    kinds = checked.findings.with_columns(where=WHERE).partition_by("severity", "finding", as_dict=True)
    for (severity, kind), found in kinds.items():
        print(f"\n{severity.upper() if severity == 'problem' else severity}: {kind} ({len(found):,})")
        shown = found.sort(pl.col("size").abs(), descending=True, nulls_last=True, maintain_order=True)
        for (advice,), alike in shown.head(_MOST_EXAMPLES).partition_by("advice", as_dict=True).items():
            for where, detail in alike.select("where", "detail").iter_rows():
                _wrap(f"{where}: {detail}", "  ")
            _wrap(f"-> {advice}", "  ")
            _print_settings(alike["setting"].drop_nulls().to_list())
        if len(found) > _MOST_EXAMPLES:
            print(f"  ... and {len(found) - _MOST_EXAMPLES:,} more")


def _print_settings(settings: list[str]) -> None:
    """Print suggested settings: the keys of one table together, or the first few of a list of tables."""
    lines = list(dict.fromkeys(line for setting in settings for line in setting.split("\n")))
    if settings and settings[0].startswith("[["):
        tables = "\n\n".join(settings).split("\n\n")
        lines = "\n".join(tables[:_MOST_EXAMPLES]).split("\n")
        if len(tables) > _MOST_EXAMPLES:
            lines.append(f"# and {len(tables) - _MOST_EXAMPLES:,} more in check_findings.csv")
    elif len({line.rpartition(" = ")[0] for line in lines}) < len(lines):  # rival values for one key
        lines = max(settings).split("\n")
    for line in lines:
        print(f"       {printable(line)}")


def _wrap(text: str, indent: str = "") -> None:
    print(textwrap.fill(printable(text), _WIDTH, initial_indent=indent, subsequent_indent=f"{indent}   "))


def _print_series(series: pl.DataFrame) -> None:
    shown = series.sort("problems", descending=True, maintain_order=True).head(_MOST_SERIES).to_dicts()
    names = [printable(row["series_id"]) for row in shown]
    width = max(map(len, ["series", *names]))
    print(f"\n{'series':{width}}  first       last        usable from  usable   days  problems  notes")
    for name, row in zip(names, shown, strict=True):
        usable_from = f"{row['usable_from']:%Y-%m-%d}" if row["usable_from"] else "-"
        print(
            f"{name:{width}}  {row['start']:%Y-%m-%d}  {row['end'] - _INSTANT:%Y-%m-%d}  {usable_from:11}  "
            f"{row['usable_share']:6.1%}  {row['usable_days']:5,.0f}  {row['problems']:8}  {row['notes']:5}"
        )
    if len(series) > _MOST_SERIES:
        print(f"... and {len(series) - _MOST_SERIES:,} more")
