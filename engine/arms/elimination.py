"""Least squares over many series that share a mean, solved by eliminating the series one by one.

Minimises Σₛ θₛᵀGₛθₛ − 2θₛᵀmₛ + Σₛ Σⱼ pullₛⱼ·(θₛⱼ − μⱼ)² + Σⱼ ridgeⱼ·μⱼ², with some θ ≥ 0. The system is
arrow-shaped, so a series' free columns are eliminated once, as it streams past, and only its sign-limited
columns are kept. What remains is convex and piecewise quadratic in μ, so Newton's method ends exactly.
"""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.arms.least_squares import solve_bounded, solve_non_negative

_MOST_STEPS = 60


@dataclass(frozen=True)
class Member:
    """One series' normal equations. Each array's axes are its columns."""

    gram: np.ndarray
    moments: np.ndarray
    non_negative: np.ndarray
    pulls: np.ndarray  # toward the mean: 0 leaves a column alone, and infinity ties it
    places: np.ndarray  # in the mean, for columns that are pulled

    def given(self, mean: np.ndarray) -> np.ndarray:
        """Its θ, once the mean is known."""
        pulled, tied = self.pulls > 0, np.isinf(self.pulls)
        theta = np.zeros(len(self.pulls))
        theta[pulled] = mean[self.places[pulled]]
        own = np.flatnonzero(~tied)
        gram = self.gram[own][:, own]
        gram[np.diag_indices_from(gram)] += self.pulls[own]
        moments = (self.moments - self.gram[:, tied] @ theta[tied])[own] + self.pulls[own] * theta[own]
        theta[own] = solve_bounded(gram, moments, self.non_negative[own])
        return theta

    def leaning_on(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its Gram matrix and moments with the pulls, all finite, toward a known mean included."""
        centres = np.zeros(len(self.pulls))
        centres[self.pulls > 0] = mean[self.places[self.pulls > 0]]
        return self.gram + np.diag(self.pulls), self.moments + self.pulls * centres


@dataclass
class _Remainder:
    """What a series adds once its free columns are gone: zᵀ·gram·z − 2zᵀ(moments − cross·μ), with z ≥ 0."""

    gram: np.ndarray
    moments: np.ndarray
    cross: np.ndarray
    places: np.ndarray
    positive: np.ndarray  # where z > 0, at the latest μ

    def settle(self, mean: np.ndarray) -> tuple[float, bool]:
        """Its least value at this mean, and whether the same columns are positive as before."""
        moments = self.moments - self.cross @ mean[self.places]
        limited = solve_non_negative(self.gram, moments, self.positive)
        before, self.positive = self.positive, limited > 0
        return -float(limited @ moments), bool((before == self.positive).all())


class Arrow:
    """Add each series, then `solve` for the mean. Time and memory are linear in the series."""

    def __init__(self) -> None:
        self._gram, self._moments = np.zeros((0, 0)), np.zeros(0)
        self._remainders: dict[bytes, list[_Remainder]] = {}  # by their places in the mean

    def add(self, member: Member) -> None:
        gram, pulls = member.gram, member.pulls
        tied = np.isinf(pulls)
        soft = (pulls > 0) & ~tied
        free, limited = ~tied & ~member.non_negative, ~tied & member.non_negative
        own = np.concatenate((np.flatnonzero(free), np.flatnonzero(limited)))
        count, drawn = int(free.sum()), np.flatnonzero(soft[own])
        places = np.concatenate((member.places[own[drawn]], member.places[tied]))
        strengths, ties = pulls[own[drawn]], gram[tied][:, own]
        square = gram[own][:, own]
        square[drawn, drawn] += strengths

        def coupled(values: np.ndarray) -> np.ndarray:
            """From (own column, ...) to (place, ...). A pull couples one column to one place."""
            return np.concatenate((-strengths[:, None] * values[drawn], ties @ values))

        inverse = np.zeros_like(square)
        inverse[:count, :count] = np.linalg.inv(square[:count, :count])
        # The free columns at their best, in answer to each limited column and to the moments.
        sides = np.column_stack((square[:, count:], member.moments[own]))
        answers = inverse[:, :count] @ sides[:count]
        rest = sides[count:] - square[count:, :count] @ answers[:count]
        answers[count:, :-1] = -np.eye(len(rest))
        links = -coupled(answers)
        shared = -coupled(coupled(inverse).T)
        shared[np.diag_indices(len(drawn))] += strengths
        shared[len(drawn) :, len(drawn) :] += gram[tied][:, tied]
        links[len(drawn) :, -1] += member.moments[tied]

        self._widen(int(places.max(initial=-1)) + 1)
        self._gram[np.ix_(places, places)] += shared
        self._moments[places] += links[:, -1]
        if len(rest):
            self._remainders.setdefault(places.tobytes(), []).append(
                _Remainder(
                    rest[:, :-1].copy(), rest[:, -1].copy(), links[:, :-1].T.copy(), places, rest[:, -1] > 0
                )
            )

    def _widen(self, size: int) -> None:
        if (more := size - len(self._moments)) > 0:
            self._gram, self._moments = np.pad(self._gram, (0, more)), np.pad(self._moments, (0, more))

    def solve(self, ridge: np.ndarray, non_negative: np.ndarray) -> np.ndarray:
        """The mean. Both arguments are (place,), and the ridge is positive."""
        self._widen(len(ridge))
        gram = self._gram + np.diag(ridge)
        remainders = [remainder for group in self._remainders.values() for remainder in group]

        def settle(mean: np.ndarray) -> tuple[float, bool]:
            parts = [remainder.settle(mean) for remainder in remainders]
            value = float(mean @ (gram @ mean - 2 * self._moments)) + sum(value for value, _ in parts)
            return value, all(same for _, same in parts)

        mean = np.zeros(len(ridge))
        least, _ = settle(mean)
        for _ in range(_MOST_STEPS):
            step = solve_bounded(*self._quadratic(gram), non_negative) - mean
            value, same = settle(mean + step)
            if same:
                return mean + step
            for _ in range(20):
                if value < least:
                    break
                step /= 2
                value, _ = settle(mean + step)
            else:
                break  # nothing is left but rounding
            mean, least = mean + step, value
        return mean

    def _quadratic(self, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal equations of the mean, while the same columns stay positive."""
        gram, moments = gram.copy(), self._moments.copy()
        for group in self._remainders.values():
            places = group[0].places
            total = np.zeros((len(places) + 1, len(places) + 1))
            for start in range(0, len(group), 32):
                roots = np.concatenate([_root(remainder) for remainder in group[start : start + 32]])
                total += roots.T @ roots
            gram[np.ix_(places, places)] -= total[:-1, :-1]
            moments[places] -= total[:-1, -1]
        return gram, moments


def _root(remainder: _Remainder) -> np.ndarray:
    """R, such that RᵀR is what eliminating the positive columns takes from [gram, moments] of the mean."""
    positive = remainder.positive
    factor = np.linalg.cholesky(remainder.gram[positive][:, positive])
    return np.linalg.inv(factor) @ np.column_stack((remainder.cross[positive], remainder.moments[positive]))
