"""Write a study with OpenSTEF's datasets, and print the score that its own metric gives. Usage: FOLDER"""

import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from openstef_beam.metrics.metrics_probabilistic import mean_pinball_loss
from openstef_core.datasets import TimeSeriesDataset
from openstef_core.types import Quantile

folder, random, step = Path(sys.argv[1]), np.random.default_rng(0), timedelta(minutes=15)
stamps = pd.date_range("2024-01-01", periods=288, freq=step, tz="UTC", name="timestamp")
load, levels = random.normal(5, 1, 288), [Quantile(level) for level in (0.025, 0.5, 0.95)]
quantiles = load[:, None] + np.sort(random.normal(0, 0.3, (288, 3)))
made = pd.DataFrame(quantiles, stamps, [level.format() for level in levels])
made["available_at"] = stamps.floor("D")
readings = pd.DataFrame({"load": load, "available_at": stamps + step}, stamps)
for path, frame in {
    "forecasts/openstef/group/a/predictions.parquet": made,
    "power/a.parquet": readings,
}.items():
    (folder / path).parent.mkdir(parents=True)
    TimeSeriesDataset(frame, step).to_parquet(folder / path)
(folder / "series.csv").write_text("series_id,capacity\na,100\n")  # so that a point is one MW
print(2 * mean_pinball_loss(load, quantiles, levels))
