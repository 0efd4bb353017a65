"""Amazon's pretrained Chronos-2, with no training on the study."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.covariates import covariate_names
from gridbench.engine.backtest.fleet_arm import FleetArm
from gridbench.engine.backtest.view import View
from gridbench.engine.core.digests import digest
from gridbench.engine.core.errors import ModelError
from gridbench.engine.core.labels import PRETRAINED
from gridbench.engine.core.levels import at_levels
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.models.libraries.windows import REST_DAY, Window, windows_of
from gridbench.engine.weather.source import SOLAR

WEIGHTS = "amazon/chronos-2"


class Chronos(FleetArm):
    """Amazon's pretrained Chronos-2, with no training on the study."""

    weights: str = WEIGHTS  #: a model on the Hugging Face hub, or a folder
    version: str | int | None = None  #: change it when the hub's weights change
    context: int = Field(default=4096, ge=16, le=8192)  #: readings; time grows in proportion
    weather: bool | None = None  #: unset, only where there are runs or hindsight
    covariates: bool = True
    device: str | None = None  #: unset, a GPU if torch finds one
    store_forecasts: bool = True
    installed: str = ""  # a digest of the libraries' versions, and of the files of a folder of weights

    @staticmethod
    def locate(fields: Mapping[str, object], folder: Path | None) -> dict[str, object]:
        """Return the fields that depend on this machine. A folder of weights is looked for in the study's."""
        weights = fields.get("weights", WEIGHTS)
        home = (folder or Path()) / Path(str(weights)).expanduser()
        found: list[object] = []
        for library in ("chronos-forecasting", "torch"):
            with suppress(PackageNotFoundError):
                found.append(version(library))
        if isinstance(weights, str) and home.is_dir():
            files = {path.name: path.stat() for path in sorted(home.iterdir()) if path.is_file()}
            found += [(name, status.st_size, status.st_mtime_ns) for name, status in files.items()]
            weights = str(home.resolve())
        return {"weights": weights, "installed": digest(found)}

    @property
    def gives_quantiles(self) -> bool:
        return True

    @property
    def foresight(self) -> str:
        return PRETRAINED

    def group_size(self, jobs: int) -> int:
        """Each forecast is dear, so a call holds only as many series as keep the cores or the GPU busy."""
        return jobs if self._device() == "cpu" else self.series_per_call

    def _device(self) -> str:
        try:
            import torch
        except ImportError as error:
            raise _not_installed(error) from None
        gpu = torch.accelerator.current_accelerator(check_available=True)
        return self.device or (gpu.type if gpu else "cpu")

    def load(self) -> Any:
        try:
            from chronos import Chronos2Pipeline
            from transformers.utils.logging import disable_progress_bar
        except ImportError as error:
            raise _not_installed(error) from None
        disable_progress_bar()
        warnings.filterwarnings("ignore", "We recommend keeping prediction length")
        try:
            return Chronos2Pipeline.from_pretrained(self.weights, device_map=self._device())
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"cannot load the weights {self.weights!r} ({reason}); connect to the Hugging Face hub, "
                'or set weights = "FOLDER" under [arms.chronos], for a folder that holds config.json and '
                "model.safetensors"
            ) from error

    def predict_batches(self, loaded: Any, fit: None, batches: Sequence[Batch]) -> np.ndarray:
        import torch

        windows = [
            each for batch in batches for each in windows_of(batch, self.context, self._inputs(batch.view))
        ]
        view, threads = batches[0].view, torch.get_num_threads()

        def forecast(part: list[Window]) -> np.ndarray:
            torch.set_num_threads(1)
            found = loaded.predict(list(map(_task, part)), prediction_length=part[0].steps)
            quantiles = np.sort(torch.cat(found).numpy()[..., -view.leads :], axis=1).transpose(1, 0, 2)
            quantiles[:, [np.isnan(each.power).all() for each in part]] = np.nan
            return at_levels(quantiles, np.array(loaded.quantiles), view.levels).transpose(1, 0, 2)

        # A CPU gains little from larger passes, and their rounding would depend on which origins were run.
        on_cpu = loaded.model.device.type == "cpu"
        parts = (
            [[each] for each in windows] if on_cpu else [list(run) for _, run in groupby(windows, _layout)]
        )
        try:
            return np.concatenate(list(run_tasks(forecast, parts, view._fleet.calls.jobs if on_cpu else 1)))
        finally:
            torch.set_num_threads(threads)

    def _inputs(self, view: View) -> list[str]:
        weather = view.weather_is_forecast if self.weather is None else self.weather
        columns = [name for name in view.weather_columns if weather and name != SOLAR]
        return list(dict.fromkeys([REST_DAY, *columns, *(covariate_names(view) if self.covariates else ())]))


def _task(window: Window) -> dict[str, Any]:
    known, past_only = len(window.power), covariate_names(window.view, known_ahead=False)
    return {
        "target": window.power,
        "past_covariates": {name: values[:known] for name, values in window.inputs.items()},
        "future_covariates": {
            name: values[known:] for name, values in window.inputs.items() if name not in past_only
        },
    }


def _layout(window: Window) -> object:
    """The library takes tasks together only if these are equal."""
    return window.steps, list(window.inputs), covariate_names(window.view, known_ahead=False)


def _not_installed(error: ImportError) -> ModelError:
    return ModelError(f"chronos needs the extra of that name ({error}); pip install 'gridbench[chronos]'")
