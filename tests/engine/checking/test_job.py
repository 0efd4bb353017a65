import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, check, simulate, simulate_study
from gridbench.engine.core.clock import HOUR
from gridbench.engine.readers.load import load_study
from gridbench.engine.report.charts import Chart, Spans
from gridbench.engine.report.surveys import check as page_module
from tests.browser import cells, close_ups_of, drawn_charts, fits_window, section

AWKWARD = '=</script>"\\ [red]\x1b'


@pytest.fixture(scope="module")
def clean():
    return simulate_study(series=5, years=1, runs=False, faults=False, mva_share=0).study


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    """A study on disk with one planted fault of each kind that a setting mends."""
    folder = tmp_path_factory.mktemp("flawed")
    simulate(folder, series=6, years=1, runs=False, faults=False, mva_share=0)
    files = [*folder.glob("power.parquet"), *folder.glob("power/*.parquet")]
    for path in files:
        row, power = pl.int_range(pl.len()).over("series_id"), pl.col("power")

        def at(name, first=0, stop=10**9, row=row):
            return (pl.col("series_id") == name) & row.is_between(first, stop, "left")

        planted = (
            pl.when(at("primary_01")).then(-power)
            .when(at("primary_02", 5000, 5020)).then(power.median().over("series_id"))
            .when(at("primary_02", 9000, 9001)).then(power * 3)
            .when(at("primary_02", 12000, 12001)).then(power * 1000)
            .when(at("primary_03", 9600, 9840)).then(power * 2)
            .when(at("primary_04", 0, 2400)).then(power * 3)
            .when(at("generator_01")).then(power.shift(1).over("series_id"))
            .otherwise(power)
        )  # fmt: skip
        pl.read_parquet(path).sort("series_id", "time").with_columns(power=planted).write_parquet(path)
    return folder


def problems(checked):
    return sorted(checked.findings.filter(severity="problem").select("series_id", "finding").rows())


def run(*arguments):
    command = [sys.executable, "-c", "from gridbench.cli.main import main; main()", "check"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def test_a_clean_study_is_quiet(clean):
    checked = check(clean)
    assert checked.headline == "No problems found in 5 series."
    assert checked.series["usable_share"].to_list() == [1] * 5
    assert checked.spells.is_empty()


def test_each_printed_setting_deals_with_its_finding(flawed, tmp_path):
    before = check(flawed)
    assert problems(before) == [
        ("generator_01", "clock offset"),
        ("primary_01", "reversed sign"),
        ("primary_02", "spikes"),
        ("primary_02", "stuck runs"),
        ("primary_03", "level shift"),
        ("primary_04", "unreliable start"),
    ]
    mended = shutil.copytree(flawed, tmp_path / "mended")
    with (mended / "gridbench.toml").open("a") as settings:
        settings.write("\n" + "\n\n".join(before.findings.filter(severity="problem")["setting"]))
    assert problems(check(mended)) == []


def test_the_command_prints_writes_and_draws(flawed, tmp_path, open_page):
    done = run(flawed, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "SIMULATED DATA" in done.stdout and "30 minutes late" in done.stdout
    assert pl.read_csv(tmp_path / "check_findings.csv")["labels"].unique().to_list() == ["simulated data"]
    page = open_page((tmp_path / "check.html").read_text("utf-8"), width=400)
    assert len(cells(section(page, "Usable history"))) == 6 and fits_window(page)
    findings = section(page, "Findings")
    evidence = {"clock offset": "Stamps against", "stuck runs": "Stuck runs", "level shift": "Level shift"}
    for kind, title in evidence.items():
        toggle = findings.locator("tr", has_text=kind).get_by_role("button").first
        toggle.press("Enter")
        assert drawn_charts(findings)[0].startswith(title) and fits_window(page)
        assert "[[" in findings.locator(".code").text_content()
        page.keyboard.press("Enter")  # the focus has stayed, so this closes it


def test_json_of_chosen_series(flawed, tmp_path):
    printed = json.loads(
        run(flawed, "--out", tmp_path, "--format", "json", "--series", "generator_01").stdout
    )
    [series], [finding] = printed["series"], [f for f in printed["findings"] if f["severity"] == "problem"]
    assert series["offset_minutes"] == finding["size"] == pytest.approx(30, abs=4)


def test_an_unknown_series_is_refused(clean):
    with pytest.raises(InputError, match="did you mean 'primary_01'"):
        check(clean, "primary01")


def test_results_do_not_depend_on_jobs(flawed):
    one, two = check(flawed, jobs=1), check(flawed, jobs=2)
    assert (
        one.findings.equals(two.findings) and one.series.equals(two.series) and one.spells.equals(two.spells)
    )


def test_weather_that_is_late_patchy_or_short(clean):
    [(site, weather)] = clean.weather.items()
    kept = np.arange(len(weather.times))[: -24 * 20]
    kept = np.delete(kept, slice(-3000, -2990))
    columns = {name: values[kept] for name, values in weather.columns.items()}
    changed = replace(weather, times=weather.times[kept] - HOUR, columns=columns)
    found = check(replace(clean, weather={site: changed})).findings.filter(site_id=site)
    assert found["finding"].to_list() == ["clock offset", "weather gaps", "weather gaps", "weather gaps"]
    assert found["size"][0] == pytest.approx(-60, abs=8) and found["size"][1] == 10
    assert 'stamps = "start"' in found["setting"][0]


def test_a_stub_of_a_series_with_an_awkward_name(clean, tmp_path, open_page, capsys):
    from gridbench.cli.printing.findings import print_findings

    readings = clean.readings["primary_01"]
    study = replace(
        clean,
        meters={AWKWARD: replace(clean.meters["primary_01"], id=AWKWARD), **clean.meters},
        readings={AWKWARD: replace(readings, power=-readings.power[:3]), **clean.readings},
    )
    checked = check(study, out=tmp_path)
    found = checked.findings.filter(series_id=AWKWARD)
    assert found["finding"].to_list() == ["reversed sign", "short history", "stopped"]
    assert repr(AWKWARD) in repr(tomllib.loads(found["setting"][0]))
    assert pl.read_csv(tmp_path / "check_series.csv")["series_id"][0] == f"'{AWKWARD}"
    print_findings(checked)
    assert "\x1b" not in capsys.readouterr().out
    page = open_page((tmp_path / "check.html").read_text("utf-8"))
    assert cells(section(page, "Findings"))[0][0] == AWKWARD


def test_only_the_series_most_in_need_are_plotted(flawed, monkeypatch):
    monkeypatch.setattr(page_module, "MOST_PLOTTED", 1)
    [picker] = page_module.check_page(check(flawed)).sections[-1].blocks
    assert list(picker.options) == ["primary_02"]


def test_frames_of_weekly_readings(tmp_path):
    weeks = pl.datetime_range(date(2020, 1, 6), date(2021, 1, 4), "1w", time_zone="UTC", eager=True)
    power = pl.DataFrame({"series_id": "a", "time": weeks, "power": 10 + np.sin(np.arange(53))})
    checked = check(power.filter(pl.col("time") != weeks[8]), out=tmp_path)
    assert checked.findings.select("finding", "size").rows() == [("gaps", 1)]


def days_of(checked, series_id, finding):
    spells = checked.spells.filter(series_id=series_id, finding=finding)
    return spells.select(pl.col("start").dt.date(), (pl.col("end") - pl.duration(seconds=1)).dt.date()).rows()


def test_stentaway(shared):
    study = load_study(shared / "studies" / "stentaway")
    checked = check(study)
    assert (date(2018, 5, 8), date(2018, 5, 9)) in days_of(checked, "stentaway", "false zeros")
    assert (date(2018, 5, 10), date(2018, 5, 11)) in days_of(checked, "stentaway", "level shift")
    assert (date(2018, 11, 4),) * 2 in days_of(checked, "stentaway", "possible spikes")
    assert (
        "irradiance" in checked.findings.filter(site_id="plymouth", finding="weather gaps")["detail"].item()
    )
    assert "clock offset" not in checked.findings["finding"]
    farm = study.readings["solar_farm"]
    for steps in (-1, 1):
        moved = replace(study, readings={"solar_farm": replace(farm, start=farm.start + steps)})
        offset = check(moved, "solar_farm").findings.filter(finding="clock offset")
        assert offset["size"].item() == pytest.approx(30 * steps, abs=4)


def test_feeders(shared):
    study = load_study(shared / "studies" / "feeders")
    checked = check(study)
    assert days_of(checked, "geevor", "level shift") == [(date(2021, 4, 12), date(2021, 4, 16))]
    assert (date(2021, 4, 19), date(2021, 4, 23)) in days_of(checked, "geevor", "interpolated runs")
    assert (
        "exports"
        in checked.findings.filter(series_id="staplegrove", finding="hidden generation")["detail"][0]
    )
    assert "lockdown" in checked.findings["finding"] and "MVA bounce" not in checked.findings["finding"]
    signed = study.readings["staplegrove"]
    folded = replace(study, readings={"staplegrove": replace(signed, power=np.abs(signed.power))})
    assert ("staplegrove", "MVA bounce") in problems(check(folded, "staplegrove"))


def test_zones(shared):
    checked = check(shared / "studies" / "zones")
    assert [start for start, _ in days_of(checked, "zone_10", "level shift")] == [date(2008, 1, 2)]
    assert ("zone_4", "dropouts") in problems(checked)
    assert checked.findings.filter(finding="on-off load")["series_id"].to_list() == ["zone_9"]  # a factory
    assert {"summer cooling", "no coordinates", "no irradiance"} <= set(checked.findings["finding"])
    assert not {name for name, _ in problems(checked)} & {f"zone_{n}" for n in (1, 3, 6, 8, 11, 12)}


def test_brisbanes_peak_is_never_dropped(shared):
    study, peak = load_study(shared / "studies" / "brisbane"), (date(2021, 2, 7),) * 2
    assert peak in days_of(check(study, "bethania"), "bethania", "shared peaks")
    alone = check(replace(study, readings={"bethania": study.readings["bethania"]}), "bethania")
    assert peak in days_of(alone, "bethania", "possible spikes") and problems(alone) == []


@pytest.mark.parametrize("name", ["stentaway", "feeders", "texas"])
def test_every_finding_of_a_real_study_has_its_own_close_up(shared, name):
    checked = check(shared / "studies" / name)
    for entry, blocks in zip(checked.entries, close_ups_of(checked), strict=True):
        charts = [block for block in blocks if isinstance(block, Chart)]
        assert charts, entry
        shaded = [mark for mark in charts[0].marks if isinstance(mark, Spans)]
        assert all(np.isin(mark.start, entry.finding.spells).all() for mark in shaded)
        assert shaded or not len(entry.finding.spells)
