import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine.core.robust import covered, median, quantile, regress, runs


@given(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), max_size=30), st.floats(0, 1))
def test_quantile_is_numpys_of_what_is_present(values, level):
    present = [value for value in values if value == value]
    expected = np.quantile(present, level) if present else np.nan
    np.testing.assert_allclose(quantile(np.array(values, float), level), expected, atol=1e-6)
    np.testing.assert_allclose(median(np.array(values)), np.median(present or [np.nan]), atol=1e-6)


@given(st.lists(st.booleans(), max_size=30))
def test_runs_cover_the_mask_and_do_not_touch(mask):
    spans = runs(np.array(mask, bool))
    assert covered(spans, len(mask)).tolist() == mask
    assert (np.diff(spans.ravel()) > 0).all()


def test_regression_ignores_outliers():
    random = np.random.default_rng(0)
    features = random.normal(size=(400, 2))
    target = features @ [2, -1] + random.normal(0, 0.1, 400) + 50 * (np.arange(400) % 50 == 0)
    np.testing.assert_allclose(regress(features, target)[0], [2, -1], atol=0.03)
