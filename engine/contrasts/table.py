"""The contrasts table: each contrast in every slice, for each pool and each series."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from gridbench.engine.contrasts.caveats import (
    BY_ACTUAL,
    OverLines,
    deciding_series,
    doubts_about_arms,
    risk_notes,
)
from gridbench.engine.contrasts.lines import Lines
from gridbench.engine.contrasts.multiplicity import ERROR_RATE, false_discovery_bars
from gridbench.engine.contrasts.paired import Paired, Pairing, end_to_end
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.contrasts.verdicts import GAINS
from gridbench.engine.scoring.totals import ALL, Totals

_COLUMNS: Sequence[tuple[str, type[pl.DataType]]] = (
    ("arm reference metric method slice series_id", pl.String),
    ("rows blocks", pl.Int64),
    ("difference low high confidence", pl.Float64),
    ("verdict role contrast", pl.String),
    ("percent percent_low percent_high", pl.Float64),
    ("series_won series_count", pl.Int64),
    ("relative", pl.Boolean),
    ("min_gain margin", pl.Float64),
    ("block_scheme note", pl.String),
    ("p_value", pl.Float64),
    ("weeks_needed series_better series_worse", pl.Int64),
)
SCHEMA = pl.Schema({name: kind for names, kind in _COLUMNS for name in names.split()})
LEAVE_OUT_SCHEMA = pl.Schema(
    [("without", pl.String()), *((name, kind) for name, kind in SCHEMA.items() if "series_" not in name)]
)

Periods = Totals | Pairing | Sequence[Totals]  # several, in time order, are pooled into one estimate


def planned_confidence(contrasts: Sequence[ContrastSettings]) -> float:
    """Return Bonferroni's confidence level for each of the planned contrasts."""
    return 1 - ERROR_RATE / max(sum(contrast.planned for contrast in contrasts), 1)


def contrast_table(
    totals: Periods, contrasts: Sequence[ContrastSettings], bars: Sequence[float] | None = None
) -> pl.DataFrame:
    """Return the content of contrasts.csv.

    A contrast's own slice and headline pool come first, and only that line can have the role `planned`.
    The first contrast of a pair of arms also describes every slice that no other contrast of theirs names.
    `bars` holds a p-value for each contrast, which its first line must also reach to have a verdict.
    """
    pairings, confidence = _pairings(totals), planned_confidence(contrasts)
    named: dict[tuple[str, ...], set[str]] = {}
    for contrast in contrasts:
        named.setdefault(_family(contrast), set()).add(contrast.slice)
    tables = [pl.DataFrame(schema=SCHEMA)]
    for contrast, bar in zip(contrasts, bars or [ERROR_RATE] * len(contrasts), strict=True):
        paired = end_to_end([pairing.pair(contrast) for pairing in pairings])
        taken = named.pop(_family(contrast), None)
        others = [piece.name for piece in paired.slices if taken and piece.name not in taken]
        tables.append(_by_slice_and_series(paired, contrast, [contrast.slice, *others], confidence, bar))
    return pl.concat(tables)


def headline_table(totals: Periods, contrasts: Sequence[ContrastSettings]) -> pl.DataFrame:
    """Return one line for each contrast, in their order: its own slice, in the headline pool."""
    pairings, confidence = _pairings(totals), planned_confidence(contrasts)
    tables = [pl.DataFrame(schema=SCHEMA)]
    for contrast in contrasts:
        paired = end_to_end([pairing.pair(contrast) for pairing in pairings])
        tables.append(
            _by_slice_and_series(paired, contrast, [contrast.slice], confidence, ERROR_RATE).head(1)
        )
    return pl.concat(tables)


def leave_out_table(
    totals: Periods, contrasts: Sequence[ContrastSettings], groups: Mapping[str, Sequence[str]] | None = None
) -> pl.DataFrame:
    """Return each contrast without its named sets of series, and then without each series in turn."""
    pairings, confidence = _pairings(totals), planned_confidence(contrasts)
    tables = [pl.DataFrame(schema=LEAVE_OUT_SCHEMA)]
    for contrast in contrasts:
        paired = end_to_end([pairing.pair(contrast) for pairing in pairings])
        tables.append(_leaving_out(paired, contrast, groups or {}, confidence))
    return pl.concat(tables)


def _leaving_out(
    paired: Paired, contrast: ContrastSettings, groups: Mapping[str, Sequence[str]], confidence: float
) -> pl.DataFrame:
    parts = paired.in_slices([contrast.slice])[:, :, 0]
    present = paired.pools[ALL] & parts[2].any(axis=1)
    names = np.array(paired.series, object)[present].tolist()
    sets = _named_sets(contrast, names, parts[:, present], groups)
    labels = [*sets, *(names if len(names) > 1 else ())]

    def remaining(values: np.ndarray) -> np.ndarray:
        """Add (part, series, ...) values into (part, line, ...)."""
        values = values[:, present]
        kept = [values[:, ~np.isin(names, dropped)].sum(axis=1, keepdims=True) for dropped in sets.values()]
        return np.concatenate([*kept, _each_left_out(values)], axis=1)[:, : len(labels)]

    level = confidence if contrast.planned else 1 - ERROR_RATE
    lines = Lines(remaining(parts), paired.spacing, contrast, np.full(len(labels), level))
    table = lines.table().with_columns(
        without=pl.Series(labels, dtype=pl.String),
        slice=pl.lit(contrast.slice),
        role=pl.Series(["set"] * len(sets) + ["series"] * (len(labels) - len(sets)), dtype=pl.String),
        deciding=pl.lit(None, pl.String),
    )
    table = _finished(table, paired, contrast, lambda values: remaining(values[None])[0])
    return table.select(LEAVE_OUT_SCHEMA.names())


def _pairings(totals: Periods) -> list[Pairing]:
    if isinstance(totals, Pairing):
        return [totals]
    return [Pairing(period) for period in ([totals] if isinstance(totals, Totals) else totals)]


def _family(contrast: ContrastSettings) -> tuple[str, ...]:
    return contrast.arm, contrast.reference, contrast.metric, contrast.method


def _named_sets(
    contrast: ContrastSettings, names: Sequence[str], parts: np.ndarray, groups: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Return the sets of series to leave out together, by label."""
    sets = {}
    if contrast.without:
        sets[" + ".join(contrast.without)] = [
            n for entry in contrast.without for n in groups.get(entry, [entry])
        ]
    if 0 < contrast.without_best < len(names):
        order = np.argsort((parts[0] - parts[1]).sum(axis=1), kind="stable")
        best = [names[n] for n in order[: contrast.without_best]]
        sets[f"the {len(best)} that gain most ({', '.join(best[:5])}{', ...' * (len(best) > 5)})"] = best
    return sets


def _each_left_out(parts: np.ndarray) -> np.ndarray:
    """Sum all series but one. Nothing is subtracted, so a block that only that series had is exactly 0."""
    rest = np.zeros_like(parts)
    rest[:, 1:] += np.cumsum(parts[:, :-1], axis=1)
    rest[:, :-1] += np.cumsum(parts[:, :0:-1], axis=1)[:, ::-1]
    return rest


def _by_slice_and_series(
    paired: Paired, contrast: ContrastSettings, slices: Sequence[str], confidence: float, bar: float
) -> pl.DataFrame:
    own = paired.in_slices(slices)
    pooled = np.stack([own[:, members].sum(axis=1) for members in paired.pools.values()], axis=1)
    parts = np.concatenate([pooled, own], axis=1)
    shown = parts[2].any(axis=-1)
    shown[0, 0] = True  # the contrast that was asked for is there even with no rows
    piece, owner = np.nonzero(shown.T)
    headline = np.arange(len(piece)) == 0
    levels = np.where(headline & contrast.planned, confidence, 1 - ERROR_RATE)

    whole, pools = own.sum(axis=-1), len(paired.pools)

    def tally(marked: np.ndarray) -> pl.Series:
        """Count a (series, slice) mask on each pool's lines."""
        counts = np.full(shown.shape, np.nan)
        counts[:pools] = [marked[members].sum(axis=0) for members in paired.pools.values()]
        return pl.Series(counts[owner, piece], nan_to_null=True).cast(pl.Int64)

    deciding = np.full(shown.shape, -1)
    for number, members in enumerate(paired.pools.values()):
        deciding[number] = deciding_series(whole * members[:, None])

    def over_lines(values: np.ndarray) -> np.ndarray:
        return np.concatenate([[values[members].sum() for members in paired.pools.values()], values])[owner]

    lines = Lines(parts[:, owner, piece], paired.spacing, contrast, levels)
    p_values, better = np.full(shown.shape, np.nan), np.zeros(shown.shape, bool)
    p_values[owner, piece], better[owner, piece] = lines.p_values, lines.better
    # The families are each pool's slices, and each slice's series.
    bars = np.vstack(
        [
            false_discovery_bars(p_values[:pools], better[:pools]),
            false_discovery_bars(p_values[pools:].T, better[pools:].T).T,
        ]
    )
    bars[0, 0] = bar
    family = np.where(headline, "arms", np.where(owner < pools, "slices", "series"))
    table = lines.table(bars[owner, piece], family, ahead=piece == 0).with_columns(
        slice=pl.Series(slices).gather(piece),
        series_id=pl.Series([*paired.pools, *paired.series]).gather(owner),
        role=pl.Series(["descriptive", "planned"]).gather((headline & contrast.planned).astype(np.int64)),
        series_won=tally(whole[0] < whole[1]),
        series_count=tally(shown[pools:]),
        deciding=pl.Series([None, *paired.series], dtype=pl.String).gather(deciding[owner, piece] + 1),
    )
    table = _finished(table, paired, contrast, over_lines)
    firm = np.zeros((2, *shown.shape), bool)
    firm[:, owner, piece] = [table["verdict"].is_in(words).fill_null(False) for words in (GAINS, ["refuted"])]
    return table.with_columns(
        series_better=tally(firm[0, pools:]), series_worse=tally(firm[1, pools:])
    ).select(SCHEMA.names())


def _finished(
    table: pl.DataFrame, paired: Paired, contrast: ContrastSettings, over_lines: OverLines
) -> pl.DataFrame:
    """Add the contrast's own columns, and withhold the verdicts that the rows cannot support."""
    constants = {
        **contrast.model_dump(include={"arm", "reference", "method", "relative", "min_gain", "margin"}),
        "metric": paired.metric,
        "contrast": contrast.label,
        "block_scheme": paired.blocks,
    }
    firm = table["verdict"] != "inconclusive"
    doubts = doubts_about_arms(paired, contrast, over_lines, table["percent"].to_numpy(), firm.to_numpy())
    by_actual = pl.col("slice").is_in([piece.name for piece in paired.slices if piece.by_actual])
    withheld = pl.coalesce(
        pl.when(by_actual).then(pl.lit(BY_ACTUAL)),
        pl.Series(doubts.tolist(), dtype=pl.String),
        pl.when(firm).then(pl.format("no verdict: series {} decides the pool by itself", "deciding")),
    )
    risks = [pl.Series(risk_notes(paired, contrast, over_lines), dtype=pl.String)] if paired.risks else []
    notes = pl.concat_str(
        withheld.fill_null(pl.col("note")),
        *map(pl.lit, risks),
        *map(pl.lit, paired.notes),
        separator="; ",
        ignore_nulls=True,
    )
    return table.with_columns(
        *(pl.lit(value, SCHEMA[name]).alias(name) for name, value in constants.items()),
        verdict=pl.when(withheld.is_null()).then("verdict"),
        note=notes.replace("", None),
    )
