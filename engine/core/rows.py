"""One series' rows and an arm's forecast of them: the one type that passes from arms and files to scoring."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Rows:
    """(origin, position) keys of one series, as runs of consecutive positions on its grid.

    Runs are sorted by (origin, first), are never empty and never overlap. An origin with a hole has
    several runs, so memory follows the rows however sparse they are.
    """

    origin: np.ndarray  # (run,) int64 µs
    first: np.ndarray  # (run,) int64 position
    length: np.ndarray  # (run,) int64

    @cached_property
    def offsets(self) -> np.ndarray:
        """(run + 1,) each run's first row, then the number of rows."""
        return np.concatenate(([0], np.cumsum(self.length))).astype(np.int64)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def origins(self) -> np.ndarray:
        """Return each row's origin, in µs."""
        return np.repeat(self.origin, self.length)

    def positions(self) -> np.ndarray:
        """Return each row's position on the series' grid."""
        return np.repeat(self.first - self.offsets[:-1], self.length) + np.arange(len(self))


@dataclass(frozen=True)
class Forecast:
    """An arm's forecast of one series, in the series' own unit. A row with a non-finite value is absent.

    While models and stages work on it, every origin has the same leads, and the row axis of each array is
    split into (origin, lead). `flattened` joins the two for scoring and export.
    """

    rows: Rows
    quantiles: np.ndarray | None  # (level, row) float32 or float64; None with only members or a point
    members: np.ndarray | None = None  # (member, row); NaN where a row lacks that member
    left_out: Mapping[str, int] = field(default_factory=dict)  # offered rows that have no key, by reason
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # (row,) further columns to export
    point: np.ndarray | None = None  # (row,) the central forecast, which every model gives

    @property
    def centre(self) -> np.ndarray:
        """The point forecast, of a forecast that is known to have one."""
        assert self.point is not None
        return self.point

    @property
    def offsets(self) -> np.ndarray:
        """The quantiles less the centre."""
        assert self.quantiles is not None
        return self.quantiles - self.centre

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Forecast":
        """Apply a function to the centre and to the quantiles."""
        quantiles = None if self.quantiles is None else change(self.quantiles)
        return Forecast(self.rows, quantiles, extras=self.extras, point=change(self.centre))

    def shifted(self, by: np.ndarray) -> "Forecast":
        by = by.astype(np.float32, copy=False)
        return self.mapped(lambda values: values + by)

    def arrays(self) -> list[np.ndarray]:
        return [each for each in (self.point, self.quantiles, *self.extras.values()) if each is not None]

    def take(self, origins: slice | np.ndarray) -> "Forecast":
        """Select origins from a model's forecast, by their indices."""
        rows = Rows(self.rows.origin[origins], self.rows.first[origins], self.rows.length[origins])
        return self._rearranged(rows, lambda values: values[..., origins, :])

    def flattened(self, wanted: np.ndarray, rows: Rows, left_out: Mapping[str, int]) -> "Forecast":
        """Keep the `rows` of a model's forecast that an (origin, lead) mask picks, on one axis."""
        whole = wanted.all()
        flat = self._rearranged(
            rows,
            lambda each: (
                each.reshape(*each.shape[:-2], -1) if whole else np.ascontiguousarray(each[..., wanted])
            ),
        )
        return replace(flat, left_out=left_out)

    @staticmethod
    def joined(parts: Sequence["Forecast"]) -> "Forecast":
        """Join a model's forecasts of consecutive origins. An extra column is NaN in parts that lack it."""
        if len(parts) == 1:
            return parts[0]._rearranged(parts[0].rows, np.ascontiguousarray)

        def join(arrays: Iterable[np.ndarray | None]) -> np.ndarray:
            whole = [
                np.full_like(p.centre, np.nan) if a is None else a for a, p in zip(arrays, parts, strict=True)
            ]
            return np.ascontiguousarray(np.concatenate(whole, axis=-2))

        names = dict.fromkeys(name for part in parts for name in part.extras)
        return Forecast(
            Rows(*np.hstack([(part.rows.origin, part.rows.first, part.rows.length) for part in parts])),
            None if parts[0].quantiles is None else join(part.quantiles for part in parts),
            extras={name: join(part.extras.get(name) for part in parts) for name in names},
            point=join(part.point for part in parts),
        )

    def _rearranged(self, rows: Rows, arrange: Callable[[np.ndarray], np.ndarray]) -> "Forecast":
        quantiles = None if self.quantiles is None else arrange(self.quantiles)
        extras = {name: arrange(values) for name, values in self.extras.items()}
        return Forecast(rows, quantiles, extras=extras, point=arrange(self.centre))
