"""A user's model may read anything, so the store holds its work only if it declares a version."""

import json
import pickle
import shutil
import typing
from pathlib import Path

import pytest
from xxhash import xxh3_128_hexdigest

from gridbench.engine import run_experiment, score, simulate, simulate_study
from gridbench.engine.models.user import identity
from gridbench.engine.models.user.loading import load_model
from gridbench.engine.store.folder import Store
from tests.fleets import with_settings
from tests.small_plans import FLEET, plan

SOURCE = """
from pathlib import Path
import numpy as np
from gridbench.engine import PointModel

class Level(PointModel):
    def __init__(self):
        self.path, self.tags = Path(__file__).with_name("level.txt"), {"a", "b", "c"}

    def predict(self, history, request):
        return np.full(len(request.times), float(self.path.read_text()))
"""


@pytest.fixture(scope="module")
def study():
    return with_settings(simulate_study(**FLEET | {"series": 1, "years": 0.2}).study, horizon="24h")


def model_in(folder, level=5):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(SOURCE)
    (folder / "level.txt").write_text(str(level))
    return load_model("mine.py:Level", {}, folder, "")


def test_an_unversioned_model_and_arms_built_on_it_are_recomputed_and_leave_nothing(study, tmp_path):
    model, store = model_in(tmp_path), tmp_path / "store"
    arms = {
        "own": model,
        "built": {"model": "blend", "of": [{"model": model, "filter": True}, "climatology"]},
    }
    before = score(study, arms, store=store, jobs=1).scores
    (tmp_path / "level.txt").write_text("9")
    after = score(study, arms, store=store, jobs=1).scores
    assert after.equals(score(study, arms, jobs=1).scores) and not after.equals(before)
    score(study, {"own": model}, store=tmp_path / "empty", jobs=1)
    assert not [file for file in Store(tmp_path / "empty").files() if file.kind == "totals"]


@pytest.mark.parametrize("in_table", [False, True])
def test_a_versioned_model_is_reused_until_its_version_changes(study, tmp_path, in_table):
    def weeks_computed(version):
        model = model_in(tmp_path)
        if not in_table:
            type(model).version = version
        arm = {"model": model, "version": version} if in_table else model
        return score(study, {"own": arm}, store=tmp_path / "store", jobs=1).run["computed"]["weeks"]

    assert [weeks_computed(version) > 0 for version in (1, 1, 2)] == [True, False, True]


def test_copies_of_a_model_in_two_folders_share_a_record_but_no_work(study, tmp_path):
    low, high = model_in(tmp_path / "low", 1), model_in(tmp_path / "high", 50)
    assert identity.model_digest(low) == identity.model_digest(high) is not None
    scores = score(study, {"low": low, "high": high}, jobs=1).scores.filter(slice="all", series_id="all")
    assert scores["score"].n_unique() == 2
    high.tags.add("d")
    assert identity.model_digest(low) != identity.model_digest(high)


def test_a_record_from_0_2_is_migrated_then_survives_a_move_but_not_an_edit(tmp_path):
    here = simulate(tmp_path / "here" / "study", **FLEET | {"series": 1, "years": 0.25})
    model = model_in(here)
    own = plan(arms={"plain": {"model": "mine.py:Level"}, "wide": {"model": "manual_heuristic"}})
    del own["periods"], own["fleet"]

    def changes(folder):
        return run_experiment(own, folder, records=folder / "records", jobs=1).registration.changes

    changes(here)
    protocols = Path(identity.__file__).with_name("protocols-0.2.0.txt").read_bytes()
    assert xxh3_128_hexdigest(protocols) == "5e2a81f6db100fb975dc3e9ed8165369"
    old = SOURCE.encode() + protocols + 2 * Path(typing.__file__).read_bytes() + pickle.dumps(model)
    (path,) = here.glob("records/*/registration.json")
    record = json.loads(path.read_text())
    record["borrowed"]["study"]["models.plain"] = [f"Level {xxh3_128_hexdigest(old)}"]
    path.write_text(json.dumps(record))
    assert changes(here) == ()
    there = shutil.move(here, tmp_path / "study")
    assert changes(there) == ()
    (there / "mine.py").write_text(SOURCE.replace("float(", "2 * float("))
    assert changes(there) == ("models.plain",)
