"""Give an arm ensemble members whose effect is known, and check that its responses make sense."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.experiments.parts import Gate, GateResult, simulation_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.synthetic.fleets import plain_fleet
from gridbench.engine.experiments.synthetic.responses import MemberResponses
from gridbench.engine.scoring.results import Results
from gridbench.engine.study.model import Study

# Kelvin. They average 0, and member 0 is unperturbed.
OFFSETS = np.array([0, -4, -3, -2, -1, 1, 2, 3, 4], np.float32)
COLD = 8.0  # °C
_SUN_PER_KELVIN = 0.05  # each member's irradiance is scaled too
_ROUNDING = 1e-3  # points


class FakeEnsemble(Gate):
    """Checks the signs of an arm's responses to made-up members.

    It runs on a simulated winter, so that there are cold nights whatever the study holds.
    """

    arm: str

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return simulation_mistakes(setup, "arm", [self.arm])

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        study = _with_fake_members(
            plain_fleet(0, date(2026, 3, 1), runs=True, members=1, run_years=0.25, solar=2)
        )
        run = Backtest(study, setup.levels).series(next(iter(study.meters)))
        origins, arm = study_origins(study)[-42::7], setup.arm(self.arm)
        to_temperature, to_irradiance = (
            MemberResponses.of(run, arm, origins, (name,)) for name in ("temperature", "irradiance")
        )
        if to_temperature is None or to_irradiance is None:
            return self.result(False, f"{self.arm} does not respond to the members' weather at all.")
        attributes = to_temperature.attributes
        night = attributes.periods.sun_elevation[attributes.index] < -6
        rows = judge_responses(
            to_temperature.points, to_irradiance.points, night, attributes.temperature < COLD
        )
        failed = [row["check"] for row in rows if not row["passed"]]
        detail = f"fails: {'; '.join(failed)}" if failed else f"passes all {len(rows)} checks"
        return self.result(
            not failed, f"With members offset by −4 to +4 K on a simulated winter, {self.arm} {detail}.", rows
        )


def judge_responses(
    to_temperature: np.ndarray, to_irradiance: np.ndarray, night: np.ndarray, cold: np.ndarray
) -> list[dict[str, Any]]:
    """Return a row for each check. One with nothing to check fails.

    The responses are (member, row) in points, in the order of OFFSETS. The masks are (row,).
    """
    coldest_first = to_temperature[np.argsort(OFFSETS)][:, night & cold]
    breaches = {
        "warmer members never raise demand on cold nights": np.diff(coldest_first, axis=0).max(axis=0)
        > _ROUNDING,
        "the coldest member lies above the warmest": coldest_first[0] <= coldest_first[-1],
        "the unperturbed member's response is 0": np.maximum(
            np.abs(to_temperature[0]), np.abs(to_irradiance[0])
        )
        > _ROUNDING,
        "solar responses are 0 at night": np.abs(to_irradiance[:, night]).max(axis=0) > _ROUNDING,
    }
    # A fit may find no heating in some hours of the night, so the extremes need only differ in most.
    allowed = {"the coldest member lies above the warmest": 0.5}
    return [
        {
            "check": check,
            "rows": len(breached),
            "breaches": int(breached.sum()),
            "passed": bool(len(breached) and breached.mean() <= allowed.get(check, 0)),
        }
        for check, breached in breaches.items()
    ]


def _with_fake_members(study: Study) -> Study:
    ((site, runs),) = study.weather_runs.items()
    columns = {
        "temperature": runs.columns["temperature"][:, :, :1] + OFFSETS,
        "irradiance": runs.columns["irradiance"][:, :, :1] * (1 + _SUN_PER_KELVIN * OFFSETS),
    }
    return replace(study, weather_runs={site: replace(runs, columns=columns)})
