"""What spreadsheets, pandas and R add to a plain table."""

import numpy as np
import pandas as pd
import pytest

from gridbench.engine import InputError, load_study, study_from_frames

EDGES = pd.date_range("2023-03-01", periods=24 * 30 + 1, freq="h", tz="Europe/Berlin")
ENDS = EDGES[1:].tz_convert("UTC")
MW = np.round(10 + 3 * np.sin(np.arange(len(ENDS))), 3)


def assert_reads(study, ids):
    assert list(study.readings) == list(ids)
    for readings in study.readings.values():
        assert readings.grid.time(readings.start) == ENDS[0].value // 1000
        np.testing.assert_allclose(readings.power, MW)


def with_footer(folder, columns, *footer, suffix="csv"):
    frame = pd.DataFrame(columns)
    frame = pd.DataFrame([*frame.to_numpy(object), *footer], columns=frame.columns)
    (frame.to_excel if suffix == "xlsx" else frame.to_csv)(folder / f"power.{suffix}", index=False)
    (folder / "gridbench.toml").write_text('[data]\ntimezone = "UTC"')
    return load_study(folder)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("words", [["Total"], ["Grand Total:", "Average", "Max (MW)"]])
@pytest.mark.parametrize("stamps", [ENDS.tz_localize(None), ENDS.strftime("%d/%m/%Y %H:%M")])
def test_a_wide_exports_footer_is_skipped(tmp_path, suffix, words, stamps):
    footer = [[word, 7200.5, 7200.5] for word in words]
    assert_reads(with_footer(tmp_path, {"time": stamps, "a": MW, "b": MW}, *footer, suffix=suffix), "ab")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("footer", [["Total", None], ["a Total", None], ["a", "TOTAL"], [None, "Sum"]])
def test_a_long_exports_footer_is_skipped_but_not_a_series_called_total(tmp_path, footer, suffix):
    columns = {"series_id": "Total", "time": ENDS.tz_localize(None), "power": MW}
    assert_reads(with_footer(tmp_path, columns, [*footer, 7200.5], suffix=suffix), ["Total"])


@pytest.mark.parametrize("stamp", ["Totnes", None])
def test_any_other_row_without_a_stamp_is_refused(tmp_path, stamp):
    with pytest.raises(InputError, match="is not a date and time"):
        with_footer(tmp_path, {"series_id": "a", "time": ENDS, "power": MW}, ["a", stamp, 7200.5])


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("name", [None, "time", "interval"])
def test_pandas_intervals_are_periods(closed, name):
    index = pd.IntervalIndex.from_breaks(EDGES, closed, name)
    assert_reads(study_from_frames(pd.DataFrame({"a": MW, "b": MW}, index)), "ab")
    long = pd.DataFrame({"series_id": "a", "power": MW}, index)
    assert_reads(study_from_frames(long.reset_index()), "a")


@pytest.mark.parametrize("header", ["{}%_{}", "X{}._{}"])
def test_fables_unpacked_intervals_are_levels(header):
    power = pd.DataFrame({"series_id": "a", "time": ENDS, "power": MW})
    offsets = {(95, "lower"): -2, (80, "lower"): -1, (80, "upper"): 1, (95, "upper"): 2}
    fable = power.assign(origin=EDGES[0], power="N(10, 1)", **{".model": "ets", ".mean": MW})
    fable = fable.assign(**{header.format(*key): MW + offset for key, offset in offsets.items()})
    study = study_from_frames(
        power, forecasts={"fable": pd.concat([fable, fable.assign(**{".model": "arima"})])}
    )
    file = study.forecasts["ets"]
    assert file.levels == (0.025, 0.1, 0.5, 0.9, 0.975)
    np.testing.assert_allclose(
        file.read(study.series("a"), file.levels).quantiles, MW + np.c_[-2:3], rtol=1e-6
    )
