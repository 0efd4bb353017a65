"""`gridbench forecast`."""

from pathlib import Path
from typing import Annotated

import typer

from gridbench.cli.messages import printable, progress_bar, warn
from gridbench.cli.options import (
    ArmsOption,
    JobsOption,
    OutOption,
    SchedulerOption,
    StoreOption,
    StudyArgument,
    WeatherOption,
    claim_threads,
    out_folder,
)


def forecast(
    study: StudyArgument = Path(),
    arms: ArmsOption = "all",
    origin: Annotated[
        str | None,
        typer.Option(
            metavar="latest|DAY|TIME",
            help="Forecast from here alone, such as 2025-07-01 or 2025-07-01T09:00Z. "
            "`latest` is the first origin at which every reading is usable.",
            show_default="every origin of the backtest",
        ),
    ] = None,
    series: Annotated[
        str | None,
        typer.Option(metavar="IDS", help="Only these series or groups, with commas.", show_default="all"),
    ] = None,
    with_actuals: Annotated[
        bool, typer.Option("--with-actuals", help="Add each row's reading as `actual`, and its `loss`.")
    ] = False,
    paths: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Write N joint paths in place of quantiles, with their peaks and sums."
        ),
    ] = None,
    parts: Annotated[
        bool, typer.Option("--parts", help="Add a substation's `demand`, and its hidden `solar` and `wind`.")
    ] = False,
    out: OutOption = None,
    store: StoreOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    weather: WeatherOption = None,
) -> None:
    """Write each arm's forecasts to OUT/forecasts/ARM.parquet, and a watch list of the latest."""
    claim_threads(jobs)
    from gridbench.cli.printing.decisions import print_watch_list
    from gridbench.engine.core.wording import counted
    from gridbench.engine.evaluation.outlook.tables import WATCH_LIST
    from gridbench.engine.jobs.forecast import export_forecasts

    with progress_bar("forecasting") as progress:
        exported = export_forecasts(
            study,
            arms,
            out=out_folder(study, out),
            origin=origin,
            series_ids=series,
            with_actuals=with_actuals,
            paths=paths,
            parts=parts,
            weather_mode=weather,
            store=store,
            scheduler=scheduler,
            jobs=jobs,
            progress=progress,
        )
    warn(exported.warnings)
    labels = f" ({'; '.join(exported.labels)})" if exported.labels else ""
    for arm, path in exported.paths.items():
        origins = " to ".join(dict.fromkeys(f"{moment:%Y-%m-%d %H:%M}Z" for moment in exported.origins[arm]))
        print(printable(f"{path}: {exported.rows[arm]:,} rows from {origins}{labels}"))
    for name, table in exported.tables.items():
        print(printable(f"{out_folder(study, out) / name}.csv: {counted(len(table), 'line')}"))
    if WATCH_LIST in exported.tables:
        print_watch_list(exported.tables[WATCH_LIST])
