"""Records of format 1, as gridbench 0.2.0 wrote them, open whole and mark nothing as post hoc."""

import shutil
from pathlib import Path

from gridbench.engine import experiment_index, register_experiment, run_experiment, shipped_plans, simulate
from gridbench.engine.experiments.registration import content_of, hash_of
from tests.small_plans import FLEET, plan

# A shipped plan whose hash changes makes every user's next run of it post hoc.
SHIPPED = {
    "024-pooling-groupings": "7990e2336dad5aa6",
    "032-substation-fingerprints": "41613a737ce78ae5",
    "036-children-as-inputs": "b40f60b7544bc7d9",
    "081-weekly-retraining": "c40051ffb1c76de3",
    "086-switching-labels": "77e3bdf56bb8b341",
    "105-neural-pooled-model": "04b18afc03c724c1",
    "109-partial-pooling": "98d4aac31a762978",
    "117-graph-prior": "4803de76cbf8eea6",
    "120-shape-library": "837098e49f2be2d9",
    "124-supply-point-hint": "c13dd929916d513f",
    "150-pooling-gate-fair-oracle": "b6b9fa38b4a1ea0c",
    "154-pooling-gate-heating-error": "e55aeff32f2e0d55",
    "158-pooled-curves": "0c57e69da28a052c",
    "161-bottom-up": "9f87387515495193",
    "192-ensemble-members-cold-nights": "c93ba5bb25db8411",
    "204-bottom-up-with-mva-children": "a26c7a0985f52592",
    "223-generators-as-children": "68ae172277fdc48e",
    "hint-without-autocorrelated-noise": "6650a4196912df96",
    "switching-of-known-size": "ea8bd870a93e838d",
    "103-timestamp-offsets": "d5768436600fa0ef",
    "adoption-rule": "743f5eb785230d4d",
    "cold-night-band-factors": "e2d51859971a0cef",
    "degraded-inputs": "417ba86d4e96a100",
    "generators-with-wind-and-price": "97e7e547d1037e0e",
    "hint-by-kind-of-fault": "cf3c26a769d0ae79",
    "hint-with-audited-multipliers": "5df6865245ff95b2",
    "hint-with-the-filter": "037624d66d092a77",
    "physics-network": "fb60e0fd71ddf89a",
    "pooling-in-a-first-year": "f43c1d0a3782efb8",
    "retraining-across-a-weather-change": "6edeb93e533ad136",
    "retraining-in-three-folds": "dfe36d49b0b19382",
    "shape-library-checks": "58645b77cf92bc60",
    "solar-capacity-pinned": "1b57822af9d80316",
    "solar-capacity-tied": "3172594c947e00dc",
    "solar-offset-against-analogues": "ff83bf8b3a0ba7cf",
    "spread-factor-chosen-again": "6fd108129894a63c",
    "wind-and-cloud-in-heating": "6a10f30821eeebb8",
    "worst-cold-nights": "47aea895fe76c184",
}


def test_the_shipped_plans_keep_their_hashes():
    hashes = {shipped.name: hash_of(content_of(shipped))[:16] for shipped in shipped_plans()}
    assert SHIPPED.items() <= hashes.items()


def test_a_stored_record_is_indexed_and_its_plan_runs_again_unmarked(tmp_path):
    stored, records = Path(__file__).with_name("format_1"), tmp_path / "records"
    (records / "b" / "results").mkdir(parents=True)
    shutil.copy(stored / "registration.json", records / "b")
    shutil.copy(stored / "result.json", records / "b" / "results" / "st.json")
    assert experiment_index(records).select("experiment", "study", "verdict").rows() == [
        ("b", "st", "supported")
    ]
    study = simulate(tmp_path / "st", **FLEET)
    with (study / "gridbench.toml").open("a") as settings:
        settings.write('\n[arms.own]\nmodel = "manual_heuristic"\nspread = 2\n')
    same = plan(name="b", baselines="own", predictions=[{"contrast": "C1", "high": 0}])
    assert register_experiment(same, records).startswith("795efc193286821a")
    registration = run_experiment(same, study, records=records).registration
    assert registration.registered_at == "2027-01-02T18:12:20.065332+00:00"
    assert (registration.changes, registration.verdict_post_hoc) == ((), False)
