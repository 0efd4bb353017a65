"""Check a plan's predictions against what was found."""

from collections.abc import Iterator

import polars as pl

from gridbench.engine.contrasts.changes import show_change
from gridbench.engine.core.wording import figure, metric_unit
from gridbench.engine.experiments.outcome import Outcome, PredictionResult
from gridbench.engine.experiments.setup.experiment import pooled_metric
from gridbench.engine.experiments.setup.settings import Prediction


def check_predictions(outcome: Outcome) -> Iterator[PredictionResult]:
    for prediction in outcome.plan.predictions:
        subject, found, unit = _look_up(prediction, outcome)
        low, high = prediction.low, prediction.high
        expected = _expected(low, high, unit)
        held = None if found is None else (low is None or low <= found) and (high is None or found <= high)
        words = "" if found is None else figure(found) if unit is None else show_change(found, unit)
        yield PredictionResult(prediction.claim or subject, expected, found, held, words)


def _expected(low: float | None, high: float | None, unit: str | None) -> str:
    """Put a predicted range in words. With a `unit`, it is of a contrast, where below zero is a gain."""

    def shown(end: float) -> str:
        return f"{end:g}" if unit is None else show_change(end, unit, f"{abs(end):g}")

    if low is not None and high is not None:
        return f"{shown(low)} to {shown(high)}" if unit is None else f"between {shown(high)} and {shown(low)}"
    end = high if low is None else low
    assert end is not None
    if unit is None:
        return f"at {'most' if low is None else 'least'} {shown(end)}"
    return f"{shown(end)}, or {'better' if low is None else 'worse'}"


def _look_up(prediction: Prediction, outcome: Outcome) -> tuple[str, float | None, str | None]:
    """Return the prediction's subject in words, the figure found, and its unit if it is a contrast's."""
    if prediction.tuning:
        chosen = next(result.chosen for result in outcome.tuning if result.name == prediction.tuning)
        return f"the choice of {prediction.tuning}", float(chosen), None
    if prediction.analysis:
        values = next(finding.values for finding in outcome.findings if finding.name == prediction.analysis)
        return f"{prediction.value} in {prediction.analysis}", values.get(prediction.value or ""), None
    if prediction.arm:
        results = next(
            (period.results for period in outcome.periods if period.name == prediction.period), None
        )
        where = prediction.arm, prediction.metric, prediction.slice
        found = pooled_metric(results.totals, *where) if results else None
        return f"{prediction.metric} of {prediction.arm} on {prediction.slice}", found, None
    contrast = next(c for c in outcome.plan.contrasts if c.label == prediction.contrast)
    rows = outcome.headlines.filter(
        pl.col("contrast") == contrast.label, pl.col("period") == prediction.period
    )
    column, unit = ("percent", "%") if contrast.relative else ("difference", metric_unit(contrast.metric))
    return contrast.label, rows[column][0] if len(rows) else None, unit
