"""The rows that an operator acts on: each period once, from the last origin that gives enough notice."""

import numpy as np

from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.segments import Segments


def decision_rows(segments: Segments, batch: SeriesBatch, notice: int) -> Segments:
    """Return each period's row from the last origin at least `notice` µs before the period's end."""
    from gridbench.kernels.internal.decisions import last_claims

    rows, shift = segments.rows, batch.shift[segments.rows.series]
    first = np.maximum(rows.first, batch.grid.after(rows.origin + notice - 1))
    run, start, stop = last_claims(first + shift, segments.stop + shift, len(batch.power)).T
    return Segments(rows.recut(run, start - shift[run], stop - start), segments.piece[run])
