"""Intervals for what the GAM has learned, by resampling whole months."""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.view import View
from gridbench.engine.core.student import t_limit
from gridbench.engine.models.gam.curves import solar_capacity, steady_response
from gridbench.engine.models.gam.model import GAM

FEWEST_MONTHS = 6
SLOPES = {"heating": np.array([10.0, 0.0]), "cooling": np.array([18.0, 24.0])}  # °C, from mild to harsh
PARAMETERS = ("heating slope", "cooling slope", "solar capacity")


@dataclass(frozen=True)
class ParameterInterval:
    estimate: float
    low: float
    high: float


def parameter_multipliers(model: GAM, view: View) -> dict[str, np.ndarray]:
    """Return each parameter as (column,) multipliers of θ: slopes in power per kelvin, and solar capacity."""
    design, multipliers = model.design(view), {}
    for block, ends in SLOPES.items():
        if block in design.blocks:
            mild, harsh = steady_response(design, block, ends)
            multipliers[f"{block} slope"] = (harsh - mild) / abs(ends[1] - ends[0])
    if (solar := solar_capacity(design, view)) is not None:
        multipliers["solar capacity"] = solar
    return multipliers


def parameter_intervals(
    model: GAM, view: View, confidence: float = 0.8, replicates: int = 40, seed: int = 0
) -> dict[str, ParameterInterval]:
    """Return each estimate ± t × the replicates' RMS error, which needs far fewer refits than percentiles.

    The error is measured from the unpooled fit, so it includes the bias that a pool's prior brings. Without
    that, a parameter which the prior decides would look certain, because all replicates would agree on it.
    Only the series' own months are resampled: a pool's mean, and its neighbours' readings, are held fixed.
    """
    grams = model.month_grams(view)
    filled = np.flatnonzero([gram.days > 0 for gram in grams])
    if len(filled) < FEWEST_MONTHS:
        raise TooLittleHistory
    multipliers = parameter_multipliers(model, view)
    if not multipliers:
        return {}
    matrix, random = np.array(list(multipliers.values())), np.random.default_rng(seed)
    found = []
    for _ in range(replicates):
        counts = np.bincount(random.choice(filled, len(filled)), minlength=len(grams))
        found.append(
            matrix @ model.solve(view, [int(n) * gram for n, gram in zip(counts, grams, strict=True)])
        )
    errors = np.array(found) - matrix @ GAM.solve(model, view)
    reach = t_limit(confidence, min(len(filled), replicates) - 1) * np.sqrt(np.mean(errors**2, axis=0))
    estimates = matrix @ model.solve(view)
    return {
        name: ParameterInterval(float(estimate), float(estimate - half), float(estimate + half))
        for name, estimate, half in zip(multipliers, estimates, reach, strict=True)
    }
