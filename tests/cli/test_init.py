"""`init` always writes a draft, says what it chose, and asks for all that is missing."""

import re
import tomllib

import pandas as pd
import pytest

from gridbench.engine import load_study
from tests.commands import gridbench


def draft(folder, **answers):
    """Run `init`, check that it asks for exactly these settings, and fill them in."""
    printed, path = gridbench("init", folder), folder / "gridbench.toml"
    text = path.read_text("utf-8")
    assert set(re.findall(r'(\w+)"? = "FILL IN"', text)) == set(answers)
    for key, answer in answers.items():
        assert re.search(f'{key}"? = "FILL IN"', printed)
        text = re.sub(f'({key}"?) = "FILL IN"', rf'\1 = "{answer}"', text)
    path.write_text(text, "utf-8")
    return printed


def test_an_empty_folder_gets_a_draft(tmp_path):
    draft(tmp_path, path="later.csv")
    assert tomllib.loads((tmp_path / "gridbench.toml").read_text())["data"] == {
        "power": {"path": "later.csv"}
    }


def test_it_says_which_of_two_columns_it_reads(tmp_path):
    (tmp_path / "a.csv").write_text("time,MVA,MW\n2024-01-13T00:30Z,5,4\n2024-01-13T01:00Z,6,5\n")
    assert "power from 'MW'; not 'MVA'" in draft(tmp_path, stamps="end")
    assert list(load_study(tmp_path).readings["a"].power) == [4, 5]


def test_every_setting_is_asked_for_at_once(tmp_path):
    rows = 'Relevé,Feeder,MW\n01/02/2024 00:30,é,"1,250"\n01/02/2024 01:00,é,"1,500"\n'
    (tmp_path / "a.csv").write_text(rows, "cp1252")
    draft(tmp_path, encoding="cp1252", decimal=",", date_format="day first", timezone="UTC", stamps="end")
    assert list(load_study(tmp_path).readings["é"].power) == [1.25, 1.5]


def test_a_workbook_with_two_sheets(tmp_path):
    rows = pd.DataFrame({"time": ["2024-01-13 00:30", "2024-01-13 01:00"], "MW": [1, 2]})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        rows.to_excel(book, sheet_name="old", index=False)
        rows.assign(MW=[3, 4]).to_excel(book, sheet_name="new", index=False)
    draft(tmp_path, sheet="new", timezone="UTC", stamps="end")
    assert list(load_study(tmp_path).readings["a"].power) == [3, 4]


@pytest.mark.parametrize("stamp", ["1", "noon"])
def test_a_file_with_no_known_times_still_gets_a_draft(tmp_path, stamp):
    (tmp_path / "a.csv").write_text(f"tick,load\n{stamp},4\n")
    draft(tmp_path, time="tick", timezone="UTC", stamps="end")


@pytest.mark.parametrize("period", ["2024-01-13 00:00 - 2024-01-13 00:30", "2024-01-13 00:00-00:30"])
def test_ranges_need_no_stamps(tmp_path, period):
    (tmp_path / "a.csv").write_text(f"Timestamp,MW\n{period},4\n")
    draft(tmp_path, timezone="UTC")
    readings = load_study(tmp_path).readings["a"]
    assert readings.grid.time(readings.start) == pd.Timestamp("2024-01-13 00:30").value // 1000


def test_aemo_prices_are_not_a_series(tmp_path):
    rows = "".join(f"SA1,2023/07/01 10:{minute}:00,1400,88.5,TRADE\n" for minute in ("00", "30"))
    (tmp_path / "a.csv").write_text("REGION,SETTLEMENTDATE,TOTALDEMAND,RRP,PERIODTYPE\n" + rows)
    draft(tmp_path)
    ((name, readings),) = load_study(tmp_path).readings.items()
    assert (name, readings.grid.time(readings.start)) == ("SA1", pd.Timestamp("2023-07-01").value // 1000)
