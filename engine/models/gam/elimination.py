"""Least squares over many series that share a mean, solved by eliminating the series one by one.

Minimises Σₛ θₛᵀGₛθₛ − 2θₛᵀmₛ + Σₛ Σⱼ pullₛⱼ·(θₛⱼ − μⱼ)² + Σⱼ ridgeⱼ·μⱼ², with some θ ≥ 0. The system is
arrow-shaped, so a series' free columns are eliminated once, as it streams past, and only its sign-limited
columns are kept. What remains is convex and piecewise quadratic in μ, so Newton's method ends exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from gridbench.engine.models.least_squares import solve_bounded, solve_non_negative
from gridbench.kernels.internal.regression import mirror_lower

_MOST_STEPS = 60


def _part(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix.take(rows, axis=0).take(columns, axis=1)


def _factor(gram: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor U. It overwrites the matrix, in LAPACK's layout, so nothing is copied."""
    factor: np.ndarray
    factor, failed = lapack.dpotrf(gram.T, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("a series' normal equations are not positive definite")
    return factor


def _inverse(gram: np.ndarray) -> np.ndarray:
    if not len(gram):
        return gram
    inverse: np.ndarray = lapack.dpotri(_factor(gram), overwrite_c=True)[0].T
    mirror_lower(inverse)
    return inverse


@dataclass(frozen=True)
class SeriesEquations:
    """One series' normal equations. Each array's axes are its columns."""

    gram: np.ndarray
    moments: np.ndarray
    non_negative: np.ndarray
    pulls: np.ndarray  # toward the mean: 0 leaves a column alone, and infinity ties it
    places: np.ndarray  # in the mean, for columns that are pulled

    def solve_given(self, mean: np.ndarray) -> np.ndarray:
        """Return the series' θ, once the pool's mean is known."""
        pulled, tied = self.pulls > 0, np.isinf(self.pulls)
        theta = np.zeros(len(self.pulls))
        theta[pulled] = mean[self.places[pulled]]
        own = np.flatnonzero(~tied)
        gram = _part(self.gram, own, own) if tied.any() else self.gram.copy()
        gram[np.diag_indices_from(gram)] += self.pulls[own]
        moments = (self.moments - self.gram[:, tied] @ theta[tied])[own] + self.pulls[own] * theta[own]
        theta[own] = solve_bounded(gram, moments, self.non_negative[own])
        return theta

    def with_prior(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Gram matrix and moments, including finite pulls toward a known mean."""
        centres = np.zeros(len(self.pulls))
        centres[self.pulls > 0] = mean[self.places[self.pulls > 0]]
        return self.gram + np.diag(self.pulls), self.moments + self.pulls * centres


@dataclass
class _SignLimitedPart:
    """What a series adds without its free columns: zᵀ·gram·z − 2zᵀ(moments − cross·μ), with z ≥ 0."""

    gram: np.ndarray
    sides: np.ndarray  # [cross, moments]
    positive: np.ndarray  # where z > 0, at the latest μ

    def minimise(self, mean: np.ndarray) -> tuple[float, bool]:
        """Return its least value given the mean, and whether the same columns are positive as before."""
        moments = self.sides[:, -1] - self.sides[:, :-1] @ mean
        limited = solve_non_negative(self.gram, moments, self.positive)
        before, self.positive = self.positive, limited > 0
        return -float(limited @ moments), bool((before == self.positive).all())

    def root(self) -> np.ndarray:
        """Return R, where RᵀR is what eliminating its positive columns takes from the mean's equations."""
        positive = np.flatnonzero(self.positive)
        root: np.ndarray = self.sides[positive]
        if len(root):
            factor = lapack.dtrtri(_factor(_part(self.gram, positive, positive)), overwrite_c=True)[0]
            root = blas.dtrmm(1.0, factor, root.T, side=1, overwrite_b=True).T
        return root


@dataclass
class _Group:
    """The series that have the same places in the mean, and so can be summed as they lie."""

    places: np.ndarray
    gram: np.ndarray
    moments: np.ndarray
    limited_parts: list[_SignLimitedPart]


class ArrowSystem:
    """Add each series, then `solve` for the mean. Time and memory are linear in the series."""

    def __init__(self) -> None:
        self._groups: dict[bytes, _Group] = {}

    def add(self, series: SeriesEquations) -> None:
        gram, pulls = series.gram, series.pulls
        tied, soft = np.isinf(pulls), (pulls > 0) & np.isfinite(pulls)
        # Among both the free and the sign-limited columns, those that are pulled come first.
        free, limited = (
            np.concatenate((np.flatnonzero(sort & soft), np.flatnonzero(sort & ~soft & ~tied)))
            for sort in (~series.non_negative, series.non_negative)
        )
        ties, pulled_free, pulled_limited = (
            np.flatnonzero(tied),
            int(soft[free].sum()),
            int(soft[limited].sum()),
        )
        places = series.places[np.concatenate((free[:pulled_free], limited[:pulled_limited], ties))]
        size, strengths = len(places), pulls[free[:pulled_free]]
        if places.tobytes() not in self._groups:
            self._groups[places.tobytes()] = _Group(places, np.zeros((size, size)), np.zeros(size), [])
        group = self._groups[places.tobytes()]

        square = _part(gram, free, free)
        square[np.diag_indices_from(square)] += pulls[free]
        inverse, others = _inverse(square), np.concatenate((limited, ties))
        sides = np.column_stack((gram.take(others, axis=0), series.moments[others]))
        beside = np.column_stack((sides.take(free, axis=1).T, series.moments[free]))
        # The free columns at their best, in answer to each other column and to the moments.
        answers = inverse @ beside
        rest = sides.take(np.append(others, len(pulls)), axis=1) - beside[:, :-1].T @ answers
        # A pull couples one column to one place, so its products are only scalings.
        links, count, last = (
            strengths[:, None] * answers[:pulled_free],
            len(limited),
            pulled_free + pulled_limited,
        )

        shared = inverse[:pulled_free, :pulled_free]
        shared *= strengths
        shared *= strengths[:, None]
        group.gram[:pulled_free, :pulled_free] -= shared
        group.gram[np.diag_indices(last)] += np.concatenate((strengths, pulls[limited[:pulled_limited]]))
        group.gram[:pulled_free, last:] += links[:, count:-1]
        group.gram[last:, :pulled_free] += links[:, count:-1].T
        group.gram[last:, last:] += rest[count:, count:-1]
        group.moments[:pulled_free] += links[:, -1]
        group.moments[last:] += rest[count:, -1]
        if count:
            own, cross = (
                rest[:count, :count] + np.diag(pulls[limited]),
                -np.diag(pulls[limited])[:, :pulled_limited],
            )
            remaining = np.hstack((links[:, :count].T, cross, rest[:count, count:]))
            group.limited_parts.append(_SignLimitedPart(own, remaining, remaining[:, -1] > 0))

    def solve(self, ridge: np.ndarray, non_negative: np.ndarray) -> np.ndarray:
        """Return the pool's mean. Both arguments are (place,), and the ridge is positive."""
        gram, moments = np.diag(ridge).astype(float), np.zeros(len(ridge))
        for group in self._groups.values():
            gram[np.ix_(group.places, group.places)] += group.gram
            moments[group.places] += group.moments

        def objective(mean: np.ndarray) -> tuple[float, bool]:
            parts = [
                part.minimise(mean[group.places])
                for group in self._groups.values()
                for part in group.limited_parts
            ]
            value = float(mean @ (gram @ mean - 2 * moments)) + sum(value for value, _ in parts)
            return value, all(same for _, same in parts)

        mean = np.zeros(len(ridge))
        least, _ = objective(mean)
        for _ in range(_MOST_STEPS):
            step = solve_bounded(*self._quadratic(gram, moments), non_negative) - mean
            value, same = objective(mean + step)
            if same:
                return mean + step
            for _ in range(20):
                if value < least:
                    break
                step /= 2
                value, _ = objective(mean + step)
            else:
                return mean  # nothing is left but rounding
            mean, least = mean + step, value
        raise ArithmeticError("the solve for a pool's mean did not converge")

    def _quadratic(self, gram: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the normal equations of the mean, which hold while the same columns stay positive."""
        gram, moments = gram.copy(), moments.copy()
        for group in self._groups.values():
            total = np.zeros((len(group.places) + 1,) * 2)
            for start in range(0, len(group.limited_parts), 32):
                roots = np.concatenate([each.root() for each in group.limited_parts[start : start + 32]])
                total += roots.T @ roots
            gram[np.ix_(group.places, group.places)] -= total[:-1, :-1]
            moments[group.places] -= total[:-1, -1]
        return gram, moments
