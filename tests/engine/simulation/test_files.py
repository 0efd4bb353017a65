import json

import numpy as np
import polars as pl
import pytest

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.load import load_study
from gridbench.engine.simulation import FleetSettings, simulate, simulate_study

SMALL = FleetSettings(series=6, years=0.5, members=3)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_loads_as_the_study_in_memory(tmp_path):
    loaded, simulation = load_study(simulate(tmp_path, SMALL)), simulate_study(SMALL)
    study = simulation.study
    assert (loaded.meters, loaded.settings) == (study.meters, study.settings)
    assert set(loaded.events) == set(study.events) and set(loaded.links) >= set(study.links)
    for name, readings in study.readings.items():
        assert loaded.readings[name].start == readings.start
        np.testing.assert_array_equal(loaded.readings[name].power, readings.power)
    for table in ("weather", "weather_runs"):
        ours, theirs = (getattr(each, table)["site_1"].columns for each in (study, loaded))
        np.testing.assert_array_equal(ours["temperature"], theirs["temperature"])
    flows = pl.read_parquet(tmp_path / "truth/flows.parquet").filter(series_id="primary_02")
    np.testing.assert_array_equal(flows["flow"], simulation.truth["primary_02"].flow)
    assert FleetSettings(**json.loads((tmp_path / "simulated.json").read_text())["settings"]) == SMALL


def test_simulating_again_gives_the_same_bytes_and_leaves_no_stale_table(tmp_path):
    first = contents(simulate(tmp_path / "a", SMALL, runs=False))
    simulate(tmp_path / "b", SMALL, seed=5)
    assert contents(simulate(tmp_path / "b", SMALL, runs=False)) == first


@pytest.mark.parametrize("simulated_first", [False, True])
def test_a_users_files_are_never_overwritten(tmp_path, simulated_first):
    if simulated_first:
        simulate(tmp_path, SMALL)
    (tmp_path / "gridbench.toml").write_text("[arms.mine]")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"gridbench\.toml"):
        simulate(tmp_path, SMALL, seed=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("years", "origins"), [(3, 365), (2, 365), (1, 187), (0.1, 6)])
def test_origins_are_the_last_year_or_what_the_span_allows(years, origins):
    study = FleetSettings(years=years).study
    assert (study.last_origin - study.first_origin).days + 1 == origins


def test_a_battery_follows_a_price_that_is_written_as_known_ahead(tmp_path):
    settings = {"series": 5, "years": 0.1, "runs": False, "faults": False}
    study = load_study(simulate(tmp_path, **settings, battery_share=1))
    price, output = study.covariates.of(study.meters["bsp_01"])["price"], study.readings["generator_01"].power
    assert price.known_ahead and np.corrcoef(price.values, output)[0, 1] > 0.5
    assert output.mean() < 0  # it loses energy
    simulate(tmp_path, **settings)
    assert not (tmp_path / "covariates.parquet").exists()
    assert "battery" not in (tmp_path / "simulated.json").read_text()
