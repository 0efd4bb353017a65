import numpy as np
import pandas as pd
import pvlib
import pytest

from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.weather.upsampling import Sky
from gridbench.kernels.internal.weather import solar_yield


@pytest.mark.parametrize(("latitude", "longitude"), [(50.4, -4.1), (-33.9, 151.2), (69.6, 19.0)])
def test_sun_clear_sky_and_solar_yield_agree_with_pvlib(latitude, longitude):
    grid, start = Grid(HOUR), 19_000 * DAY // HOUR
    sky = Sky(grid, start, start + 365 * 24, latitude, longitude)
    times = pd.to_datetime(grid.times(sky.start, sky.stop) - HOUR // 2, unit="us", utc=True)
    sun = pvlib.solarposition.get_solarposition(times, latitude, longitude)
    np.testing.assert_allclose(sky.sun.elevation, sun.elevation, atol=0.02)
    assert np.abs((sky.sun.azimuth - sun.azimuth + 180) % 360 - 180)[sun.elevation.abs() < 70].max() < 0.06
    np.testing.assert_allclose(sky.clear, pvlib.clearsky.haurwitz(sun.zenith).ghi, atol=0.5)

    rng = np.random.default_rng(0)
    light, air = sky.clear * rng.uniform(0.05, 1.1, len(times)), rng.uniform(-5, 30, len(times))
    split = pvlib.irradiance.erbs(light, sun.zenith, times)
    facing = 180 if latitude > 0 else 0
    on_panel = pvlib.irradiance.get_total_irradiance(
        35, facing, sun.zenith, sun.azimuth, split.dni, light, split.dhi
    )
    share = np.minimum(1, 1.15 * on_panel.poa_global / 1000)
    found = solar_yield(np.float32([light]), np.float32([air]), *sky.panel)[0]
    high = sun.elevation.to_numpy() > 5
    np.testing.assert_allclose(found[high], (share * (1 - 0.004 * (air + 25 * share - 25)))[high], atol=0.004)
    assert not found[sun.elevation < -0.1].any()
