"""The checks of the shape library, and solar capacity that is hidden, tied or pinned."""

from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine import InputError, load_plan
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import HOUR
from gridbench.engine.experiments.gates.injected_farm import InjectedFarm
from gridbench.engine.experiments.gates.planted_shapes import PlantedShapes
from gridbench.engine.experiments.transforms.register_solar import RegisterSolar
from gridbench.engine.experiments.validation import set_up
from gridbench.engine.models.gam.intervals import parameter_multipliers
from gridbench.engine.models.gam.model import GAM, SOLAR_REGISTER
from gridbench.engine.models.gam.pool_member import series_scale
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.models.gam.shapes import matched
from gridbench.engine.study.calendar import calendar
from gridbench.engine.study.covariates import Covariate, Covariates
from tests.engine.models.test_pooled import FEW, OTHER, OWN, as_in_a_job, day, mature  # noqa: F401
from tests.fleets import LEVELS, with_power

PLAIN = {"filter": False, "profile": False, **FEW}
ARMS = {
    "solo": {"model": "gam", **FEW},
    "shapes": {"model": "gam_pooled", "shapes": 2, **PLAIN},
    "tied": {"model": "gam_pooled", "pooling": "complete", **PLAIN},
}


def analysed(study, **analysis):
    plan = {"hypothesis": "?", "arms": ARMS, "periods": {"scored": {"length": "60d"}}, "analyses": [analysis]}
    plan, setup, _ = set_up(load_plan(plan), study, {})
    return plan.analyses[0].run(replace(setup, jobs=1), None)


def capacity(model, study, series_id=OWN, when=None):
    view = Backtest(study, LEVELS).series(series_id).view(when or day(430))
    return parameter_multipliers(model, view)["solar capacity"] @ model.solve(view), series_scale(
        view, view.month_start()
    )


@pytest.mark.parametrize("model", [GAM(**FEW), PooledGAM(hold_out=OWN, **FEW)])
def test_solar_capacity_is_pinned_to_the_registers_latest_known_entry(model):
    entries = Covariate(np.array([day(100), day(400), day(431)]), np.float32([9, 4, 20]), HOUR, False)
    study = replace(mature(), covariates=Covariates({OWN: {SOLAR_REGISTER: entries}}))
    free, pinned = model, model.with_changes(pin_solar=True)
    assert capacity(pinned, study)[0] == pytest.approx(4, rel=0.03) != capacity(free, study)[0]
    assert capacity(pinned, study, OTHER)[0] == capacity(free, study, OTHER)[0]


def test_the_stand_in_register_holds_what_the_gam_knew_at_each_entry():
    study = RegisterSolar(kind="register_solar").apply(mature())
    register = study.covariates.of(study.meters[OWN])[SOLAR_REGISTER]
    view = Backtest(mature(), LEVELS).series(OWN).view(register.times[0])
    assert register.times[0] > day(330) and not register.known_ahead
    assert register.values[0] == pytest.approx(
        parameter_multipliers(GAM(), view)["solar capacity"] @ GAM().solve(view)
    )


def test_a_tie_draws_a_series_share_of_solar_to_its_neighbours():
    study, june = replace(mature(), links=((OWN, OTHER),)), day(431) - 9 * HOUR

    def gap(graph):
        """As a month begins, since a neighbour is taken as it stood then."""
        own, other = (
            np.divide(*capacity(PooledGAM(graph=graph, **FEW), study, name, june)) for name in (OWN, OTHER)
        )
        return abs(own - other)

    assert gap({"solar": 1e6}) < 0.02 * gap(0) and gap(1) > 0.7 * gap(0)


def test_the_farm_gate_passes_the_gam_and_fails_one_that_is_blind_to_the_farm(monkeypatch):
    gate, arms = InjectedFarm(kind="injected_farm", arms="any"), {"gam": GAM(**FEW)}
    assert gate.measure(arms, 0)[0]["passed"]
    monkeypatch.setattr(GAM, "solve", lambda model, view: np.zeros(model.design(view).size))
    assert gate.measure(arms, 0) == [{"arm": "gam", "seed": 0, "energy": 0, "error": 1, "passed": False}]


def test_three_shapes_span_the_planted_ones_and_one_does_not():
    gate = PlantedShapes(kind="planted_shapes", arm="any")
    three, one = (gate.measure(PooledGAM(shapes=count, **FEW), 0) for count in (3, 1))
    assert three["span"] > 0.9 and one["span"] < 0.5 and one["shapes"] == 0


def test_shapes_are_matched_whatever_their_order_and_scale():
    shapes = np.random.default_rng(0).normal(size=(3, 48))
    order, likeness = matched(shapes, shapes[[2, 0, 1]] * [[1], [5], [0.1]])
    assert order.tolist() == [1, 2, 0] and likeness == pytest.approx(1)


def test_a_librarys_mixes_are_shares_and_it_is_learned_again_without_each_series():
    found = analysed(mature(), kind="shape_library", arm="shapes", left_out=2)
    mixes, stability = found.tables["Each series' mix"], found.tables["Stability"]
    assert mixes["series"].to_list() == list(mature().meters)
    assert mixes.drop("series").to_numpy().sum(axis=1) == pytest.approx(1)
    assert stability["learned"].to_list() == ["at the first origin", f"without {OWN}", f"without {OTHER}"]
    assert 0 < found.values["stability"] < 1


def test_a_planted_night_step_is_kept_by_a_series_own_profile_and_lost_by_the_fleets():
    readings = mature().readings[OWN]
    hour = calendar(readings.grid, readings.start, readings.stop, "Europe/London").minute // 60
    study = with_power(mature(), OWN, readings.power + 2 * np.isin(hour, (2, 3, 4)))
    found = analysed(study, kind="night_step", arms=["solo", "tied"], least=10)
    (table,) = found.tables.values()
    assert table.select("series", "at").unique().rows() == [(OWN, "02:00")]
    assert found.values["solo share"] == pytest.approx(1, abs=0.1) and found.values["tied share"] < 0.6
    assert not analysed(replace(study, weather={}), kind="night_step", arms="solo").values


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"gates": [{"kind": "planted_shapes", "arm": "shapes"}]}, "shapes are 3 or more"),
        ({"analyses": [{"kind": "shape_library", "arm": "solo"}]}, "too few shapes"),
        ({"gates": [{"kind": "injected_farm", "arms": "boosted"}]}, "does not separate"),
    ],
)
def test_an_arm_of_the_wrong_sort_is_refused(part, message):
    with pytest.raises(InputError, match=message):
        set_up(load_plan({"hypothesis": "?", "arms": ARMS} | part), mature(), {})
