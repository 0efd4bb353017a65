"""Each adapter gives what its library's own cross-validation does, and passes the leakage gate."""

import tomllib
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, forecast, score, study_from_frames
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import resolve_arms
from gridbench.engine.experiments.gates.leakage import find_leaks
from gridbench.engine.models.boosted.training_rows import ANCHOR
from gridbench.engine.models.kinds import foreign_model
from gridbench.engine.study.settings import DEFAULT_LEVELS
from tests.manual import blocks_of

mlforecast, statsforecast = pytest.importorskip("mlforecast"), pytest.importorskip("statsforecast")

ARMS = tomllib.loads("""
[ridge]
model = "sklearn.linear_model:Ridge"
options = { alpha = 3.0 }

[forest]
model = "sklearn.ensemble:ExtraTreesRegressor"
options = { n_estimators = 2, max_depth = 4 }

[neighbours]
model = "sklearn.neighbors:KNeighborsRegressor"
rows = 200

[smoothing]
model = "statsforecast.models:SeasonalExponentialSmoothing"
options = { season_length = 24, alpha = 0.3 }

[naive]
model = "statsforecast.models:SeasonalNaive"
options = { season_length = 24 }
quantiles = "own"
window = "20d"

[recursive]
model = "mlforecast:MLForecast"
exogenous = ["price"]
[recursive.options]
models = "sklearn.linear_model:Ridge"
lags = [1, 24, 168]
date_features = ["hour"]
lag_transforms.24 = [{ model = "mlforecast.lag_transforms:RollingMean", options = { window_size = 48 } }]

[scaled]
model = "recursive"
[scaled.options]
models = { model = "lightgbm:LGBMRegressor", options = { n_estimators = 5, verbose = -1 } }
lags = [24]
target_transforms = ["mlforecast.target_transforms:LocalStandardScaler"]
""")
START, END, WINDOWS = datetime(2024, 2, 1, 1, tzinfo=UTC), datetime(2024, 4, 6, tzinfo=UTC), 5


def table(start=START):
    times = pl.datetime_range(start, END, "1h", eager=True)
    random, wave = np.random.default_rng(0), np.sin(np.arange(len(times)) * np.pi / 12)
    price = random.normal(size=len(times)).astype(np.float32)
    return pl.concat(
        pl.DataFrame({"unique_id": name, "ds": times, "price": price}).with_columns(
            y=(size * (5 + wave + 0.2 * price + random.normal(0, 0.1, len(times)))).astype(np.float32)
        )
        for name, size in (("a", 1), ("b", 3))
    ).cast({"y": pl.Float64, "price": pl.Float64})


def study_of(given, arms=ARMS, delay="0h"):
    study = {"first_origin": "2024-04-01", "origin_time": "00:00", "horizon": "24h", "reading_delay": delay}
    settings = {"study": study, "arms": arms, "data": {"covariates": {"known_ahead": "price"}}}
    return study_from_frames(given.drop("price"), covariates=given.drop("y"), settings=settings)


def as_pandas(given):
    return given.with_columns(pl.col("ds").dt.replace_time_zone(None).dt.cast_time_unit("ns")).to_pandas()


@pytest.mark.parametrize("delay", [0, 3])
def test_statsforecast_matches_its_cross_validation(delay):
    from statsforecast.models import SeasonalExponentialSmoothing, SeasonalNaive

    def theirs(model, **options):
        found = statsforecast.StatsForecast([model], freq="h").cross_validation(
            df=as_pandas(table().drop("price")), h=24 + delay, step_size=24, n_windows=WINDOWS, **options
        )
        return found[found["ds"] - found["cutoff"] > timedelta(hours=delay)]

    ours = forecast(study_of(table(), delay=f"{delay}h"), "smoothing,naive")
    expected = theirs(SeasonalExponentialSmoothing(24, 0.3, alias="model"))
    np.testing.assert_allclose(ours["smoothing"]["q0.5"], expected["model"], rtol=1e-5)
    expected = theirs(SeasonalNaive(24, alias="model"), level=[90], input_size=20 * 24)
    for level, name in (("q0.05", "model-lo-90"), ("q0.5", "model"), ("q0.95", "model-hi-90")):
        np.testing.assert_allclose(ours["naive"][level], expected[name], rtol=1e-5)


@pytest.mark.parametrize("name", ["recursive", "scaled"])
def test_mlforecast_matches_its_cross_validation(name):
    from lightgbm import LGBMRegressor
    from mlforecast.lag_transforms import RollingMean
    from mlforecast.target_transforms import LocalStandardScaler
    from sklearn.linear_model import Ridge

    options = {"lags": [1, 24, 168], "date_features": ["hour"], "lag_transforms": {24: [RollingMean(48)]}}
    model = Ridge()
    if name == "scaled":
        options = {"lags": [24], "target_transforms": [LocalStandardScaler()]}
        model = LGBMRegressor(n_estimators=5, verbose=-1)
    theirs = mlforecast.MLForecast({"model": model}, freq="h", **options).cross_validation(
        as_pandas(table()), n_windows=WINDOWS, h=24, refit=False, static_features=[]
    )
    ours = forecast(study_of(table()), name)[name]
    np.testing.assert_allclose(ours["q0.5"], theirs.sort_values(["unique_id", "ds"])["model"], rtol=1e-5)


def test_a_regressor_matches_scikit_learns_cross_validation_on_the_same_inputs():
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_validate
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    study = study_of(table())
    arm, ours = resolve_arms(study.config, ["ridge"])["ridge"].source, score(study, "ridge").scores
    batch = (
        Backtest(study, DEFAULT_LEVELS)
        .series("b")
        .batch(pl.datetime_range(END - timedelta(5), END - timedelta(1), eager=True).to_physical().to_numpy())
    )
    train, (powers, others) = arm.training_rows(batch.view, arm.rows), arm.lagged_features(batch)
    inputs = arm.table(batch.view, powers, others, {}).values.reshape(len(train.inputs.names), -1)
    target = (table()["y"].tail(24 * WINDOWS).to_numpy() - powers[ANCHOR].ravel()) / batch.view.capacity
    inputs = inputs.clip(
        *(bound.reduce(train.inputs.values, axis=1)[:, None] for bound in (np.fmin, np.fmax))
    )
    count = len(train.target)
    theirs = cross_validate(
        make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), Ridge(3.0)),
        np.hstack([train.inputs.values, inputs]).T.astype(float),
        np.append(train.target, target),
        cv=[np.split(np.arange(count + len(target)), [count])],
        scoring="neg_mean_absolute_error",
        params={"ridge__sample_weight": np.append(train.weights, np.ones(len(target)))},
    )
    mae = ours.filter(slice="all", series_id="b")["mae_own"].item()
    assert mae == pytest.approx(-theirs["test_score"][0] * batch.view.capacity, rel=1e-4) and mae < 0.35


def test_every_adapter_passes_the_leakage_gate_on_readings_with_gaps():
    given = table(datetime(2023, 10, 1, 1, tzinfo=UTC))
    given = given.filter(np.random.default_rng(0).random(len(given)) > 0.03)
    names = ("forest", "naive", "recursive")
    short = {name: ARMS[name] | {"refit": "once", "bands": {"window": "10d"}} for name in names}
    study = study_of(given, short, "3h30m")
    origin = int(datetime(2024, 4, 1, tzinfo=UTC).timestamp()) * 10**6
    checks = find_leaks(study, DEFAULT_LEVELS, resolve_arms(study.config, names), "a", [origin])
    assert [check for check in checks if not check.passed] == []


def test_fits_are_stored_and_give_the_same_forecasts(tmp_path):
    study, arms = study_of(table()), "neighbours,forest,recursive"
    score(study_of(table().filter(pl.col("ds") <= END - timedelta(1))), arms, store=tmp_path)
    night = score(study, arms, store=tmp_path)
    assert night.run["computed"]["fits"] == 0 < night.run["reused"]["fits"]
    assert night.scores.equals(score(study, arms).scores)


def test_objects_from_python_work_too():
    from sklearn.linear_model import Ridge
    from statsforecast.models import Naive

    arms = {
        "ridge": Ridge(),
        "naive": statsforecast.StatsForecast([Naive()], freq="h"),
        "recursive": mlforecast.MLForecast(Ridge(), freq="h", lags=[24]),
    }
    assert score(study_of(table()), arms).scores["score"].is_finite().all()


@pytest.mark.parametrize("value", ["reg:absoluteerror", "cuda:0", "Quantile:alpha=0.5", "Huber"])
def test_an_option_that_only_resembles_a_reference_stays_text(value):
    _, fields = foreign_model("lightgbm:LGBMRegressor", {"objective": value}, None, "arms.mine")
    assert fields["instance"].objective == value


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"exogenous": ["prise"]}, "no input called 'prise'; did you mean 'price'"),
        ({"options": {"models": ["sklearn.linear_model:Ridge"] * 2, "lags": [1]}}, "one model, not 2"),
        ({"options": {"models": "sklearn.linear_model:Rigde"}}, "cannot load 'sklearn.linear_model:Rigde'"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        score(study_of(table(), {"mine": ARMS["recursive"] | changes}), "mine")


def test_the_manuals_examples_run():
    tables = [block for language, _, block in blocks_of("guides/other-libraries") if language == "toml"]
    arms = tomllib.loads("".join(tables))["arms"]
    arms["forest"]["options"]["n_estimators"] = 2
    scores = score(study_of(table(), arms)).scores
    assert scores["arm"].n_unique() == 3 and scores["score"].is_finite().all()
