"""Check a plan's predictions against what was found."""

from collections.abc import Iterator

import polars as pl

from gridbench.engine.experiments.outcome import Outcome, PredictionResult
from gridbench.engine.experiments.setup.experiment import pooled_metric
from gridbench.engine.experiments.setup.settings import Prediction


def check_predictions(outcome: Outcome) -> Iterator[PredictionResult]:
    for prediction in outcome.plan.predictions:
        subject, found, unit = _look_up(prediction, outcome)
        low, high = prediction.low, prediction.high
        if low is None or high is None:
            expected = f"at most {high:g}{unit}" if low is None else f"at least {low:g}{unit}"
        else:
            expected = f"{low:g}{unit} to {high:g}{unit}"
        held = None if found is None else (low is None or low <= found) and (high is None or found <= high)
        yield PredictionResult(prediction.claim or subject, expected, found, held)


def _look_up(prediction: Prediction, outcome: Outcome) -> tuple[str, float | None, str]:
    """Return the prediction's subject in words, the figure found, and its unit."""
    if prediction.tuning:
        chosen = next(result.chosen for result in outcome.tuning if result.name == prediction.tuning)
        return f"the choice of {prediction.tuning}", float(chosen), ""
    if prediction.analysis:
        values = next(finding.values for finding in outcome.findings if finding.name == prediction.analysis)
        return f"{prediction.value} in {prediction.analysis}", values.get(prediction.value or ""), ""
    if prediction.arm:
        results = next(
            (period.results for period in outcome.periods if period.name == prediction.period), None
        )
        where = prediction.arm, prediction.metric, prediction.slice
        found = pooled_metric(results.totals, *where) if results else None
        return f"{prediction.metric} of {prediction.arm} on {prediction.slice}", found, ""
    contrast = next(c for c in outcome.plan.contrasts if c.label == prediction.contrast)
    rows = outcome.headlines.filter(
        pl.col("contrast") == contrast.label, pl.col("period") == prediction.period
    )
    column, unit = ("percent", "%") if contrast.relative else ("difference", "")
    return contrast.label, rows[column][0] if len(rows) else None, unit
