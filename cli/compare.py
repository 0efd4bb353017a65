"""`gridbench compare`."""

from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from gridbench.cli.options import Format, FormatOption

_LONGEST_VALUE = 34  # characters; two of them fit a line, and the JSON has the whole
_SCORES = {
    "arm": ("arm", ""),
    "series_id": ("series", ""),
    "metric": ("metric", ""),
    "old": ("old", "#.4g"),
    "new": ("new", "#.4g"),
    "percent": ("change %", "+.2f"),
    "same_percent": ("same rows %", "+.2f"),
    "same_low": ("low", "+.1f"),
    "same_high": ("high", "+.1f"),
}
_ROWS = {
    **{name: (name.removesuffix("_id"), "") for name in ("arm", "series_id", "status", "reason")},
    **{name: (name, ",") for name in ("old", "new")},
}


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier run's results folder.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later run's.")],
    output_format: FormatOption = Format.table,
) -> None:
    """Say what changed between two runs: in data, settings, rows and scores."""
    import polars as pl

    from gridbench.cli.printing.frames import print_frame, print_heading
    from gridbench.engine.core.output import to_json
    from gridbench.engine.jobs.compare import compare as run
    from gridbench.engine.scoring.totals import ALL, GENERATORS

    changes = run(old, new)
    if output_format is Format.json:
        tables = {name: getattr(changes, name).to_dicts() for name in ("record", "rows", "scores")}
        print(to_json({"format": 1, "summary": changes.summary, "labels": changes.labels, **tables}), end="")
        return

    def shortened(*values: str | None) -> list[str | None]:
        """Show long values from where they begin to differ."""
        pairs = zip(*(value or "" for value in values), strict=False)
        alike = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        start = max(alike - 10, 0) if max(len(value or "") for value in values) > _LONGEST_VALUE else 0
        stop = start + _LONGEST_VALUE
        return [
            value and "..." * (start > 0) + value[start:stop] + "..." * (len(value) > stop)
            for value in values
        ]

    print_heading(f"{old} to {new}", changes.labels, changes.summary)
    for (part,), lines in changes.record.partition_by("part", as_dict=True).items():
        shown = [(name, *shortened(*values)) for _, name, *values in lines.rows()]
        table = pl.DataFrame(shown, lines.drop("part").schema, orient="row")
        print_frame(str(part).capitalize(), table, {name: (name, "") for name in table.columns})
    pooled, scores = pl.col("series_id").is_in([ALL, GENERATORS]), changes.changed_scores
    lost = changes.rows.filter(~pooled, ~pl.col("status").is_in(["offered", "kept"]))
    print_frame("Rows by arm", changes.rows.filter(pooled, pl.col("status") != "offered"), _ROWS)
    print_frame(
        "Rows lost or noted, by series",
        lost.sort(-(pl.col("new") - pl.col("old")).abs(), maintain_order=True),
        _ROWS,
    )
    print_frame("Scores by arm, in points (low and high: a 95% interval)", scores.filter(pooled), _SCORES)
    print_frame("Scores by series, largest changes first", scores.filter(~pooled), _SCORES)
