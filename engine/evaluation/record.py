"""run.json: what was run, on what, and how long it took."""

from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gridbench.engine.core.clock import HOUR, to_datetime
from gridbench.engine.core.manifest import read_json
from gridbench.engine.evaluation.arm_set import ArmSet
from gridbench.engine.scoring.results import Results
from gridbench.engine.store.folder import Tally
from gridbench.engine.study.model import Study

FORMAT = 1
_COUNTED = ("series", "weeks", "fits")


def run_record(
    results: Results,
    arm_set: ArmSet,
    weather_run_share: float | None,
    tally: Tally,
    jobs: int,
    seconds: Mapping[str, float],
) -> dict[str, Any]:
    """Return the content of run.json."""
    study, totals = arm_set.study, results.totals
    return {
        "format": FORMAT,
        "version": version("gridbench"),
        "study": results.name,
        "labels": list(results.labels),
        "weather": study.settings.weather,
        "weather_run_share": weather_run_share,
        "simulated": study.simulated,
        "settings": study.config.model_dump(mode="json", fallback=repr),
        "arms": {
            name: {"file": arm_set.files[name].source}
            if name in arm_set.files
            else {"model": repr(arm_set.models[name])}
            | ({"transforms": arm_set.variants[name].name} if name in arm_set.variants else {})
            for name in arm_set.names
        },
        "empty_arms": dict(arm_set.empty),
        "levels": list(totals.levels),
        "score_levels": {
            arm: list(own.scored)
            for arm, own in zip(totals.arms, totals.arm_levels, strict=True)
            if own.scored != totals.levels
        },
        "input_hashes": dict(study.input_hashes),
        "row_set": {
            "hash": totals.row_set,
            "rows": int(totals.rows[:, 0].sum()),
            "series": len(totals.series),
            "first_origin": to_datetime(totals.span.first_origin).isoformat(),
            "last_origin": to_datetime(totals.span.last_origin).isoformat(),
            "longest_lead_hours": totals.span.horizon / HOUR,
        },
        **_effort(tally, jobs, seconds),
        "warnings": list(results.warnings),
    }


def repeated_record(run: Mapping[str, Any], jobs: int, seconds: float) -> dict[str, Any]:
    """Return the record of a run that reused an earlier run's results whole."""
    tally = Tally({("reused", kind): run["computed"][kind] + run["reused"][kind] for kind in _COUNTED})
    tally["reused", "results"] = 1
    return {**run, **_effort(tally, jobs, {"recall": seconds})}


def last_record(folder: Path, study: Study) -> dict[str, Any]:
    """Return the run.json in a folder, or an empty record unless it can be read and is of this study."""
    run = read_json(folder / "run.json")
    return run if run.get("study") == study.name else {}


def _effort(tally: Tally, jobs: int, seconds: Mapping[str, float]) -> dict[str, Any]:
    return {
        **{
            how: {kind: tally[how, kind] for kind in ("results", *_COUNTED)} for how in ("computed", "reused")
        },
        "jobs": jobs,
        "timings": {
            step: round(taken, 3) for step, taken in {**seconds, "total": sum(seconds.values())}.items()
        },
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
