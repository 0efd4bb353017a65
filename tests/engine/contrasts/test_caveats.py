import numpy as np
import pytest

from gridbench.engine.contrasts.caveats import deciding_series
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.contrasts.table import headline_table
from tests.block_totals import totals_of


@pytest.mark.parametrize(
    ("differences", "losses", "decider"),
    [
        ([-9, -1, -1, 1], [20, 20, 20, 20], -1),
        ([-9, 1, 1, 1], [20, 20, 20, 20], 0),
        ([-9, 1], [20, 20], -1),
        ([-1, -90], [20, 900], 1),
        ([-9, -1], [20, 900], -1),
        ([-9], [20], -1),
    ],
)
def test_a_series_decides_a_pool_if_it_is_out_of_scale_or_alone(differences, losses, decider):
    parts = np.array([np.add(differences, losses), losses, np.ones(len(losses))])[:, :, None]
    assert deciding_series(parts).item() == decider


@pytest.mark.parametrize(
    ("omitter", "share", "gain", "verdict"),
    [
        (0, 0.001, 0.005, "supported"),
        (0, 0.01, 0.04, None),
        (0, 0.01, 0.07, "supported"),
        (1, 0.05, 0.04, "supported"),
        (2, 0.05, 0.04, "supported"),
        (2, 0.2, 0.9, None),
    ],
)
def test_omitted_rows_void_only_a_verdict_that_they_could_explain(omitter, share, gain, verdict):
    totals = totals_of({"a": [[[1 - gain] * 10]], "b": [[[1] * 10]], "c": [[[1] * 10]]})
    totals.omitted[omitter] = 1000 * share
    for periods in (totals, [totals, totals]):
        assert (
            headline_table(periods, [ContrastSettings(arm="a", reference="b")])["verdict"].item() == verdict
        )
