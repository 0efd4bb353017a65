"""Each answer from a shared history must equal the slow answer from that origin's own view."""

import numpy as np
import pytest

from gridbench.engine.backtest.runner import Backtest
from tests.fleets import LEVELS, fleet, origins_after, with_power, with_settings

NAME = "primary_01"


@pytest.fixture(scope="module")
def run():
    study = with_settings(fleet().study, horizon="30h", timezone="UTC")
    power = study.readings[NAME].power.copy()
    power[np.random.default_rng(0).random(len(power)) < 0.2] = np.nan
    return Backtest(with_power(study, NAME, power), LEVELS).series(NAME)


def weighted_mean(values, half_life):
    values = values[np.isfinite(values)]
    return np.average(values, weights=0.5 ** (np.arange(len(values))[::-1] / half_life))


def test_every_method_answers_from_each_origins_own_past(run):
    batch = run.batch(origins_after(fleet().study, NAME, 40, 41, 45))
    start, lags, levels = batch.start - 24 * 30, np.array([12, 24, 48, 168]), np.array([0.25, 0.9])
    shared = batch.readings(start)
    for row, origin in enumerate(batch.origins):
        view, targets = run.view(origin), batch.positions[row]
        past = view.power(start, view.cutoff)

        def at(positions, view=view):
            return np.array([view.power(position, position + 1)[0] for position in positions])

        np.testing.assert_array_equal(shared.latest()[row], past[-1])
        np.testing.assert_array_equal(shared.last(5)[row], past[-5:])
        np.testing.assert_array_equal(shared.at(batch.positions - 10)[row], at(targets - 10))
        assert shared.mean(2)[row, 0] == pytest.approx(weighted_mean(past, 48))
        for period, found in ((24, shared.same_time_of_day(3)), (168, shared.same_time_of_week(3))):
            expected = [weighted_mean(past[(target - start) % period :: period], 3) for target in targets]
            np.testing.assert_allclose(found[row], expected, rtol=1e-6)
        sample = np.array([at(targets - lag) for lag in lags])
        some = np.isfinite(sample).any(axis=0)
        expected = np.nanquantile(sample[:, some], [*levels, 0.5], axis=0)
        np.testing.assert_allclose(shared.lag_quantiles(lags, levels)[:, row, some], expected, rtol=1e-6)
