"""Backtest with another library alone, and print its MAE. Usage: LIBRARY POWER ORIGINS LEADS

POWER is a Parquet table of `unique_id, ds, y` with no gaps. The last ORIGINS days each have an origin.
"""

import sys

import numpy as np
import pandas as pd

library, power, origins, leads = sys.argv[1], pd.read_parquet(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
step = power["ds"].iloc[1] - power["ds"].iloc[0]
day = pd.Timedelta("1D") // step
if library == "mlforecast":
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast

    model = MLForecast(
        {"model": LGBMRegressor(verbose=-1)},
        freq=f"{step.seconds // 60}min",
        lags=[1, 2, day, 2 * day, 3 * day, 7 * day, 14 * day],
        date_features=["hour", "dayofweek"],
    )
    found = model.cross_validation(power, n_windows=origins, h=leads, step_size=day, refit=30)
    errors = found["y"] - found["model"]
else:
    from chronos import Chronos2Pipeline

    tasks, actuals = [], []
    for _, own in power.groupby("unique_id"):
        values, rest = own["y"].to_numpy(), 1.0 * ((own["ds"] - step).dt.dayofweek >= 5).to_numpy()
        for stop in len(own) - leads - day * np.arange(origins):
            past, ahead = slice(max(stop - 4096, 0), stop), slice(stop, stop + leads)
            covariates = {"past_covariates": {"rest": rest[past]}, "future_covariates": {"rest": rest[ahead]}}
            tasks.append({"target": values[past], **covariates})
            actuals.append(values[ahead])
    _, medians = Chronos2Pipeline.from_pretrained("amazon/chronos-2").predict_quantiles(tasks, leads)
    errors = np.array(actuals) - np.concatenate(medians)
print(np.abs(errors).mean())
