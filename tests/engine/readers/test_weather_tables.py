"""Weather in tables: Open-Meteo's downloads, amounts of sunshine, wind, and runs named by their files."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from gridbench.engine import load_study
from gridbench.engine.core.clock import DAY, HOUR, from_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.drafting import draft_settings

T0 = datetime(2025, 6, 1, tzinfo=UTC)
MIDNIGHT = from_datetime(T0)
PLACE = "latitude,longitude,elevation,utc_offset_seconds,timezone\n52.5,-1.5,80.0,3600,Europe/London\n\n"


def load(folder, files, settings=""):
    power = "series_id,time,power\na,2025-06-01T00:30Z,1\na,2025-06-01T01:00Z,2\n"
    for name, text in (files | {"power.csv": power, "gridbench.toml": settings}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return load_study(folder)


def only(sites):
    (site,) = sites.values()
    return site


def listed(site):
    return {
        name: values.ravel().round(3).astype(float).round(3).tolist() for name, values in site.columns.items()
    }


def download(headers, *rows):
    """Open-Meteo's CSV, hourly from 00:00 UTC."""
    clocks = [f"{T0 + timedelta(hours=1 + n):%Y-%m-%dT%H:%M}" for n in range(len(rows))]
    return (
        PLACE + f"time,{headers}\n" + "".join(f"{at},{row}\n" for at, row in zip(clocks, rows, strict=True))
    )


def location(offset, **more):
    units = {"time": "iso8601", "temperature_2m": "°F", "wind_speed_10m": "mp/h"}
    hourly = {"time": ["2025-06-01T02:00", "2025-06-01T03:00"], "temperature_2m": [41, 45.5]}
    hourly["wind_speed_10m"] = [None, 10]
    return {"latitude": 1, "utc_offset_seconds": offset, **more, "hourly_units": units, "hourly": hourly}


def test_open_meteo_json(tmp_path):
    site = only(load(tmp_path, {"weather.json": json.dumps(location(7200))}).weather)
    assert list(site.times - MIDNIGHT) == [0, HOUR]
    np.testing.assert_allclose(list(site.columns.values()), [[5, 7.5], [np.nan, 4.4704]])


def test_open_meteo_json_of_several_places(tmp_path):
    text = json.dumps([location(7200), location(3600, location_id=1)])
    weather = load(tmp_path, {"weather.json": text}).weather
    assert {key: site.times[0] - MIDNIGHT for key, site in weather.items()} == {"0": 0, "1": HOUR}


@pytest.mark.parametrize("separator", [",", ";"])
def test_the_hourly_table_is_read_between_others(tmp_path, separator):
    text = (
        download("temperature_2m (°C)", 5, 6, 7) + "\ntime,temperature_2m_max (°C),x,y\n2025-06-01,19,1,2\n"
    )
    text = text.replace(PLACE, PLACE + "time,temperature_2m (°C),rain\n2025-06-01T09:15,30,0\n\n")
    text = text.replace(",", separator)
    site = only(load(tmp_path, {"weather.csv": text}).weather)
    assert (site.times[0], listed(site)) == (MIDNIGHT, {"temperature": [5, 6, 7]})


def test_members_in_columns_and_a_run_in_utc(tmp_path):
    headers = ",".join(f"temperature_2m{member}_icon_eu (°F)" for member in ("", "_member01", "_member02"))
    files = {"weather_forecasts/run_time=2025-06-01T00%3A00/x.csv": download(headers, "32,41,50", "41,50,59")}
    runs = only(load(tmp_path, files).weather_runs)
    assert (list(runs.run_times), list(runs.leads)) == ([MIDNIGHT], [0, HOUR])
    np.testing.assert_allclose(runs.columns["temperature"][0], [[0, 5, 10], [5, 10, 15]], atol=1e-5)


def test_one_model_is_chosen_for_every_variable(tmp_path):
    names = ("temperature_2m_{} (°C)", "shortwave_radiation_{} (W/m²)")
    headers = ",".join(name.format(model) for model in ("gfs_global", "icon_eu") for name in names)
    files = {"weather.csv": download(headers, "1,100,2,200")}
    with pytest.raises(InputError, match=r"several weather models.*columns"):
        load(tmp_path, files)
    site = only(load(tmp_path, files, 'data.weather.columns.temperature = "temperature_2m_icon_eu"').weather)
    assert (site.times[0], listed(site)) == (MIDNIGHT, {"irradiance": [200], "temperature": [2]})


def test_instant_radiation_becomes_the_mean_of_its_step(tmp_path):
    text = download("shortwave_radiation_instant (W/m²)", 0, 100, 300)
    assert listed(only(load(tmp_path, {"weather.csv": text}).weather)) == {"irradiance": [0, 50, 200]}


def test_previous_runs_are_never_known_early(tmp_path):
    headers = "temperature_2m (°C),temperature_2m_previous_day1 (°C),temperature_2m_previous_day2 (°C)"
    load(tmp_path, {"download.csv": download(headers, *["0,1,2"] * 73)})
    (tmp_path / "gridbench.toml").write_text(draft_settings(tmp_path).text)
    runs = only(load_study(tmp_path).weather_runs)
    days = runs.columns["temperature"][:, :, 0]
    assert not (runs.run_times % DAY).any() and np.isfinite(days).sum() == 2 * 73
    assert not (runs.leads > days * DAY).any() and not (runs.leads <= (days - 1) * DAY).any()


def test_one_places_observations_and_runs_are_one_site(tmp_path):
    files = {
        "weather.csv": download("temperature_2m", 5),
        "weather_forecasts/2025060100.csv": download("temperature_2m", 6),
    }
    study = load(tmp_path, files)
    site = study.meters["a"].site_id
    assert (listed(study.weather[site]), listed(study.weather_runs[site])) == (
        {"temperature": [5]},
        {"temperature": [6]},
    )


def runs_table(runs):
    rows = [
        f"{T0 + timedelta(days=day)},{T0 + timedelta(days=day, hours=int(lead))},9,{value}\n"
        for day, run in enumerate(runs)
        for lead, value in run.items()
    ]
    return {"weather_forecasts.csv": "run_time,time,temperature,irradiance\n" + "".join(rows)}


@pytest.mark.parametrize("unit", ["J/m2", "J/m2 since run"])
@pytest.mark.parametrize("seed", range(4))
def test_amounts_follow_each_runs_own_steps(tmp_path, unit, seed):
    random, runs, expected = np.random.default_rng(seed), [], []
    for _ in range(5):
        steps = np.repeat([1, 3, 6], random.integers(2, 5, 3))[random.choice([0, 4]) :]
        means = random.uniform(50, 900, len(steps))
        joules = means * steps * 3600
        runs.append(dict(zip(steps.cumsum(), joules.cumsum() if "run" in unit else joules, strict=True)))
        expected += list(means)
    site = only(load(tmp_path, runs_table(runs), f'data.weather_forecasts.unit = "{unit}"').weather_runs)
    light = site.columns["irradiance"]
    np.testing.assert_allclose(light[np.isfinite(light)], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("unit", "run", "expected"),
    [
        ("Wh/m2", {24: 300, 27: 300, 30: 600}, [100, 100, 200]),
        ("Wh/m2", {3: 300, 9: 300, 12: 600}, [100, 100, 200]),
        ("Wh/m2", {3: 300, 6: 300, 9: "", 12: 600}, [100, 100, np.nan, 200]),
        ("J/m2 since run", {12: 8e6, 15: 9.08e6, 18: 9.0799e6}, [np.nan, 100, 0]),
    ],
)
def test_a_late_first_lead_or_a_hole_is_not_a_long_step(tmp_path, unit, run, expected):
    site = only(load(tmp_path, runs_table([run]), f'data.weather_forecasts.unit = "{unit}"').weather_runs)
    np.testing.assert_allclose(site.columns["irradiance"].ravel(), expected)


def test_period_starts_move_by_each_runs_own_steps(tmp_path):
    files = runs_table([{0: 10, 1: 20, 2: 30, 3: 40}, {0: 50, 3: 60}])
    site = only(load(tmp_path, files, 'data.weather_forecasts.stamps = "start"').weather_runs)
    expected = [[np.nan, 10, 20, 30], [np.nan, np.nan, np.nan, 50]]
    np.testing.assert_array_equal(site.columns["irradiance"][:, :, 0], expected)


def table(headers, *rows):
    return f"time,{headers}\n" + "".join(f"{T0 + timedelta(hours=n)},{row}\n" for n, row in enumerate(rows))


@pytest.mark.parametrize("header", ["irradiance (kW/m²)", "GHI [kW m-2]", "ghi (kWh/m^2)"])
def test_kilowatts_are_converted(tmp_path, header):
    site = only(load(tmp_path, {"weather.csv": table(header, 0.2, 0.5, 0.9)}).weather)
    assert listed(site) == {"irradiance": [200, 500, 900]}


def test_kilowatts_with_no_unit_are_refused(tmp_path):
    files = {"weather.csv": table("irradiance", 0, 0.2, 0.5, 0.9)}
    with pytest.raises(InputError, match='unit = "kW/m2"'):
        load(tmp_path, files)
    assert listed(only(load(tmp_path, files, 'data.weather.unit = "W/m2"').weather))["irradiance"][1] == 0.2


def test_wind_needs_no_temperature(tmp_path):
    text = table("wind_u (km/h),wind_v (km/h),u100,v100", "0,-36,0,0", "-36,0,0,0", "0,36,0,0", "36,0,0,0")
    columns = listed(only(load(tmp_path, {"weather.csv": text}).weather))
    assert (columns["wind_speed"], columns["wind_direction"]) == ([10] * 4, [0, 90, 180, 270])


def test_a_plain_tables_columns_keep_their_own_names(tmp_path):
    text = table("temperature,temperature_2m_roof,si10,ssrd", "5,6,7,900000")
    columns = listed(only(load(tmp_path, {"weather.csv": text}).weather))
    assert columns == {
        "temperature": [5],
        "temperature_2m_roof": [6],
        "si10": [7],
        "wind_speed": [7],
        "ssrd": [9e5],
    }


def test_a_temperature_under_an_unknown_name_is_not_lost(tmp_path):
    with pytest.raises(InputError, match="no temperature column"):
        load(tmp_path, {"weather.csv": table("Outside temp,irradiance", "5,100")})


def test_open_meteos_wind_needs_its_unit(tmp_path):
    files = {"weather.csv": table("temperature_2m,wind_speed_10m,wind_speed_100m", "5,36,72")}
    assert listed(only(load(tmp_path, files).weather)) == {"temperature": [5]}
    with pytest.raises(InputError, match=r"no unit.*km/h"):
        load(tmp_path, files, 'data.weather.columns.wind_speed = "wind_speed_10m"')
    columns = listed(only(load(tmp_path, files, 'data.weather.unit = "km/h"').weather))
    assert (columns["wind_speed"], columns["wind_speed_100m"]) == ([10], [20])


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("2025053112", ""),
        ("ifs025_2025-05-31T12-00-00Z", ""),
        ("20250531120000-24h-enfo-ef", ""),
        ("20250531_12z", ""),
        ("gfs.20250531/12/gfs.t12z", ""),
        ("20250531/gfs.t12z.f003", ""),
        ("2025-05-31", "{date}T12:00"),
        ("latest", "2025-05-31T13:00+01:00"),
    ],
)
def test_a_runs_time_comes_from_its_name(tmp_path, name, setting):
    files = {f"weather_forecasts/{name}.csv": download("temperature_2m", 5, 6)}
    study = load(tmp_path, files, setting and f'data.weather_forecasts.run_time = "{setting}"')
    runs = only(study.weather_runs)
    assert (list(runs.run_times), runs.leads[0]) == ([MIDNIGHT - 12 * HOUR], 12 * HOUR)


def test_files_named_by_run_are_one_site(tmp_path):
    files = {
        f"weather_forecasts/{site}_2025053{day}12.csv": table("temperature", 5)
        for site in "ab"
        for day in "01"
    }
    assert {key: len(runs.run_times) for key, runs in load(tmp_path, files).weather_runs.items()} == {
        "a": 2,
        "b": 2,
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("2025-05-31", "not its hour"),
        ("20250531_12h", "not its hour"),
        ("2025053100_2025060100", "several times"),
    ],
)
def test_a_doubtful_name_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, {f"weather_forecasts/{name}.csv": table("temperature", 5)})
