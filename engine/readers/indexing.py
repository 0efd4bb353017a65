"""Index and arrange rows that come in any order, in linear time."""

from collections.abc import Callable

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError

_DENSE = 8  # a look-up table may have this many entries for each value
_SAMPLE = 1024  # rows


def ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `np.unique(values, return_inverse=True)`, but with no sort for integers on a regular grid."""
    if len(values) > _SAMPLE > 8 * len(run_starts(values[:_SAMPLE])):  # as in a sorted table's outer keys
        starts = run_starts(values)
        found, places = ranks(values[starts])
        return found, np.repeat(places, np.diff(starts, append=len(values)))
    if len(values) > 64 and (reach := int(values.max()) - (low := int(values.min()))) < 2**62:
        places = np.subtract(values, low, dtype=np.int64)
        unit, room = 1, _DENSE * len(values)
        if reach > room:
            unit = int(np.gcd.reduce(places[:: max(len(places) // 509, 1)], initial=reach))
            exact, places = places, places // unit
            room = room if np.array_equal(places * unit, exact) else -1
        if reach // unit <= room:
            seen = np.zeros(reach // unit + 1, bool)
            seen[places] = True
            used = np.flatnonzero(seen)
            if len(used) == len(seen):
                return used * unit + low, places
            rank = np.empty(len(seen), np.int64)
            rank[used] = np.arange(len(used))
            return used * unit + low, rank.take(places)
    return np.unique(values, return_inverse=True)


def _label_codes(labels: pl.Series) -> np.ndarray:
    """Integers that are equal where the labels are."""
    if not labels.dtype.is_integer() and not isinstance(labels.dtype, pl.Categorical | pl.Enum):
        labels = labels.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    return labels.to_physical().cast(pl.Int64, wrap_numerical=True).to_numpy()


def distinct(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct values of a column with no nulls, and each row's index among them.

    Text is then parsed once for each value, and not once for each row.
    """
    head = column.head(_SAMPLE)
    if column.dtype == pl.String and len(column) > _SAMPLE > 8 * len(_text_runs(head)):
        starts = _text_runs(column)  # comparing neighbours is quicker than hashing
        column, lengths = column.gather(starts), np.diff(starts, append=len(column))
    else:
        lengths = None
    values, places = ranks(_label_codes(column))
    example = np.full(len(values), -1)
    for stop in (_SAMPLE, len(places)):
        if (example < 0).any():
            example[places[:stop]] = np.arange(len(places[:stop]))
    return column.gather(example), places if lengths is None else np.repeat(places, lengths)


def _text_runs(column: pl.Series) -> np.ndarray:
    return column.ne_missing(column.shift()).arg_true().cast(pl.Int64).to_numpy()


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """The indices of the rows at which any of the columns differs from the row before."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(changed)


def scatter(out: np.ndarray, cells: np.ndarray, values: np.ndarray, key: Callable[[int], str]) -> None:
    """Set `out[cells] = values`, and refuse two different values for one cell. NaN yields to any value.

    `key(row)` names a row in the message.
    """
    out[cells] = values
    if (cells[1:] > cells[:-1]).all():
        return
    given = ~np.isnan(values)
    if not given.all():
        out[cells[given]] = values[given]
    clash = (out[cells] != values) & given
    if clash.any():
        row = int(clash.argmax())
        low, high = sorted((values[row], out[cells[row]]))
        raise InputError(
            f"{key(row)} appears twice, with different values ({low} and {high}); remove one, or if another "
            "column tells them apart, name it in the table's `columns` setting, or choose by it with `where`"
        )
