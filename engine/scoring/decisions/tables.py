"""Combines the batches' purchases and warnings into the fleet's tables."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.scoring.decisions.coherence import Families
from gridbench.engine.scoring.decisions.flexibility import Flexibility
from gridbench.engine.scoring.decisions.overloads import overloads_table, reliability_table
from gridbench.engine.scoring.gather import in_order_of_id
from gridbench.engine.scoring.limits import DIRECTIONS, LoadLimits
from gridbench.engine.scoring.metrics import COSTS
from gridbench.engine.scoring.series.overloads import Overloads
from gridbench.engine.scoring.series.purchases import Purchases
from gridbench.engine.scoring.series.reduce import BatchTotals
from gridbench.engine.scoring.tables import peaks_table
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.study.model import Study

DECISION_TABLES = ("flexibility", "cost_curves", "peaks", "overloads", "reliability", "coherence")


def decision_tables(
    totals: Totals, parts: list[BatchTotals], families: Families, study: Study
) -> tuple[Totals, dict[str, Any]]:
    """Return the totals with their costs, and each of `DECISION_TABLES` by name."""
    _, order, homes = in_order_of_id(parts)
    limits, directions = (
        LoadLimits.joined([part.limits for part in parts]).take(order),
        range(len(DIRECTIONS)),
    )
    counts = Overloads(
        *(
            np.concatenate([getattr(part.overloads, each.name) for part in parts])[order]
            for each in fields(Overloads)
        )
    )
    settings, delay = study.config.flexibility, study.settings.reading_delay
    sides = [
        Flexibility(totals, limits, _purchases(parts, homes, side), side, settings, delay)
        for side in directions
    ]
    tables = (
        pl.concat([side.table(study.meters) for side in sides]),
        pl.concat([side.curves() for side in sides]),
        peaks_table(totals, counts.top_peaks),
        pl.concat([overloads_table(totals, counts, limits, study, side) for side in directions]),
        pl.concat([reliability_table(totals, counts, limits, side) for side in directions]),
        families.table(totals),
    )
    costs = {name: side.costs() for name, side in zip(COSTS, sides, strict=True)}
    return replace(totals, costs=costs), dict(zip(DECISION_TABLES, tables, strict=True))


def _purchases(parts: list[BatchTotals], homes: list[np.ndarray], direction: int) -> Purchases:
    """Return the fleet's purchases in one direction, in order of series, whatever the batches were."""
    own = [
        replace(part.purchases, series=home[part.purchases.series])
        for part, home in zip(parts, homes, strict=True)
    ]
    spans = [slice(*np.searchsorted(each.direction, [direction, direction + 1])) for each in own]

    def joined(name: str) -> np.ndarray:
        arrays = [getattr(each, name) for each in own]
        if name == "sums":
            return np.concatenate(
                [values[:, span] for values, span in zip(arrays, spans, strict=True)], axis=1
            )
        return np.concatenate([values[span] for values, span in zip(arrays, spans, strict=True)])

    columns = {each.name: joined(each.name) for each in fields(Purchases)}
    if (np.diff(columns["series"]) < 0).any():
        order = np.argsort(columns["series"], kind="stable")
        columns = {name: values.take(order, axis=int(name == "sums")) for name, values in columns.items()}
    return Purchases(**columns)
