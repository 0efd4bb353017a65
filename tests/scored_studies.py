"""Small studies of ready-made forecasts, and a slow, obvious scorer to hold the fast one to."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from gridbench.engine import study_from_frames
from gridbench.engine.core.batch_rows import NO_ROWS, BatchRows
from gridbench.engine.core.clock import DAY, HOUR, Grid, from_datetime
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter, Readings
from gridbench.engine.study.settings import DEFAULT_LEVELS, Config

START = from_datetime(datetime(2024, 1, 1, tzinfo=UTC))
HOURLY = Grid(HOUR)


@dataclass(frozen=True)
class HeldFile:
    """A file of forecasts that is already in memory."""

    by_series: dict = field(repr=False)
    levels: tuple | None
    source: str = "held"

    labels = ()

    @property
    def series_rows(self):
        return {series_id: len(forecast.rows) for series_id, forecast in self.by_series.items()}

    def read(self, series, levels):
        forecast = self.by_series[series.meter.id]
        if self.levels is None:
            return forecast
        return replace(forecast, quantiles=forecast.quantiles[[self.levels.index(level) for level in levels]])

    def size(self, series_id):
        return self.series_rows.get(series_id, 0)

    def read_batch(self, batch, levels):
        held = {i: self.read(each, levels) for i, each in enumerate(batch) if each.meter.id in self.by_series}
        if not held:
            return Forecast(NO_ROWS, np.zeros((len(levels), 0))), {}
        runs = [(f.rows.origin, f.rows.first, f.rows.length, 0 * f.rows.first + i) for i, f in held.items()]
        quantiles, members = (
            None if parts[0] is None else np.hstack(parts)
            for parts in zip(*((f.quantiles, f.members) for f in held.values()), strict=True)
        )
        left_out = {reason: np.zeros(len(batch), int) for f in held.values() for reason in f.left_out}
        for index, forecast in held.items():
            for reason, rows in forecast.left_out.items():
                left_out[reason][index] = rows
        return Forecast(BatchRows(*np.hstack(runs)), quantiles, members), left_out


def rows_of(origins, positions):
    """From sorted keys, one for each row."""
    heads = np.flatnonzero((np.diff(origins, prepend=-1) != 0) | (np.diff(positions, prepend=-9) != 1))
    return Rows(origins[heads], positions[heads], np.diff(heads, append=len(origins)))


def random_study(
    seed=0,
    days=70,
    leads=60,
    arms=("a", "b"),
    meters=None,
    levels=DEFAULT_LEVELS,
    holes=0.02,
    every=1,
    **config,
):
    """Hourly readings with gaps and false zeros, and arms with holes, NaNs and crossed quantiles."""
    random = np.random.default_rng(seed)
    meters = meters or [Meter("s1", "primary", latitude=51, longitude=-3), Meter("s2", "primary", limit=24.0)]
    first = START // HOUR - 200
    origins = np.repeat(START + 9 * HOUR + np.arange(0, days, every) * DAY, leads)
    positions = origins // HOUR + np.tile(np.arange(1, leads + 1), len(origins) // leads)
    readings, forecasts = {}, {arm: {} for arm in arms}
    for number, meter in enumerate(meters, 1):
        mean = 10 * number + 3 * np.sin(np.arange(200 + 24 * days + leads + 24) * np.pi / 12)
        power = (mean + random.normal(size=len(mean)))[: 200 + 24 * days]
        power[random.random(len(power)) < holes] = np.nan
        power[random.random(len(power)) < holes] = 0
        readings[meter.id] = Readings(HOURLY, first, power)
        for error, arm in enumerate(arms):
            kept = random.random(len(origins)) >= holes
            centre = mean[positions[kept] - first] + error * random.normal(size=kept.sum())
            quantiles = centre + 0.6 * np.log(np.divide(levels, np.subtract(1, levels)))[:, None]
            quantiles[0, random.random(len(centre)) < holes] += 3
            quantiles[-1, random.random(len(centre)) < holes] = random.choice([np.nan, np.inf])
            quantiles = quantiles.astype(np.float64 if error % 2 else np.float32)
            forecasts[arm][meter.id] = Forecast(rows_of(origins[kept], positions[kept]), quantiles)
    return Study(
        Config.model_validate(config),
        {meter.id: meter for meter in meters},
        readings,
        forecasts={arm: HeldFile(by_series, tuple(levels), arm) for arm, by_series in forecasts.items()},
    )


def joined_rows(study):
    """By joins: arm, series_id, origin, time, lead, start (local), actual, capacity, quantiles."""
    frames = []
    for arm, file in study.forecasts.items():
        for series_id, forecast in file.by_series.items():
            series = study.series(series_id)
            readings = series.readings
            actuals = pl.DataFrame(
                {"time": HOURLY.times(readings.start, readings.stop), "actual": series.usable}
            )
            frame = pl.DataFrame(
                {
                    "origin": forecast.rows.origins(),
                    "time": HOURLY.time(forecast.rows.positions()),
                    "quantiles": forecast.quantiles.T.astype(float),
                }
            ).filter(np.isfinite(forecast.quantiles).all(axis=0))
            frames.append(
                frame.join(actuals.drop_nans(), on="time").with_columns(
                    arm=pl.lit(arm), series_id=pl.lit(series_id), capacity=series.capacity()
                )
            )
    stamp = pl.Datetime("us", "UTC")
    return (
        pl.concat(frames)
        .filter(pl.len().over("series_id", "origin", "time") == len(study.forecasts))
        .with_columns(
            lead=(pl.col("time") - pl.col("origin")) / HOUR,
            start=(pl.col("time") - HOUR).cast(stamp).dt.convert_time_zone(study.settings.timezone),
        )
        .sort("arm", "series_id", "origin", "time")
    )


def slow_score(rows, levels=DEFAULT_LEVELS):
    """The mean `score` of some of `joined_rows`, in points."""
    error = rows["actual"].to_numpy()[:, None] - rows["quantiles"].to_numpy()
    losses = np.maximum(np.multiply(levels, error), np.subtract(levels, 1) * error)
    return (2 * losses.mean(axis=1) * 100 / rows["capacity"].to_numpy()).mean()


def line(table, **keys):
    """The one line of a table with these keys; slice and series_id default to `all`."""
    keys = {name: "all" for name in ("slice", "series_id") if name in table.columns} | keys
    (found,) = table.filter(**keys).to_dicts()
    return found


def capped_generator(precision, limit):
    """Return a study of `farm`, whose output levels off at 4.9 MW on most days. Float32 rounds that up."""
    hours = 1 + np.arange(24 * 120)
    sunshine = np.random.default_rng(0).uniform(3, 12, 120).repeat(24) * np.sin(hours * np.pi / 12)
    power = pl.DataFrame({"series_id": "farm", "time": START + hours * HOUR, "power": sunshine.clip(0, 4.9)})
    return study_from_frames(
        power.cast({"time": pl.Datetime("us", "UTC"), "power": precision}),
        series=pl.DataFrame({"series_id": "farm", "kind": "generator", "export_limit": [limit]}),
        settings={"study": {"horizon": "48h"}},
    )
