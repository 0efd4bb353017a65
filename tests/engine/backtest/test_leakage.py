"""No model or stage sees the future. They are found from the catalogue, so a new one is tested unasked."""

import pkgutil
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

import gridbench.engine
from gridbench.engine import catalogue
from gridbench.engine.backtest.arm import Arm, Stage
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import as_arm
from gridbench.engine.experiments.synthetic.overwriting import INPUTS, with_future_scrambled
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.study.model import Event
from tests.fleets import (
    LEVELS,
    WITHOUT_TORCH,
    fleet,
    origins_after,
    with_covariates,
    with_power,
    with_settings,
    with_vendor,
)
from tests.manual import blocks_of


class Mean:
    def predict(self, history, request):
        return np.full(len(request.times), np.nanmean(history.power))


class FleetMean:
    def fit_fleet(self, histories):
        self.mean = np.mean([np.nanmean(each.power) for each in histories])

    def predict_many(self, histories, requests):
        return [
            self.mean
            + np.nanmean(history.power)
            + history.covariates["flow"][-1]
            + request.covariates["price"]
            + np.nanmean(history.weather["temperature"])
            + history.capacity
            for history, request in zip(histories, requests, strict=True)
        ]


SMALLER = {
    "neural": {"steps": 50, "tuning_steps": 50, "rows": 300},
    "physics": {"steps": 50, "tuning_steps": 50, "rows": 300, "bands": "30d"},
    "boosted_published": {"rounds": 3, "refit": "monthly"},
}
SHORT_BANDS = {"bands": {"window": "30d"}}
ARMS = {name: {"model": name, **SMALLER.get(name, {})} for name in WITHOUT_TORCH}
ARMS |= {f"{name} stage": {"model": "gam", **SHORT_BANDS, name: True} for name in catalogue.STAGES}
ARMS["a user's model"] = {"model": Mean()}
ARMS["a fleet model"] = {"model": FleetMean()}
ARMS["a file"] = {"model": "vendor", "filter": True}
ARMS["a blend with a file"] = {"model": "blend", "of": ["vendor", "seasonal_naive"]}


@pytest.fixture(scope="module")
def study():
    """A mature and a young Primary, an MVA meter, a generator and their parent."""
    study = with_settings(fleet(series=10).study, horizon="48h", first_origin="2025-12-01")
    young = study.readings["primary_03"]
    study = with_power(study, "primary_03", young.power[24 * 300 :], start=young.start + 24 * 300)
    start, end = origins_after(study, "primary_01", 346, 352).tolist()
    study = with_covariates(with_vendor(study))
    return replace(study, events=(Event("primary_01", start, end, 1.0),))


def series_for(name, study):
    """Pick the series at which an arm has most to do."""
    meters = study.meters.values()
    special = {
        "bottom_up": next(meter.parent_id for meter in meters if meter.parent_id),
        "fold stage": next(meter.id for meter in meters if meter.unit == "MVA"),
        "limits stage": next(meter.id for meter in meters if meter.kind == "generator"),
    }
    return special.get(name, "primary_03" if name in ("blend", "newcomer stage") else "primary_01")


def leaks(study, series_id, arm):
    """Scramble all that the second origin of a batch did not know, and see whether its forecast moves."""
    origins = origins_after(study, "primary_01", *range(348, 354))
    made = [
        Backtest(each, LEVELS).series(series_id).forecast(arm, origins)
        for each in (study, with_future_scrambled(study, int(origins[1]), list(INPUTS)))
    ]
    early = made[0].rows.origins() <= origins[1]
    assert early.any() and np.isfinite(made[0].centre).all()
    plain, scrambled = (np.vstack(each.arrays()) for each in made)
    return not np.array_equal(plain[:, early], scrambled[:, early])


@pytest.mark.parametrize("name", ARMS)
def test_no_catalogued_model_or_stage_sees_the_future(study, name):
    assert not leaks(study, series_for(name, study), as_arm(ARMS[name], files=study.forecasts))


def test_every_class_that_forecasts_is_among_those_tested(study):
    for module in pkgutil.walk_packages(gridbench.engine.__path__, "gridbench.engine."):
        if module.name.split(".")[2] in ("models", "stages", "network"):
            import_module(module.name)

    def subclasses(kind):
        return {found for child in kind.__subclasses__() for found in (child, *subclasses(child))}

    forecasting = {
        kind.__name__
        for kind in subclasses(Arm)
        if kind.__module__.startswith("gridbench.") and kind.predict is not Arm.predict
    }
    arms = [as_arm(table, files=study.forecasts) for table in ARMS.values()]
    tested = {type(inner).__name__ for arm in arms for inner in arm.walk()}
    libraries = {"Chronos", "Regressor", "StatsForecastModel", "MLForecastModel"}  # see tests/libraries
    # Stages build and run the first two, and the others are bases.
    assert forecasting - tested - libraries == {
        "ColdStartBlend",
        "SimilarDays",
        "FleetArm",
        "_Nixtla",
        "CoherentGAM",
    }


def last_reading(batch):
    view = batch.view
    return batch.forecast(np.full(batch.shape, view.power(view.cutoff - 1, view.cutoff)[0]))


def targets_or_zero(batch):
    return batch.forecast(np.nan_to_num(batch.spread(batch.view.power(batch.start, batch.stop))))


def targets_from_history(batch):
    return batch.forecast(np.nan_to_num(batch.readings().at(batch.positions)))


def mean_of_the_batch(batch):
    return batch.forecast(np.full(batch.shape, batch.readings().latest().mean()))


@pytest.mark.parametrize("careless", [last_reading, targets_or_zero, targets_from_history])
@pytest.mark.parametrize("base", [Arm, GAM])
def test_a_careless_model_cannot_see_the_future(study, base, careless):
    class Careless(base):
        def predict(self, batch):
            return careless(batch)

    assert not leaks(study, "primary_01", Careless())


@pytest.mark.parametrize("together", [False, True])
def test_only_a_model_that_asks_for_batches_can_mix_origins_and_this_test_sees_it(study, together):
    class Mixing(Stage):
        batched = together

        def predict(self, batch):
            return mean_of_the_batch(batch)

    assert leaks(study, "primary_01", Mixing(source=GAM())) == together


def test_the_manuals_example_of_a_model_runs_and_sees_no_future(study):
    ((*_, example),), names = blocks_of("contributing"), {}
    exec(example, names)
    assert not leaks(study, "primary_01", names["DampedPersistence"]())
