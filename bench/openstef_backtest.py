"""One OpenSTEF backtest. `bench.openstef` runs this file in OpenSTEF's own environment, without gridbench.

Arguments: a JSON file of settings, a Parquet table (time, load, weather columns), and the file to write.
Prints the seconds that the backtest took, start-up aside.
"""

import json
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd
from openstef_beam.backtesting.backtest_forecaster.mixins import BacktestForecasterConfig
from openstef_beam.backtesting.backtest_pipeline import BacktestConfig, BacktestPipeline
from openstef_beam.benchmarking.baselines.openstef4 import OpenSTEF4BacktestForecaster
from openstef_core.datasets import VersionedTimeSeriesDataset
from openstef_core.types import LeadTime, Q
from openstef_models.presets import ForecastingWorkflowConfig, create_forecasting_workflow

GBLINEAR = {
    "gblinear_hyperparams": {"reg_lambda": 0.003, "learning_rate": 0.5, "n_steps": 100},
    "sample_weight_config": {"weight_exponent": 0.0},
}


def pipeline(job: dict[str, Any], cache: Path) -> BacktestPipeline:
    step, horizon = timedelta(microseconds=job["step"]), timedelta(microseconds=job["horizon"])
    place = {"latitude": job["latitude"], "longitude": job["longitude"]}
    workflow = ForecastingWorkflowConfig(
        model_id="bench",
        model=job["model"],
        quantiles=[Q(level) for level in job["levels"]],
        sample_interval=step,
        horizons=[LeadTime(horizon)],
        location={"coordinate": place, "country_code": job["country"]},
        radiation_column="irradiance",
        rolling_aggregate_features=[],
        mlflow_storage=None,
        **(GBLINEAR if job["model"] == "gblinear" else {}),
    )
    windows = BacktestForecasterConfig(
        requires_training=True,
        predict_sample_interval=step,
        predict_length=horizon,
        predict_min_length=step,
        predict_context_length=timedelta(days=14),
        predict_context_min_coverage=0.5,
        training_context_length=timedelta(days=365),
        training_context_min_coverage=0.5,
    )
    schedule = BacktestConfig(
        prediction_sample_interval=step,
        predict_interval=timedelta(days=1),
        train_interval=timedelta(days=job["refit_days"]),
        align_time=instant(job["first_origin"]).timetz(),
    )
    template = create_forecasting_workflow(workflow)
    forecaster = OpenSTEF4BacktestForecaster(config=windows, workflow_template=template, cache_dir=cache)
    return BacktestPipeline(schedule, forecaster)


def instant(microseconds: int) -> Any:
    return pd.Timestamp(microseconds, unit="us", tz="UTC").to_pydatetime()


def main(settings: Path, source: Path, target: Path) -> None:
    job, table = json.loads(settings.read_text()), pd.read_parquet(source)
    step = timedelta(microseconds=job["step"])
    ends = pd.DatetimeIndex(table.pop("time"))
    table.index = (ends - step).rename("timestamp")  # OpenSTEF names a period by its start
    readings = table[["load"]].assign(available_at=ends + timedelta(microseconds=job["reading_delay"]))
    hindsight = table.drop(columns="load").assign(available_at=table.index[0])

    began = time.perf_counter()
    issued = pipeline(job, settings.parent / "cache").run(
        VersionedTimeSeriesDataset.from_dataframe(readings, step),
        VersionedTimeSeriesDataset.from_dataframe(hindsight, step),
        instant(job["first_origin"]),
        instant(job["last_origin"]) + step,
        show_progress=False,
    )
    print(time.perf_counter() - began)
    if issued.data.empty:
        sys.exit("OpenSTEF made no forecast; it needs half of the training window before the first origin")

    rows = issued.data[issued.data.index >= issued.data["available_at"]]
    keys = {"series_id": job["series_id"], "origin": rows["available_at"], "time": rows.index + step}
    quantiles = {f"q{level}": rows[Q(level).format()] for level in job["levels"]}
    pd.DataFrame(keys | quantiles).to_parquet(target, index=False)


main(*map(Path, sys.argv[1:]))
