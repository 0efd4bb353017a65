"""Slow, obvious versions of the ensemble and bootstrap kernels, and awkward ensembles to try them on."""

import numpy as np
from hypothesis import strategies as st

from gridbench.engine.study.settings import DEFAULT_LEVELS

LEVELS = np.array(DEFAULT_LEVELS)


def finite(values):
    return values[np.isfinite(values)]


def slow_member_quantiles(members, levels):
    quantiles = np.full((len(levels), members.shape[1]), np.nan)
    for row, column in enumerate(members.T):
        if len(kept := finite(column)):
            quantiles[:, row] = np.quantile(kept.astype(float), levels)
    return quantiles


def slow_fair_crps(members, actual):
    scores = np.full(len(actual), np.nan)
    for row, column in enumerate(members.T):
        kept = finite(column).astype(float)
        if len(kept) and np.isfinite(actual[row]):
            pairs = np.abs(kept[:, None] - kept).sum() / max(2 * len(kept) * (len(kept) - 1), 1)
            scores[row] = np.abs(kept - actual[row]).mean() - pairs
    return scores


def slow_pass_through(responses, offsets, weights, levels):
    quantiles = np.full((len(levels), responses.shape[1]), np.nan, np.result_type(responses, offsets))
    for row, column in enumerate(responses.T):
        kept = finite(column)
        with np.errstate(over="ignore"):
            atoms = (kept[:, None] + offsets[:, row]).ravel()
        if len(atoms) and np.isfinite(atoms).all():
            order = np.argsort(atoms)
            reached = np.cumsum(np.tile(weights / len(kept), len(kept))[order])
            quantiles[:, row] = atoms[order][np.searchsorted(reached[:-1], np.asarray(levels) - 1e-9)]
    return quantiles


def slow_block_bootstrap(sums, counts, probabilities, replicates, seed):
    blocks = sums.shape[1]
    drawn = np.random.default_rng(seed).integers(blocks, size=(replicates, blocks))
    limits = np.full((len(sums), len(probabilities)), np.nan)
    for contrast in range(len(sums)):
        total, count = sums[contrast][drawn].sum(axis=1), counts[contrast][drawn].sum(axis=1)
        if np.isfinite(sums[contrast]).all() and (count > 0).any():
            limits[contrast] = np.quantile(total[count > 0] / count[count > 0], probabilities)
    return limits


@st.composite
def ensembles(draw, most_members=70):
    """(member, row), with ties, skew, rows of equal members, and values that are not finite."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, rows = draw(st.integers(0, most_members)), draw(st.sampled_from([0, 1, 15, 16, 17, 50]))
    members = random.normal(size=(size, rows)) * 10.0 ** random.uniform(-3, 2, rows)
    members = draw(st.sampled_from([np.positive, np.round, np.square, lambda x: np.maximum(x, 0)]))(members)
    members[:, random.random(rows) < draw(st.sampled_from([0, 0.3, 1]))] = 1.5
    spoilt = random.random(members.shape) < draw(st.sampled_from([0, 0, 0.1, 0.95]))
    members[spoilt] = random.choice([np.nan, np.inf, -np.inf], spoilt.sum())
    return members.astype(draw(st.sampled_from([np.float32, np.float64])))


level_sets = st.one_of(st.just(LEVELS), st.lists(st.floats(0, 1), max_size=25).map(np.array))
