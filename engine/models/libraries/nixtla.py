"""Models of Nixtla's statsforecast and mlforecast. Neither takes gaps, so those are filled first."""

import copy
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.covariates import covariate_names
from gridbench.engine.backtest.fleet_arm import FleetArm
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import MINUTE
from gridbench.engine.core.errors import ModelError
from gridbench.engine.core.settings import Duration, Names
from gridbench.engine.models.libraries.windows import Window, filled, input_column, windows_of
from gridbench.engine.models.user.adapter import ForeignModel

_MOST_ROWS = 10_000_000  # of history in one prediction of mlforecast, which take about 1 GB


class _Nixtla(FleetArm, ForeignModel):
    window: Annotated[Duration, Field(gt=0)] | None = None  #: unset, all history
    exogenous: Names = ()  #: weather columns, covariates that are known ahead, and "rest_day"
    store_forecasts: bool = True
    # A year's warm-up would cost more than most runs.
    usual_bands: ClassVar[dict[str, str]] = {"window": "60d"}

    def _length(self, view: View) -> int | None:
        return self.window and max(self.window // view.grid.step, 1)

    def _windows(self, batch: Batch, length: int | None) -> list[Window]:
        for name in set(self.exogenous).intersection(covariate_names(batch.view, known_ahead=False)):
            raise ModelError(
                f"exogenous: {name!r} is needed for the future, but known_ahead does not list it"
            )
        return list(windows_of(batch, length, self.exogenous))


class StatsForecastModel(_Nixtla):
    """One of `statsforecast.models`, fitted afresh at each origin as the library's cross-validation does."""

    one_process: ClassVar[bool] = False
    quantiles: Literal["bands", "own"] = "bands"
    series_per_call: int = Field(default=1, ge=1)

    @property
    def gives_quantiles(self) -> bool:
        return self.quantiles == "own"

    def predict_batches(self, loaded: None, fit: None, batches: Sequence[Batch]) -> np.ndarray:
        windows = (each for batch in batches for each in self._windows(batch, self._length(batch.view)))
        return np.array(list(map(self._forecast, windows)), np.float32)

    def _forecast(self, window: Window) -> np.ndarray:
        view, known = window.view, len(window.power)
        if np.isnan(window.power).all():
            return np.full((len(view.levels) if self.gives_quantiles else 1, view.leads), np.nan)
        options: dict[str, Any] = {}
        names = ["mean"]
        if window.inputs:
            inputs = np.column_stack([filled(each, view.grid.per_day) for each in window.inputs.values()])
            options |= {"X": inputs[:known], "X_future": inputs[known:]}
        if self.gives_quantiles:  # the ends of central bands, whose widths are in per cent
            widths = np.abs(200 * view.levels - 100).round(4).tolist()
            options["level"] = sorted(set(widths) - {0})
            names = [
                f"{'lo' if level < 0.5 else 'hi'}-{width}" if width else "mean"
                for level, width in zip(view.levels, widths, strict=True)
            ]
        found = self.instance.new().forecast(
            y=filled(window.power, view.grid.per_day), h=window.steps, **options
        )
        return np.array([np.asarray(found[name])[-view.leads :] for name in names])


class MLForecastModel(_Nixtla):
    """An `MLForecast` with one model, fitted on the whole fleet. The readings' step replaces its `freq`."""

    series_per_call: int = Field(default=128, ge=1)  # each step of a call costs as much as 800 more requests

    @property
    def learns(self) -> bool:
        return True

    def fit_fleet(self, loaded: None, views: Sequence[View]) -> dict[int, Any]:
        """Return a fitted model for each step that the readings have."""
        if len(self.instance.models) != 1:
            raise ModelError(
                f"models: an arm has one model, not {len(self.instance.models)}; make an arm of each"
            )
        if self.instance.ts._get_pooled_tfms():
            raise ModelError("lag_transforms: pooled transforms would mix origins; use those of one series")
        fits = {}
        for step in {view.grid.step for view in views}:
            fits[step] = model = copy.deepcopy(self.instance)
            model.ts.freq = f"{step // MINUTE}min"
            past = [self._past(view) for view in views if view.grid.step == step]
            model.fit(_frame(past, future=False), static_features=[])
        return fits

    def _past(self, view: View) -> Window:
        """Return the series up to its last reading, since a stopped meter must not be filled in for ever."""
        length = self._length(view)
        start = view.start if length is None else max(view.start, view.cutoff - length)
        power = view.training_power(start, view.cutoff)
        stop = start + int(np.flatnonzero(np.isfinite(power)).max(initial=-1)) + 1
        inputs = {name: input_column(view, name, start, stop) for name in self.exogenous}
        return Window(view, start, power[: stop - start], 0, inputs)

    def predict_batches(self, loaded: None, fit: dict[int, Any], batches: Sequence[Batch]) -> np.ndarray:
        view = batches[0].view
        if view.grid.step not in fit:
            return np.full((sum(len(batch.origins) for batch in batches), 1, view.leads), np.nan, np.float32)
        model, length = fit[view.grid.step], self._length(view)
        if model.ts.keep_last_n and not model.ts.target_transforms:  # with weeks more, to fill gaps from
            length = min(model.ts.keep_last_n + 28 * view.grid.per_day, length or 2**31)
        windows = [each for batch in batches for each in self._windows(batch, length)]
        size = max(_MOST_ROWS // max(len(each.power) for each in windows), 1)
        return np.concatenate(
            [self._forecast(model, windows[at : at + size]) for at in range(0, len(windows), size)]
        )

    def _forecast(self, fitted: Any, windows: Sequence[Window]) -> np.ndarray:
        model = copy.copy(fitted)  # predicting from new data replaces its series
        view, steps = windows[0].view, max(each.steps for each in windows)
        # Each origin of each series poses as a series of its own, so one recursion forecasts them all.
        future = _frame(windows, future=True, steps=steps) if self.exogenous else None
        found = model.predict(steps, new_df=_frame(windows, future=False), X_df=future)
        values = found[next(iter(model.models))].to_numpy(np.float32).reshape(len(windows), 1, steps)
        values[[np.isnan(each.power).all() for each in windows]] = np.nan
        return np.array(
            [own[:, : each.steps][:, -view.leads :] for own, each in zip(values, windows, strict=True)]
        )


def _frame(windows: Sequence[Window], future: bool, steps: int = 0) -> Any:
    """Return the windows' past, or their next `steps`, as a pandas table in mlforecast's layout."""
    columns: dict[str, list[np.ndarray]] = {}
    for number, window in enumerate(windows):
        grid, known = window.view.grid, len(window.power)
        places = np.arange(known, known + steps) if future else np.arange(known)
        own = {
            "unique_id": np.full(len(places), number),
            "ds": grid.time(window.start + places).view("M8[us]"),
        }
        for name, values in (window.inputs if future else {"y": window.power} | window.inputs).items():
            own[name] = filled(values, grid.per_day).take(places, mode="clip")
        for name, values in own.items():
            columns.setdefault(name, []).append(values)
    table = pl.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
    return table.with_columns(pl.col("ds").dt.cast_time_unit("ns")).to_pandas()
