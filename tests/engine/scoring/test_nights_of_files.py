"""A night reads only the files that changed, and gives the bytes of a fresh run."""

import pickle
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.engine import InputError, load_study, score
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.evaluation import tasks
from gridbench.engine.readers.grouping import dated_files, regrouping
from gridbench.engine.scoring.decisions.tables import DECISION_TABLES
from tests.scored_studies import START

STAMP = pl.Datetime("us", "UTC")
IDS, FIRST, LEADS = ["a", "b", "c"], 10, 30


class Network:
    """A study that gains a file for each arm and a day of readings at a time."""

    def __init__(self, folder, seed, first_lead=1, suffix="parquet"):
        self.suffix = suffix
        self.folder, self.random, self.first_lead, self.day = (
            folder,
            np.random.default_rng(seed),
            first_lead,
            0,
        )
        self.power = 20 + self.random.normal(size=(len(IDS), 24 * 80))
        for arm in "xy":
            (folder / "forecasts" / arm).mkdir(parents=True)
        (folder / "series.csv").write_text("series_id,parent_id,limit\na,,21.5\nb,a,\nc,a,\n")
        for self.day in range(FIRST, FIRST + 25):
            self.forecast("x", self.day), self.forecast("y", self.day)
        self.read()

    def read(self):
        hours = 24 * self.day + 1
        times = np.tile(START + np.arange(hours) * HOUR, len(IDS))
        columns = {"series_id": np.repeat(IDS, hours), "time": times, "power": self.power[:, :hours].ravel()}
        pl.DataFrame(columns).cast({"time": STAMP}).write_parquet(self.folder / "power.parquet")

    def forecast(self, arm, day, name=None, hour=0, ids=IDS, scale=1):
        centre = scale * (20 + self.random.normal(size=LEADS * len(ids)))
        centre[self.random.random(len(centre)) < 0.02] = np.nan
        origin = START + day * DAY + hour * HOUR
        times = origin + np.tile(self.first_lead + np.arange(LEADS), len(ids)) * HOUR
        columns = {"series_id": np.repeat(ids, LEADS), "origin": origin, "time": times}
        frame = pl.DataFrame(columns | {f"q{level}": centre + 4 * level - 2 for level in (0.1, 0.5, 0.9)})
        frame = frame.cast({"origin": STAMP, "time": STAMP}).filter(self.random.random(len(centre)) > 0.02)
        if self.suffix == "csv":  # Dates early in a month need other files to show that the day comes first.
            frame.write_csv(self.path(arm, name or day), datetime_format="%d/%m/%Y %H:%MZ")
        else:
            frame.write_parquet(self.path(arm, name or day))

    def path(self, arm, name):
        return self.folder / "forecasts" / arm / f"{name}.{self.suffix}"

    def next_night(self):
        self.day += 1
        self.forecast("x", self.day), self.forecast("y", self.day), self.read()

    def any_day(self):
        return int(self.random.integers(FIRST, self.day))

    def replace_a_file(self):
        self.forecast("x", self.any_day())

    def remove_a_file(self):
        self.path("y", self.any_day()).unlink(missing_ok=True)

    def add_an_evening_file(self):
        self.forecast("x", day := self.any_day(), f"{day} evening", hour=18, ids=["a", "unknown"])

    def repeat_a_file(self):
        self.path("y", "copy").write_bytes(self.path("y", self.day).read_bytes())

    def correct_a_reading(self):
        self.power[self.random.integers(len(IDS)), 24 * self.any_day() + 5] = self.random.choice([21, np.nan])
        self.read()

    def correct_the_history(self):
        self.power[0, : 24 * FIRST] *= 1.01  # which moves the series' limit
        self.read()


CHANGES = [
    name for name in vars(Network) if name.startswith(("next", "replace", "remove", "add", "repeat", "corr"))
]


@pytest.fixture
def regrouped(monkeypatch):
    """The names of the files that have been regrouped."""
    names = []

    def regroup(files, scratch):
        names.extend(each.mapping.sheet.name for each in files)
        return regrouping.regroup(files, scratch)

    monkeypatch.setattr(regrouping, "SMALL_TABLE", 0)
    monkeypatch.setattr(tasks, "_BATCH_SERIES", 2)
    monkeypatch.setattr(dated_files, "regroup", regroup)
    return names


def assert_as_fresh(results, folder, **options):
    fresh = score(folder, **options)
    for table in ("scores", "levels", "contrasts", "rows", "freshness", *DECISION_TABLES):
        assert_frame_equal(getattr(results, table), getattr(fresh, table), check_exact=True)
    assert (results.warnings, results.totals.row_set) == (fresh.warnings, fresh.totals.row_set)
    assert results.run["input_hashes"] == fresh.run["input_hashes"]
    for fan, expected in zip(results.fans, fresh.fans, strict=True):
        assert fan.origin == expected.origin
        np.testing.assert_array_equal(list(fan.quantiles.values()), list(expected.quantiles.values()))


# Rows at lead 0 are left out, and counted.
@pytest.mark.parametrize(
    ("first_lead", "suffix"), [(0, "parquet"), (1, "parquet"), pytest.param(1, "csv", marks=pytest.mark.slow)]
)
def test_any_change_gives_the_results_of_a_fresh_run(first_lead, suffix, tmp_path, regrouped):
    network = Network(tmp_path / "study", first_lead, first_lead, suffix)
    options = {"slices": "alternate_months,holidays" if first_lead else ()}
    score(network.folder, store=tmp_path / "store", **options)
    for change in network.random.permutation(CHANGES * (1 if suffix == "csv" else 2)):
        getattr(network, change)()
        assert_as_fresh(score(network.folder, store=tmp_path / "store", **options), network.folder, **options)


def test_a_night_leaves_old_files_and_weeks_alone(tmp_path, regrouped):
    network = Network(tmp_path / "study", 0)
    score(network.folder, store=tmp_path / "store")
    assert len(regrouped) == 50
    regrouped.clear()
    network.next_night()
    results = score(network.folder, store=tmp_path / "store")
    assert "forecasts/x/35.parquet" in regrouped and len(set(regrouped)) == len(regrouped) < 25
    assert results.run["reused"]["weeks"] > results.run["computed"]["weeks"] > 0


def test_one_odd_file_is_judged_with_the_rest_as_in_a_fresh_run(tmp_path, regrouped):
    network = Network(tmp_path / "study", 0)
    score(network.folder, store=tmp_path / "store")
    network.forecast("x", 20, scale=1000)
    assert_as_fresh(score(network.folder, store=tmp_path / "store"), network.folder)
    network.forecast("x", 21, "again")
    with pytest.raises(InputError, match="appears twice"):
        score(network.folder, store=tmp_path / "store")


def test_a_file_is_read_anew_when_others_change_the_order_of_its_dates(tmp_path, regrouped):
    network = Network(tmp_path / "study", 0, suffix="csv")
    for path in network.folder.glob("forecasts/y/*"):
        path.unlink()
    (network.folder / "forecasts" / "y").rmdir()
    first = score(network.folder, store=tmp_path / "store")
    for path in network.folder.glob("forecasts/x/*"):
        if re.search(r"(1[3-9]|[23]\d)/\d\d/", text := path.read_text()):
            path.write_text(re.sub(r"(\d\d)/(\d\d)/", r"\2/\1/", text))
    second = score(network.folder, store=tmp_path / "store")
    assert second.totals.row_set != first.totals.row_set
    assert_as_fresh(second, network.folder)


def test_files_that_were_left_alone_reach_other_processes(tmp_path, regrouped):
    network = Network(tmp_path / "study", 0)
    whole = load_study(network.folder, store=tmp_path / "store")
    regrouped.clear()
    lazy = load_study(network.folder, store=tmp_path / "store")
    assert not regrouped and dict(lazy.forecasts["x"].series_rows) == dict(whole.forecasts["x"].series_rows)
    sent = pickle.loads(pickle.dumps(lazy))
    ours, theirs = (each.forecasts["x"].read(each.series("b"), [0.5]).quantiles for each in (whole, sent))
    np.testing.assert_array_equal(ours, theirs)
