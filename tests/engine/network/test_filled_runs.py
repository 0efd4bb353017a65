import numpy as np
import pytest

from gridbench.engine.core.robust import runs
from gridbench.engine.network.filled_runs import interpolated
from tests.fleets import fleet

READ = fleet(series=3, mva_share=0).study.readings["primary_01"]


@pytest.mark.parametrize("decimals", [2, 3, 12])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("length", [24, 200])
def test_a_line_is_found_however_it_was_rounded(decimals, kind, length):
    power = READ.power.copy()
    power[1000 : 1002 + length] = np.linspace(power[1000], power[1000] + 1.234, length + 2)
    found = runs(interpolated(power.round(decimals).astype(kind).astype(float), READ.grid))
    assert found.tolist() == [[1001, 1001 + length]]


@pytest.mark.parametrize("decimals", [0, 1, 2, 4])
def test_coarse_stuck_and_upsampled_readings_are_not_lines(decimals):
    power = READ.power.copy()
    power[500:600] = power[500]
    upsampled = np.interp(np.arange(len(power)), np.arange(len(power))[::2], power[::2])
    assert not any(interpolated(each.round(decimals), READ.grid).any() for each in (power, upsampled))
