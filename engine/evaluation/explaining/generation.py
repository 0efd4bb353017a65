"""A substation's forecast as demand, less the solar and wind output that are hidden behind its meter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.levels import median_of
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.core.wording import name_series
from gridbench.engine.evaluation.arm_set import ArmSet, SeriesForecasts
from gridbench.engine.evaluation.explaining.models import ModelInspector, lineage
from gridbench.engine.evaluation.explaining.views import Keys
from gridbench.engine.models.gam.breakdown import PARTS, break_down
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.neural.physics import Physics
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.source import quantiles_of
from gridbench.engine.stages.fold import Fold
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Series
from gridbench.engine.weather.wind import speed_column

SEPARATING = "gam, physics, or a blend that holds a gam"  # for messages


def separates(arm: Arm) -> bool:
    """Return whether an arm is built on a model that tells generation from demand."""
    return isinstance(lineage(arm)[-1], GAM | Physics)


def _generation(model: GAM | Physics, batch: Batch) -> np.ndarray:
    """Return (2, origin, lead). Where the GAM's terms go the wrong way, that is demand's doing."""
    if isinstance(model, Physics):
        return model.break_down(batch)[1:]
    return np.maximum(-break_down(model, batch)[[PARTS.index("Solar"), PARTS.index("Wind")]], 0) + 0


class Separator(ModelInspector):
    """Separates the forecasts of one series."""

    def generation(self, arm: Arm, rows: Rows) -> np.ndarray:
        """Return (2, row): solar and wind output, by an arm that `separates`."""
        *stages, model = lineage(arm)
        folded, keys = any(isinstance(each, Fold) for each in stages), Keys(rows.origins(), rows.positions())
        return self._each_origin(_generation, model, folded, np.unique(rows.origin), keys, 2)


@dataclass(frozen=True)
class PartsExport:
    """The columns that `forecast --parts` adds. They are blank for generators, and for arms with no parts."""

    arm_set: ArmSet

    def __post_init__(self) -> None:
        if not self._separating:
            raise InputError(f"--parts: no arm tells generation from demand; add one built on {SEPARATING}")

    @property
    def _separating(self) -> dict[str, Arm]:
        return {name: arm for name, arm in self.arm_set.models.items() if separates(arm)}

    def columns(
        self, given: Forecast, wanted: np.ndarray, arm: str, series: Series, forecasts: SeriesForecasts
    ) -> dict[str, np.ndarray]:
        """Return the (row,) parts of the median, or of the signed flow, which are NaN where not `wanted`.

        What later stages added counts as demand.
        """
        model, levels = self._separating.get(arm), self.arm_set.levels_of(arm).given
        solar, wind = np.full((2, len(wanted)), np.nan, np.float32)
        if model and series.meter.kind != "generator":
            rows = Segments.of(given.rows).where(wanted).rows
            solar[wanted], wind[wanted] = Separator(forecasts.run).generation(model, rows)
        median = median_of(quantiles_of(given, levels), np.array(levels))
        demand = given.extras.get("signed_flow", median) + solar + wind
        return {"demand": demand.astype(np.float32), "solar": solar, "wind": wind}

    def warnings(self, series: Sequence[str]) -> list[str]:
        """Name the arms that have no parts, and the substations whose data cannot show a part."""
        study, found = self.arm_set.study, []
        if whole := [name for name in self.arm_set.names if name not in self._separating]:
            found.append(
                f"the parts are blank for {', '.join(whole)}: they need an arm built on {SEPARATING}"
            )
        meters = [study.meters[name] for name in series if study.meters[name].kind != "generator"]
        columns = {site: _weather_columns(study, site) for site in {meter.site_id for meter in meters}}
        unseen = {
            ("solar", "irradiance or coordinates"): [
                meter.id
                for meter in meters
                if meter.latitude is None or "irradiance" not in columns[meter.site_id]
            ],
            ("wind", "wind speeds"): [
                meter.id for meter in meters if not speed_column(columns[meter.site_id])
            ],
        }
        return found + [
            f"{part} is 0 for {name_series(ids)}, for lack of {lack}: any such output is netted off demand"
            for (part, lack), ids in unseen.items()
            if ids
        ]


def _weather_columns(study: Study, site: str | None) -> set[str]:
    tables = (table[site] for table in (study.weather, study.weather_runs) if site and site in table)
    return {name for table in tables for name in table.columns}
