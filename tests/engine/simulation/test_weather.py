import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.simulation import simulate_study


def errors_and_spreads(**changes):
    """Each (lead,): bias, RMS error of the ensemble mean about its bias, and spread, in °C."""
    study = simulate_study(series=1, years=4, run_years=4, step=60, members=21, **changes).study
    seen, runs = study.weather["site_1"], study.weather_runs["site_1"]
    members = runs.columns["temperature"][:-16]
    actual = seen.columns["temperature"][np.searchsorted(seen.times, runs.run_times[:-16, None] + runs.leads)]
    error = members.mean(axis=2) - actual
    return error.mean(axis=0), error.std(axis=0), np.sqrt(members.var(axis=2, ddof=1).mean(axis=0))


def test_error_and_spread_grow_with_lead_and_the_ensemble_is_mildly_wrong():
    bias, error, spread = errors_and_spreads()
    days = [8, 24, 48, 64]
    assert (np.diff(error[days]) > 0.15).all()
    assert (np.diff(spread[days]) > 0.15).all()
    assert 0.7 < (spread / error).mean() < 0.88
    assert -0.7 < bias.mean() < -0.1


def test_the_ensemble_can_be_made_right():
    bias, error, spread = errors_and_spreads(run_bias=0, run_dispersion=1)
    assert abs(bias.mean()) < 0.2
    assert 0.9 < (spread / error).mean() < 1.05


def test_runs_have_ecmwfs_shape():
    runs = simulate_study(series=1, years=0.1, wind_speed=True).study.weather_runs["site_1"]
    assert list(runs.leads // HOUR) == [*range(0, 145, 3), *range(150, 361, 6)]
    assert runs.columns["wind_speed"].shape[1:] == (85, 51)
    irradiance = runs.columns["irradiance"]
    assert np.isnan(irradiance[:, 0]).all()
    assert (irradiance[:, 1] == 0).all()  # midnight to 03:00
    assert (irradiance[:, 4] > 0).all()
