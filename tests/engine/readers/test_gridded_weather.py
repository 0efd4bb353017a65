"""NetCDF, Zarr and GRIB, each written here by its own library."""

import pickle
import subprocess
import sys

import eccodes
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from gridbench.engine import load_study, score, simulate
from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.drafting import draft_settings
from gridbench.engine.readers.formats.gridded import sheet
from gridbench.engine.readers.load import input_files

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
RUNS = pd.to_datetime(["2025-06-01", "2025-06-02"])
LEADS = np.array([0, 3, 6, 12, 18, 24])
NORTH, EAST = np.array([53.0, 52.5, 52.0]), np.array([-1.0, -0.5, 0.0, 0.5])
PLACES = "series_id,latitude,longitude\na,52.9,-0.6\nb,52.1,0.4\n"  # points (0, 1) and (2, 3)


@pytest.fixture
def folder(tmp_path):
    rows = [f"{key},2025-06-01T0{hour}:00Z,{hour}\n" for key in "ab" for hour in (1, 2, 3)]
    (tmp_path / "power.csv").write_text("series_id,time,power\n" + "".join(rows))
    (tmp_path / "series.csv").write_text(PLACES)
    return tmp_path


def ensemble():
    """As cfgrib names ECMWF's ensemble. Irradiance is 100 W/m², and the wind 5 m/s from 323°."""
    dims, shape = ("number", "time", "step", "latitude", "longitude"), (3, 2, 6, 3, 4)
    ones = np.ones(shape, "f4")
    return xr.Dataset(
        {
            "t2m": (dims, np.random.default_rng(0).uniform(275, 295, shape).astype("f4"), {"units": "K"}),
            "ssrd": (dims, ones * 360_000 * LEADS[:, None, None], {"units": "J m**-2"}),
            "u10": (dims, 3 * ones, {"units": "m s**-1"}),
            "v10": (dims, -4 * ones, {"units": "m s**-1"}),
        },
        dict(zip(dims, ([0, 1, 2], RUNS, pd.to_timedelta(LEADS, "h"), NORTH, EAST), strict=True)),
    )


def hourly(**variables):
    """Observations that are the same at every point."""
    count = len(next(iter(variables.values()))[0])
    dims, times = ("valid_time", "lat", "lon"), pd.date_range("2025-06-01 01:00", periods=count, freq="h")
    return xr.Dataset(
        {
            name: (dims, np.array(values, float)[:, None, None] * np.ones((3, 4)), attributes)
            for name, (values, attributes) in variables.items()
        },
        dict(zip(dims, (times, NORTH, EAST), strict=True)),
    )


def runs_of(study, key):
    return study.weather_runs[study.meters[key].site_id]


def assert_is_the_ensemble(study):
    for key, (row, column) in {"a": (0, 1), "b": (2, 3)}.items():
        runs = runs_of(study, key)
        assert list(runs.run_times) == list(RUNS.as_unit("us").asi8) and list(runs.leads) == list(
            LEADS * HOUR
        )
        assert list(runs.columns) == ["irradiance", "temperature", "wind_direction", "wind_speed"]
        expected = ensemble().t2m.values[..., row, column].transpose(1, 2, 0) - 273.15
        np.testing.assert_allclose(runs.columns["temperature"], expected, atol=1e-3)
        np.testing.assert_allclose(runs.columns["irradiance"][:, 1:], 100, rtol=1e-4)
        np.testing.assert_allclose(runs.columns["wind_speed"], 5, rtol=1e-5)
        np.testing.assert_allclose(runs.columns["wind_direction"], 323.1301, rtol=1e-5)


def curvilinear(data):
    north, east = np.meshgrid(NORTH, EAST, indexing="ij")
    data = data.drop_vars(["latitude", "longitude"]).rename_dims(latitude="y", longitude="x")
    return data.assign(lat=(("y", "x"), north), lon=(("y", "x"), east))


def by_standard_names(data):
    names = {"t2m": "air_temperature", "u10": "eastward_wind", "v10": "northward_wind"}
    names |= {"ssrd": "integral_wrt_time_of_surface_downwelling_shortwave_flux_in_air"}
    names |= {"time": "forecast_reference_time", "step": "forecast_period", "number": "realization"}
    data = data.assign_coords(step=("step", LEADS, {"units": "hours"}))
    for name, standard in names.items():
        data[name].attrs["standard_name"] = standard
    return data.rename({name: f"x{number}" for number, name in enumerate(names)})


FORMS = {
    "cfgrib": lambda data: data.assign_coords(valid_time=data.time + data.step),
    "no valid times": lambda data: data,
    "dynamical": lambda data: data.rename(time="init_time", step="lead_time", number="ensemble_member"),
    "0 to 360": lambda data: data.assign_coords(longitude=EAST % 360).sortby(["longitude", "latitude"]),
    "transposed": lambda data: data.transpose("longitude", "step", "latitude", "number", "time"),
    "curvilinear": curvilinear,
    "stations": lambda data: data.stack(point=["latitude", "longitude"]).reset_index("point"),
    "standard names": by_standard_names,
    "mean flux": lambda data: data.assign(ssrd=xr.full_like(data.ssrd, 100).assign_attrs(units="W m-2")),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ensemble_reads_alike_in_every_form(folder, form):
    FORMS[form](ensemble()).to_netcdf(folder / "weather_forecasts.nc")
    assert_is_the_ensemble(load_study(folder))


@pytest.mark.parametrize(("version", "cells"), [(2, 7), (3, 10**6)])
def test_zarr_is_read_in_blocks_of_any_size(folder, monkeypatch, version, cells):
    monkeypatch.setattr(sheet, "BLOCK_CELLS", cells)
    chunks = {name: {"chunks": (2, 1, 4, 2, 2)} for name in ensemble()}
    ensemble().to_zarr(folder / "weather_forecasts.zarr", zarr_format=version, encoding=chunks)
    assert_is_the_ensemble(pickle.loads(pickle.dumps(load_study(folder))))


def test_files_may_hold_a_variable_a_step_or_a_tile_each(folder):
    (home := folder / "weather_forecasts").mkdir()
    data = ensemble()
    data[["t2m"]].isel(longitude=[0, 1]).to_netcdf(home / "west.nc")
    data[["t2m"]].isel(longitude=[2, 3]).to_netcdf(home / "east.nc")
    data[["u10"]].to_netcdf(home / "u.nc")
    data[["v10"]].to_netcdf(home / "v.nc")
    for step in range(len(LEADS)):
        data[["ssrd"]].isel(step=step).assign_coords(valid_time=lambda d: d.time + d.step).to_netcdf(
            home / f"light{step}.nc"
        )
    assert_is_the_ensemble(load_study(folder))


def test_a_run_takes_its_time_from_its_name(folder):
    (folder / "weather_forecasts").mkdir()
    for run in RUNS:
        data = (
            ensemble()
            .sel(time=run, drop=True)
            .rename(step="time")
            .assign_coords(time=run + pd.to_timedelta(LEADS, "h"))
        )
        data.to_netcdf(folder / f"weather_forecasts/{run:%Y%m%d%H}.nc")
    assert_is_the_ensemble(load_study(folder))


def write_grib(file, values, **keys):
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    corners = {"latitudeOfFirst": 53, "latitudeOfLast": 52, "longitudeOfFirst": 359, "longitudeOfLast": 0.5}
    grid = {f"{key}GridPointInDegrees": float(value) for key, value in corners.items()}
    grid |= {"Ni": 4, "Nj": 3, "iDirectionIncrementInDegrees": 0.5, "jDirectionIncrementInDegrees": 0.5}
    for key, value in (grid | {"dataTime": 0, "bitsPerValue": 24} | keys).items():
        eccodes.codes_set(message, key, value)
    eccodes.codes_set_values(message, np.broadcast_to(values, (3, 4)).astype(float).ravel())
    eccodes.codes_write(message, file)
    eccodes.codes_release(message)


def test_ecmwf_grib_with_its_control_apart(folder):
    data = ensemble()
    with (folder / "weather_forecasts.grib2").open("wb") as file:
        for name, parameter in {"t2m": 167, "ssrd": 169, "u10": 165, "v10": 166}.items():
            for member, run, step in np.ndindex(3, 2, 6):
                write_grib(
                    file,
                    data[name].values[member, run, step],
                    productDefinitionTemplateNumber=11 if name == "ssrd" else 1,
                    typeOfProcessedData="pf" if member else "cf",
                    number=member,
                    dataDate=20250601 + run,
                    paramId=parameter,
                    stepRange=f"0-{LEADS[step]}" if name == "ssrd" else str(LEADS[step]),
                )
    before = set(folder.iterdir())
    assert_is_the_ensemble(load_study(folder))
    assert set(folder.iterdir()) == before


def test_grib_that_is_stored_from_the_south_east(folder):
    corners = {"latitudeOfFirst": 52, "latitudeOfLast": 53, "longitudeOfFirst": 0.5, "longitudeOfLast": 359}
    keys = {f"{key}GridPointInDegrees": float(value) for key, value in corners.items()}
    with (folder / "weather.grib").open("wb") as file:
        values = 273.15 + np.arange(12).reshape(3, 4)[::-1, ::-1]
        write_grib(file, values, paramId=167, jScansPositively=1, iScansNegatively=1, **keys)
    found = [site.columns["temperature"].item() for site in load_study(folder).weather.values()]
    assert found == pytest.approx([1, 11], abs=1e-3)


def test_gfs_means_that_restart_every_six_hours(folder):
    for span, mean in {"0-3": 100, "0-6": 200, "6-9": 500, "6-12": 450}.items():
        with (folder / f"gfs.t00z.pgrb2.f{span[2:]:0>3}").open("wb") as file:
            keys = {
                "discipline": 0,
                "parameterCategory": 4,
                "parameterNumber": 7,
                "typeOfFirstFixedSurface": 1,
            }
            write_grib(
                file,
                mean,
                centre=7,
                productDefinitionTemplateNumber=8,
                dataDate=20250601,
                **keys,
                stepType="avg",
                stepRange=span,
            )
    (folder / "gridbench.toml").write_text('data.weather_forecasts.path = "gfs.*"')
    light = runs_of(load_study(folder), "a").columns["irradiance"]
    np.testing.assert_allclose(light.ravel(), [100, 300, 500, 400])


DAYLIGHT = np.tile(np.sin(np.linspace(-np.pi / 2, 1.5 * np.pi, 24)).clip(0) * 60, 2)  # a dull winter's


@pytest.mark.parametrize(
    "joules", [DAYLIGHT, DAYLIGHT.reshape(2, 24).cumsum(axis=1).ravel()], ids=["ERA5", "Land"]
)
def test_reanalyses_gather_by_the_hour_or_since_midnight(folder, joules):
    hourly(ssrd=(joules * 3600, {"units": "J m**-2"})).to_netcdf(folder / "weather.nc")
    np.testing.assert_allclose(load_study(folder).weather["a"].columns["irradiance"], DAYLIGHT, atol=1e-3)


def test_time_bounds_place_a_mean(folder):
    data = hourly(rsds=([0.1, 0.2, 0.3], {"units": "kW m-2", "cell_methods": "time: mean"}))
    starts = data.valid_time.values
    data["edges"] = ("valid_time", "two"), np.stack([starts, starts + np.timedelta64(1, "h")], axis=1)
    data.valid_time.attrs["bounds"] = "edges"
    data.to_netcdf(folder / "weather.nc", encoding={"valid_time": {"units": "hours since 2025-01-01"}})
    site = load_study(folder).weather["a"]
    assert site.times[0] == pd.Timestamp("2025-06-01 02:00").value // 1000
    np.testing.assert_allclose(site.columns["irradiance"], [100, 200, 300])


def test_era5s_final_and_early_values_are_joined(folder):
    versions = [hourly(t2m=([5, np.nan], {})), hourly(t2m=([np.nan, 6], {}))]
    xr.concat(versions, pd.Index([1, 5], name="expver")).to_netcdf(folder / "weather.nc")
    assert list(load_study(folder).weather["a"].columns["temperature"]) == [5, 6]


def test_heights_tell_winds_apart(folder):
    data = hourly(ff=([1, 2], {}))
    data = (data * xr.DataArray([1, 2, 3], {"height": [10, 50, 100]})).assign_attrs()
    data.ff.attrs = {"standard_name": "wind_speed", "units": "m s-1"}
    data.to_netcdf(folder / "weather.nc")
    columns = load_study(folder).weather["a"].columns
    assert {name: list(each) for name, each in columns.items()} == {
        "wind_speed": [1, 2],
        "wind_speed_100m": [3, 6],
    }


def test_series_that_share_a_station_keep_it_and_get_their_own_points(folder):
    ensemble().to_netcdf(folder / "weather_forecasts.nc")
    (folder / "weather.csv").write_text("time,temperature\n2025-06-01T00:00Z,7\n")
    study = load_study(folder)
    assert_is_the_ensemble(study)
    assert [study.weather[meter.site_id].columns["temperature"][0] for meter in study.meters.values()] == [
        7,
        7,
    ]


def test_series_at_one_point_share_a_site(folder):
    ensemble().to_netcdf(folder / "weather_forecasts.nc")
    (folder / "series.csv").write_text(PLACES.replace("52.1,0.4", "53.1,-0.4"))
    study = load_study(folder)
    assert list(study.weather_runs) == ["a"] == [study.meters["b"].site_id]


def test_a_series_with_no_place_or_no_values_is_named(folder):
    data = ensemble()
    data.where(data.latitude > 52).to_netcdf(folder / "weather_forecasts.nc")
    assert any("no values at the point nearest to series 'b'" in each for each in load_study(folder).warnings)
    (folder / "series.csv").write_text(PLACES.replace("52.1,0.4", ","))
    assert any("series 'b' have no place" in each for each in load_study(folder).warnings)


@pytest.mark.parametrize(
    ("data", "places", "message"),
    [
        (hourly(t2m=([5], {})), PLACES.replace("52.1,0.4", "0.4,52.1"), "'b'.*outside the grid, 7,.*km"),
        (hourly(t2m=([5], {})), PLACES.replace("52.1", "51.2"), "'b'.*outside the grid, 89 km"),
        (hourly(t2m=([5], {})), "series_id\na\nb\n", "latitude and longitude"),
        (hourly(t2m=([280], {})), PLACES, 'unit = "K"'),
        (hourly(t2m=([5], {"units": "Pa"})), PLACES, "'Pa'.*not a known unit"),
        (hourly(snow=([5], {})), PLACES, "no temperature column.*snow"),
        (hourly(t2m=([5], {})).expand_dims(model=["x", "y"]), PLACES, "along 'model'.*where"),
        (hourly(t2m=([5], {})).drop_vars(["lat", "lon"]), PLACES, "along 'lat'"),
        (hourly(t2m=([5], {})).assign_coords(valid_time=[1]), PLACES, "does not hold times"),
        (hourly(ssrd=(DAYLIGHT * 3600, {"units": "J/m2"})).thin(valid_time=3), PLACES, "only an hour"),
    ],
)
def test_mistakes_are_named(folder, data, places, message):
    data.to_netcdf(folder / "weather.nc")
    (folder / "series.csv").write_text(places)
    with pytest.raises(InputError, match=message):
        load_study(folder)


@pytest.mark.parametrize("suffix", ["nc", "grib2"])
def test_a_damaged_file_is_named(folder, suffix):
    (folder / f"weather.{suffix}").write_bytes(b"<html>Too many requests</html>")
    with pytest.raises(InputError, match=f"weather.{suffix}: cannot be read"):
        load_study(folder)


def test_settings_choose_variables_and_dimensions(folder):
    data = hourly(air=([41, 50], {"units": "degF"}), rh=([80, 90], {}))
    xr.concat([data, data + 9], pd.Index(["x", "y"], name="model", dtype=object)).to_netcdf(
        folder / "weather.nc"
    )
    (folder / "gridbench.toml").write_text(
        '[data.weather]\ncolumns = { temperature = "air", humidity = "rh" }\nwhere = { model = "y" }'
    )
    columns = load_study(folder).weather["b"].columns
    np.testing.assert_allclose([columns["temperature"], columns["humidity"]], [[10, 15], [89, 99]])


def test_a_missing_library_names_the_extra(folder, monkeypatch):
    ensemble().to_netcdf(folder / "weather_forecasts.nc")
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(InputError, match=r"needs xarray.*gridbench\[weather\]"):
        load_study(folder)


def test_a_study_of_tables_imports_no_xarray(folder):
    (folder / "weather.csv").write_text("time,temperature\n2025-06-01T00:00Z,7\n")
    code = "import sys; from gridbench.engine import load_study; load_study(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, folder], capture_output=True, text=True, check=True)
    assert not {"xarray", "pandas", "scipy.spatial"} & set(loaded.stdout.split())


def test_every_chunk_of_a_zarr_store_is_an_input(folder):
    store = folder / "weather_forecasts.zarr"
    ensemble().to_zarr(store, encoding={"t2m": {"chunks": (3, 1, 6, 3, 4)}})
    assert {path for path in store.rglob("*") if path.is_file()} <= set(input_files(folder))
    before = dict(load_study(folder).input_hashes)
    (store / "t2m/c/0/1").rename(store / "t2m/c/0/2")
    assert load_study(folder).input_hashes["weather_forecasts"] != before["weather_forecasts"]


def test_init_drafts_grids_with_no_questions(folder):
    ensemble().to_zarr(folder / "ens.zarr")
    hourly(t2m=([5, 6], {})).to_netcdf(folder / "era5_2025060100.nc")
    draft = draft_settings(folder)
    (folder / "gridbench.toml").write_text(draft.text)
    study = load_study(folder)
    assert_is_the_ensemble(study)
    assert list(study.weather["a"].columns["temperature"]) == [5, 6]


def test_a_netcdf_ensemble_scores_as_its_table_does(tmp_path):
    simulate(tmp_path, series=4, years=1, members=3, sites=2, step=60, faults=False)
    settings = tmp_path / "gridbench.toml"
    settings.write_text("[study]\nfirst_origin = 2026-06-01\nlast_origin = 2026-06-07\n")
    expected = score(tmp_path, "gam_members", jobs=1).scores
    table = pd.read_parquet(path := tmp_path / "weather_forecasts.parquet")
    path.unlink()
    table["step"], table["init_time"] = table.time - table.run_time, table.run_time.dt.tz_localize(None)
    data = table.set_index(["site_id", "init_time", "member", "step"])[
        ["temperature", "irradiance"]
    ].to_xarray()
    places = pd.read_csv(tmp_path / "series.csv").groupby("site_id")[["latitude", "longitude"]].mean()
    grid = xr.Dataset(coords={"latitude": np.arange(56, 49, -1.0), "longitude": np.arange(-6, 3.0)})
    places = places.to_xarray().rename(latitude="north", longitude="east")
    nearest = np.hypot(grid.latitude - places.north, grid.longitude - places.east).argmin("site_id")
    data = data.isel(site_id=nearest, drop=True).drop_vars("site_id")
    data.rename(temperature="t2m", irradiance="sdswrf").to_netcdf(tmp_path / "weather_forecasts.nc")
    assert score(tmp_path, "gam_members", jobs=1).scores.equals(expected)


def test_a_real_slice_of_the_ensemble(folder, shared):
    (folder / "series.csv").write_text("series_id,latitude,longitude\na,55.95,-3.2\nb,55.8,-3.5\n")
    (folder / "gridbench.toml").write_text(f'data.weather_forecasts.path = "{shared}/samples/ecmwf/ens.nc"')
    columns = {name: each.item() for name, each in runs_of(load_study(folder), "b").columns.items()}
    expected = {"temperature": 12.125, "wind_speed": 3.3855, "wind_speed_100m": 6.07, "wind_direction": 66.04}
    assert columns == pytest.approx(expected, abs=0.01)
