"""Write a study with mlforecast, and print the score that its own metric gives. Usage: FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from mlforecast import MLForecast
from mlforecast.utils import PredictionIntervals
from sklearn.linear_model import Ridge
from utilsforecast.losses import mqloss

folder, random = Path(sys.argv[1]), np.random.default_rng(0)
stamps = pd.date_range("2024-01-01", periods=600, freq="h")
load = 5 + np.sin(np.arange(600) / 24 * 2 * np.pi) + random.normal(0, 0.2, 600)
readings = pd.DataFrame({"unique_id": "a", "ds": stamps, "y": load})
made = MLForecast({"my-ridge": Ridge()}, freq="h", lags=[1, 24]).cross_validation(
    readings, n_windows=3, h=24, prediction_intervals=PredictionIntervals(n_windows=4, h=24), level=[90]
)
readings.to_csv(folder / "power.csv", index=False)
made.to_csv(folder / "forecasts.csv", index=False)
(folder / "series.csv").write_text("series_id,capacity\na,100\n")  # so that a point is one MW
(folder / "gridbench.toml").write_text('data.timezone = "UTC"\n')
columns = {"loss": ["my-ridge-lo-90", "my-ridge", "my-ridge-hi-90"]}
print(2 * mqloss(made, columns, np.array([0.05, 0.5, 0.95]))["loss"].mean())
