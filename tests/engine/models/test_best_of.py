import numpy as np
import pytest

from gridbench.engine.backtest.arm import Arm
from tests.fleets import LEVELS, fleet, forecast, origins_after, with_power, with_settings, with_vendor

STUDY = with_settings(fleet(runs=False).study, horizon="48h")


class Constant(Arm):
    batched = True
    level: float
    leads: int = 48

    @property
    def gives_quantiles(self):
        return True

    def predict(self, batch):
        centre = np.full(batch.shape, self.level, np.float32)
        centre[:, self.leads :] = np.nan
        return batch.forecast(centre, centre + np.float32(LEVELS - 0.5)[:, None, None])


def stepped(before, after):
    """A noisy load that moves from one level to another on day 100."""
    count = len(STUDY.readings["primary_01"].power)
    power = np.where(np.arange(count) < 2400, before, after) + np.random.default_rng(0).normal(0, 0.3, count)
    return with_power(STUDY, "primary_01", power)


def centres(study, days, **settings):
    made = forecast(
        study, "primary_01", {"model": "best_of", **settings}, origins_after(study, "primary_01", *days)
    )
    return made.centre.reshape(len(days), -1)


@pytest.mark.parametrize(
    ("window", "chosen"), [("365d", [12, 10, 10, 10, 12]), ("28d", [12, 10, 10, 12, 12])]
)
def test_it_follows_the_arm_that_has_done_best_so_far_and_starts_with_the_first(window, chosen):
    arms = [Constant(level=12), Constant(level=10)]
    assert centres(stepped(10, 12), [1, 50, 101, 140, 260], of=arms, window=window)[:, 0].tolist() == chosen


def test_rows_that_the_best_arm_lacks_come_from_the_next():
    arms = [Constant(level=14), Constant(level=11), Constant(level=10, leads=40)]
    assert centres(stepped(10, 10), [50], of=arms)[0].tolist() == [10] * 40 + [11] * 8


def test_an_arm_with_no_record_does_not_stop_the_others_being_ranked():
    arms = [Constant(level=10, leads=0), Constant(level=14), Constant(level=11)]
    assert (centres(stepped(10, 10), [50], of=arms) == 11).all()


@pytest.mark.parametrize(("error", "best"), [(0.001, "vendor"), (3, "seasonal_naive")])
def test_a_file_of_point_forecasts_is_judged_on_mae(error, best):
    study = with_vendor(STUDY, error=error)
    chosen, alone = (centres(study, [200], of=arms) for arms in (["vendor", "seasonal_naive"], [best]))
    assert np.array_equal(chosen[:, :40], alone[:, :40])
