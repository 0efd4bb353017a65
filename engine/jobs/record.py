"""run.json: what was run, on what, and how long it took."""

from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from gridbench.engine.clock import HOUR, to_datetime
from gridbench.engine.jobs.lineup import Lineup
from gridbench.engine.scoring.results import Results

FORMAT = 1


def run_record(
    results: Results, lineup: Lineup, tasks: int, jobs: int, seconds: Mapping[str, float]
) -> dict[str, Any]:
    study, totals = lineup.study, results.totals
    return {
        "format": FORMAT,
        "version": version("gridbench"),
        "study": results.name,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "labels": list(results.labels),
        "weather": study.settings.weather,
        "simulated": study.simulated,
        "settings": study.config.model_dump(mode="json", fallback=repr),
        "arms": {
            name: {"file": lineup.files[name].source}
            if name in lineup.files
            else {"model": repr(lineup.models[name])}
            for name in lineup.names
        },
        "levels": list(totals.levels),
        "input_hashes": dict(study.input_hashes),
        "row_set": {
            "hash": totals.row_set,
            "rows": int(totals.rows[:, 0].sum()),
            "series": len(totals.series),
            "first_origin": to_datetime(totals.span.first_origin).isoformat(),
            "last_origin": to_datetime(totals.span.last_origin).isoformat(),
            "longest_lead_hours": totals.span.horizon / HOUR,
        },
        "computed": {"series": tasks},
        "reused": {"series": 0},
        "jobs": jobs,
        "timings": {
            step: round(taken, 3) for step, taken in {**seconds, "total": sum(seconds.values())}.items()
        },
        "warnings": list(results.warnings),
    }
