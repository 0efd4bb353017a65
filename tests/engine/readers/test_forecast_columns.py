"""Every column of a forecast is used, known to be harmless, or named to the user."""

from contextlib import suppress
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine import InputError, load_study, study_from_frames
from gridbench.engine.readers.values.forecast_headers import header_levels
from tests.commands import gridbench

HOUR = pd.Timedelta("1h")
ORIGIN = pd.Timestamp("2024-06-01", tz="UTC")
TIMES = pd.date_range(ORIGIN + HOUR, periods=4, freq="h")
POWER = pd.DataFrame({"series_id": "a", "time": TIMES, "power": [10.0, 11, 12, 13]})
KEYS = {"series_id": "a", "origin": ORIGIN, "time": TIMES}
NIXTLA = {"unique_id": "a", "cutoff": ORIGIN, "ds": TIMES, "y": 10.0}


def study_of(table, power=POWER, **settings):
    forecasts, settings = {"m": pd.DataFrame(table)}, {"data": {"forecasts": {"m": settings}}}
    return study_from_frames(power, forecasts=forecasts, settings=settings)


def read(study, arm="m", series="a"):
    table = study.forecasts[arm]
    return table.read(study.series(series), table.levels or ())


def first_row(study, arm="m", series="a"):
    return dict(zip(study.forecasts[arm].levels, read(study, arm, series).quantiles[:, 0], strict=True))


def keys(study):
    rows, grid = read(study).rows, study.readings["a"].grid
    stamps = (
        pd.to_datetime(each, unit="us", utc=True) for each in (rows.origins(), grid.time(rows.positions()))
    )
    return tuple(map(list, stamps))


@pytest.mark.parametrize(
    ("headers", "levels"),
    [
        ("q025 q50 q975", [0.025, 0.5, 0.975]),
        ("q025 q100 q500", [0.025, 0.1, 0.5]),
        ("q010 q050 q090", [0.1, 0.5, 0.9]),
        ("q1 q5 q50 q99", [0.01, 0.05, 0.5, 0.99]),
        ("q0.5 q2.5 q50 q99.5", [0.005, 0.025, 0.5, 0.995]),
        ("q1 q2 q3 q4 q5 q6 q7 q8 q9", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]),
        ("2.5% 50% 97.5%", [0.025, 0.5, 0.975]),
        ("p025 p50 p975", [0.025, 0.5, 0.975]),
        ("lower_80 median upper_80", [0.1, 0.5, 0.9]),
        ("lower_80 value upper_80", [0.1, 0.5, 0.9]),
        ("load_p10 load_p50 load_p90", [0.1, 0.5, 0.9]),
        ("quantile_0.1 Q0,5 .9", [0.1, 0.5, 0.9]),
        ("load_q0.100 load_q0.500", [0.1, 0.5]),
        ("q0.1_MW q0.9_MW", [0.1, 0.9]),
    ],
)
def test_names_of_levels(headers, levels):
    study = study_of(KEYS | {header: 10.0 + n for n, header in enumerate(headers.split())})
    assert first_row(study) == {level: 10 + n for n, level in enumerate(levels)}
    assert not study.warnings


@given(
    st.sets(st.integers(1, 499), min_size=1), st.sampled_from(["q{0:g}", "x_q{0:.3f}", "q{1:03}", "q{2:g}"])
)
def test_symmetric_levels_read_back(tails, form):
    levels = {form.format(n / 1000, n, n / 10): n / 1000 for n in {500, *tails, *(1000 - n for n in tails)}}
    (found,) = header_levels(levels).values()
    assert found == pytest.approx(levels)


def test_what_is_not_read_is_named_until_it_is_ignored():
    columns = KEYS | {"median": 11.0, "q1": 10.0, "q3": 12.0, "actual": 9.0}
    (warning,) = study_of(columns).warnings
    assert "did not read 'q1', 'q3';" in warning
    assert not study_of(columns, ignore=["q1", "q3"]).warnings
    assert first_row(study_of(columns, columns={"q0.25": "q1", "q0.75": "q3"})) == {
        0.25: 10,
        0.5: 11,
        0.75: 12,
    }


def test_an_ignored_column_is_not_a_series():
    wide = {"time": TIMES, "a": 1.0, "b": 2.0, "total": 3.0}
    study = study_from_frames(pd.DataFrame(wide), settings={"data": {"power": {"ignore": "Total"}}})
    assert list(study.readings) == ["a", "b"]


def test_only_nixtlas_models_are_arms():
    models = {"A": 9.0, "A-median": 11.0, "A-lo-80": 10.0, "B_ql0.1": 8.0, "B_ql0.9": 12.0, "SES_0.1": 7.0}
    others = {"A-loc": 1.0, "A-scale": 1.0, "A-mu-1": 1.0, "horizon": 1, "temperature": 5.0, "A_std": 1.0}
    study = study_of(NIXTLA | models | others)
    assert {arm: first_row(study, arm) for arm in study.forecasts} == {
        "A": {0.1: 10, 0.5: 11},
        "B": {0.1: 8, 0.9: 12},
        "SES_0.1": {0.5: 7},
    }
    assert "did not read 'A_std', 'temperature';" in study.warnings[0]
    assert first_row(study_of(NIXTLA | {"q0.1": 10.0, "q0.9": 12.0})) == {0.1: 10, 0.9: 12}


def test_percentiles_and_samples_beside_nixtlas_keys_are_not_arms():
    study = study_of(NIXTLA | {"A_p10": 10.0, "A_p90": 12.0, "AR_p1": 7.0, "B-lo-80": 8.0, "B-ql0.1": 8.0})
    arms = {arm: first_row(study, arm) for arm in study.forecasts}
    assert arms == {"A": {0.1: 10, 0.9: 12}, "AR_p1": {0.5: 7}, "B": {0.1: 8}}
    assert list(read(study_of(NIXTLA | {"sample_0": 10.0, "sample_1": 12.0})).members[:, 0]) == [10, 12]


def test_a_distributions_parameters_are_no_forecast():
    with pytest.raises(InputError, match="has no quantile columns"):
        study_of(KEYS | {"load_mu": 2.3, "load_sigma": 0.1})


def test_prophet():
    parts = {
        name + end: 1.0 for name in ("trend", "weekly", "additive_terms") for end in ("", "_lower", "_upper")
    }
    columns = {"ds": TIMES, "cutoff": ORIGIN, "y": 9.0, "yhat": 11.0, "yhat_lower": 10.0, "yhat_upper": 12.0}
    study = study_of(columns | parts, series_id="a")
    assert list(study.forecasts) == ["m"] and first_row(study) == {0.1: 10, 0.5: 11, 0.9: 12}
    assert ["Prophet's default" in warning for warning in study.warnings] == [True]
    study = study_of(columns, series_id="a", columns={"q0.025": "yhat_lower", "q0.975": "yhat_upper"})
    assert first_row(study) == {0.025: 10, 0.5: 11, 0.975: 12} and not study.warnings


@pytest.mark.parametrize("own", [{"mean": 9.0}, {"target_name": "target", "predictions": 9.0}])
def test_autogluon_and_chronos(own):
    columns = {"item_id": "a", "timestamp": TIMES} | own
    with pytest.raises(InputError, match="set issued"):
        study_of(columns)
    study = study_of(columns | {"0.1": 10.0, "0.5": 11.0}, issued="2024-06-01T00:00Z")
    assert first_row(study) == {0.1: 10, 0.5: 11} and not study.warnings
    assert first_row(study_of(columns, issued="1h")) == {0.5: 9}


def test_darts_components_are_series():
    power = pd.concat([POWER, POWER.assign(series_id="b")])
    samples = {f"{name}_s{n}": 10.0 + n + (name == "b") for name in "ab" for n in range(3)}
    study = study_of({"time": TIMES} | samples, power, issued=ORIGIN)
    assert [list(read(study, series=name).members[:, 0]) for name in "ab"] == [[10, 11, 12], [11, 12, 13]]
    assert dict(study.forecasts["m"].series_rows) == {"a": 4, "b": 4} and not study.warnings
    with pytest.raises(InputError, match="has forecasts of 'a', 'b' for each series"):
        study_of(KEYS | samples, power)


@pytest.mark.parametrize("headers", ["member_01 member_02", "0 1", "sample1 sample2"])
def test_members_in_columns(headers):
    study = study_of(KEYS | dict(zip(headers.split(), [10.0, 12.0], strict=True)))
    assert list(read(study).members[:, 0]) == [10, 12]


@pytest.mark.parametrize("levels", [[[0.1, 0.9]], [[0.8], ["lower", "upper"]]])
@pytest.mark.parametrize("index", [None, "time"])
@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_sktime(tmp_path, levels, index, form):
    frame = pd.DataFrame(
        [[10.0, 12.0]] * 4, TIMES.rename(index), pd.MultiIndex.from_product([["a"], *levels])
    )
    if form == "frame":
        study = study_of(frame, issued="1h")
    else:
        POWER.to_parquet(tmp_path / "power.parquet")
        getattr(frame, f"to_{form}")(tmp_path / f"m.{form}")
        (tmp_path / "gridbench.toml").write_text(f'[data.forecasts.m]\npath = "m.{form}"\nissued = "1h"')
        study = load_study(tmp_path)
    assert first_row(study) == {0.1: 10, 0.9: 12} and not study.warnings


@pytest.mark.parametrize(
    ("issued", "origins"),
    [
        ("6h", TIMES - 6 * HOUR),
        ("2024-05-31T23:00-01:00", [ORIGIN] * 4),
        (datetime(2024, 6, 1, tzinfo=UTC), [ORIGIN] * 4),
        ("2024-05-31 22:00", [ORIGIN] * 4),
        (date(2024, 5, 31), [ORIGIN - 22 * HOUR] * 4),
        # The second period ends at local midnight.
        ("D-1 10:00", [ORIGIN - 36 * HOUR] * 2 + [ORIGIN - 12 * HOUR] * 2),
    ],
)
@pytest.mark.parametrize("stamps", ["start", "end"])
def test_issued(issued, origins, stamps):
    times = (TIMES - HOUR * int(stamps == "start")).tz_convert("America/Noronha").tz_localize(None)
    columns = {"series_id": "a", "time": times, "value": 10.0}
    study = study_of(columns, issued=issued, timezone="America/Noronha", stamps=stamps)
    assert keys(study) == (list(origins), list(TIMES))


def test_issued_needs_to_know_the_clock():
    columns = {"series_id": "a", "time": TIMES.tz_convert("Europe/Paris"), "value": 10.0}
    assert keys(study_of(columns, issued="D-1 10:00"))[0] == [ORIGIN - 16 * HOUR] * 4
    for times in (columns["time"].astype(str), TIMES.tz_convert("+02:00")):
        with pytest.raises(InputError, match="set timezone"):
            study_of(columns | {"time": times}, issued="D-1 10:00")
    with pytest.raises(InputError, match='write "D-1 10:00"'):
        study_of(columns, issued="yesterday")


@pytest.mark.parametrize(
    "horizon",
    [
        {"horizon": [1, 2, 3, 4]},
        {"lead_minutes": [60, 120, 180, 240]},
        {"Horizon (h)": [1.0, 2, 3, 4]},
        {"horizon": TIMES - ORIGIN},
        {"lead_time": (TIMES - ORIGIN).astype(str)},
        {"step": ["1h", "2h", "180m", "4h"]},
    ],
)
@pytest.mark.parametrize("absent", ["origin", "time"])
def test_a_horizon_stands_in(horizon, absent):
    study = study_of(pd.DataFrame(KEYS | horizon | {"member": 0, "value": 10.0}).drop(columns=absent))
    assert keys(study) == ([ORIGIN] * 4, list(TIMES)) and study.forecasts["m"].series_rows["a"] == 4


def test_a_horizon_that_may_be_hours_or_periods_is_refused():
    power = POWER.assign(time=ORIGIN + (TIMES - ORIGIN) / 2)
    columns = {"series_id": "a", "origin": ORIGIN, "horizon": [1, 2], "value": 10.0}
    with pytest.raises(InputError, match="horizons have no unit"):
        read(study_of(columns, power))
    assert keys(study_of(columns, power, step="30m"))[1] == list(power["time"][:2])


def test_openstef_3():
    columns = {"forecast": 9.0, "stdev": 1.0, "quantile_P05": 10.0, "tAhead": [0.0, 1, 2, 3], "pid": "a"}
    study = study_of(pd.DataFrame(columns | {"quantile_P50": 11.0}, TIMES - HOUR))
    assert first_row(study) == {0.05: 10, 0.5: 11} and keys(study) == ([ORIGIN] * 4, list(TIMES))


def test_forecasts_in_kilowatts_are_not_scored_as_megawatts():
    columns = KEYS | {"q0.5": 11_000.0}
    with pytest.raises(InputError, match=r'1000 times the size.*set unit = "kW"'):
        read(study_of(columns))
    assert first_row(study_of(columns, unit="kW")) == {0.5: 11}
    assert first_row(study_of(columns, unit="MW")) == {0.5: 11_000}
    with pytest.raises(InputError, match=r"0\.001 times the size"):
        read(study_of(KEYS | {"q0.5": 0.011}))


def test_a_model_that_fails_on_one_series_is_still_scored():
    power = pd.concat([POWER.assign(series_id=name) for name in "abc"])
    columns = power.assign(origin=ORIGIN, value=np.repeat([11_000.0, 11, 11], 4))
    assert first_row(study_of(columns.drop(columns="power"), power)) == {0.5: 11_000}


@pytest.mark.parametrize("settings", [None, "init", '[data.forecasts]\npath = "model-output"'])
def test_a_hub_loads_unchanged(tmp_path, settings):
    (tmp_path / "target-data").mkdir()
    weeks = "".join(f"2025-01-{day:02},a,load,{day}\n" for day in (4, 11, 18, 25))
    (tmp_path / "target-data/time-series.csv").write_text("date,location,target,observation\n" + weeks)
    for team in ("north-ets", "south-gbm"):
        (tmp_path / "model-output" / team).mkdir(parents=True)
        for day in ("2025-01-04", "2025-01-11"):
            rows = f"{day},load,1,a,quantile,0.5,9\n{day},load,2,a,quantile,0.5,8\n{day},load,1,a,mean,NA,7\n"
            head = "reference_date,target,horizon,location,output_type,output_type_id,value\n"
            (tmp_path / "model-output" / team / f"{day}-{team}.csv").write_text(head + rows)
    if settings == "init":
        gridbench("init", tmp_path)
    elif settings:
        (tmp_path / "gridbench.toml").write_text(settings)
    study = load_study(tmp_path)
    assert list(study.forecasts) == ["north-ets", "south-gbm"] and not study.warnings
    made = read(study, "south-gbm")
    assert list(study.readings["a"].power[made.rows.positions() - study.readings["a"].start]) == [
        11,
        18,
        18,
        25,
    ]


def test_open_climate_fixs_metadata():
    series = {
        "time_series_id": ["a", "b", "c"],
        "time_series_type": ["Raw Flow", "PV", "Data Centre"],
        "substation_type": ["Primary", "EHV Customer", "HV Customer"],
        "h3_res_5": [599423199024775167, 599423199024775167, 599423197951033343],
    }
    power = pd.concat([POWER.assign(series_id=name) for name in "abc"])
    weather = pd.DataFrame({"h3_index": series["h3_res_5"][1:], "time": ORIGIN, "temperature_2m": 9.0})
    study = study_from_frames(power, series=series, weather=weather)
    assert [meter.kind for meter in study.meters.values()] == ["primary", "generator", None]
    assert [int(meter.site_id) for meter in study.meters.values()] == series["h3_res_5"]
    assert not study.warnings
    study = study_from_frames(power, series=series, weather=weather[:1].assign(h3_index="town"))
    assert {meter.site_id for meter in study.meters.values()} == {"town"}


@pytest.mark.parametrize("stated", [None, "YORK"])
def test_a_site_is_one_in_any_letter_case(stated):
    weather = pd.DataFrame({"site_id": ["York", "York", "york", "york"], "time": TIMES, "temperature": 9.0})
    study = study_from_frames(POWER, series={"series_id": ["a"], "site_id": [stated]}, weather=weather)
    assert list(study.weather) == [study.meters["a"].site_id] == [stated or "York"]
    assert len(study.weather[stated or "York"].times) == 4


PIECES = st.sampled_from(
    [*"qp_- .,%()059s", "lo", "upper", "ql", "kW", "median", "horizon", "member", "yhat"]
)


@given(
    st.sets(st.lists(PIECES, min_size=1, max_size=5).map("".join), max_size=4),
    st.sampled_from([KEYS, NIXTLA]),
)
def test_any_headers_are_read_or_refused(headers, keys):
    with suppress(InputError):
        study = study_of(keys | {header: 10.0 + n for n, header in enumerate(sorted(headers))})
        assert all(len(read(study, arm).rows) == 4 for arm in study.forecasts)
