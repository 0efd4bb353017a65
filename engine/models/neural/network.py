"""The neural arm's network and its training, on JAX."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp, ndtr

from gridbench.engine.models.neural.descent import Weights, dense_weights, descend, hidden_layers, layer

GROUPS = ("weather", "calendar", "lags")
_ENCODER, _TRUNK, _EMBEDDING, _GAUSSIANS = (64, 32), (128, 64), 8, 3
_UNNAMED_SHARE = 0.1  # of rows hide their series, which trains the embedding for unseen series
_SHIFT_SD = 0.15  # of capacity
_HALVINGS = 18


@dataclass(frozen=True)
class Examples:
    inputs: Mapping[str, np.ndarray]  # by group, (row, input); the first of the lags is the one to add to
    series: np.ndarray  # (row,) into the embedding, where 0 is for an unseen series
    target: np.ndarray  # (row,) a share of capacity, as are the lags
    weights: np.ndarray


def first_weights(widths: Mapping[str, int], random: np.random.Generator) -> Weights:
    stacks: dict[str, tuple[int, ...]] = {group: (widths[group], *_ENCODER) for group in GROUPS}
    stacks["trunk"] = (len(GROUPS) * _ENCODER[-1] + _EMBEDDING, *_TRUNK, 3 * _GAUSSIANS)
    weights: dict[str, np.ndarray] = {"embedding": np.zeros((1, _EMBEDDING))}
    for name, sizes in stacks.items():
        weights |= dense_weights(name, sizes, random)
    weights[f"trunk {len(_TRUNK)}"] *= 0.1
    weights[f"trunk {len(_TRUNK)} bias"][-_GAUSSIANS:] = np.linspace(-1, 1, _GAUSSIANS)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def _mixture(weights: Weights, inputs: Mapping[str, jax.Array], embedded: jax.Array) -> tuple[jax.Array, ...]:
    """Return each Gaussian's log share, mean and standard deviation, (row, Gaussian)."""
    # The lags all say much the same, so the network is shown how they differ.
    anchor = inputs["lags"][:, :1]
    seen = {**inputs, "lags": jnp.hstack((4 * anchor - 2, 10 * (inputs["lags"][:, 1:] - anchor))).clip(-6, 6)}
    codes = [hidden_layers(weights, group, seen[group], len(_ENCODER)) for group in GROUPS]
    trunk = hidden_layers(weights, "trunk", jnp.hstack((*codes, embedded)), len(_TRUNK))
    out = layer(weights, f"trunk {len(_TRUNK)}", trunk)
    shares, means, spreads = jnp.split(out, 3, axis=1)
    return jax.nn.log_softmax(shares), anchor + 0.1 * means, 0.002 + 0.05 * jax.nn.softplus(spreads)


def _loss(weights: Weights, batch: Mapping[str, jax.Array]) -> jax.Array:
    inputs = {group: batch[group] for group in GROUPS}
    shares, means, spreads = _mixture(weights, inputs, jnp.asarray(weights["embedding"])[batch["series"]])
    densities = shares - jnp.log(spreads) - ((batch["target"][:, None] - means) / spreads) ** 2 / 2
    return -logsumexp(densities, axis=1).mean()


def train(
    weights: Weights, examples: Examples, steps: int, rate: float, shifts: float, random: np.random.Generator
) -> Weights:
    """Maximise the likelihood. A share `shifts` of rows get some lags shifted."""

    def batches(rows: np.ndarray) -> Weights:
        drawn = {group: values.take(rows, axis=0) for group, values in examples.inputs.items()}
        shift = random.normal(0, _SHIFT_SD, rows.shape) * (random.random(rows.shape) < shifts)
        drawn["lags"] += shift[..., None] * (random.random(drawn["lags"].shape) < 0.5)
        drawn["series"] = examples.series[rows] * (random.random(rows.shape) >= _UNNAMED_SHARE)
        return drawn | {"target": examples.target[rows]}

    return descend(_loss, weights, batches, examples.weights, steps, rate, random)


@jax.jit
def quantiles(weights: Weights, inputs: Mapping[str, jax.Array], levels: np.ndarray) -> jax.Array:
    """Return (level, row), by bisection, for the one series that the embedding holds."""
    embedded = jnp.repeat(weights["embedding"], len(inputs["lags"]), axis=0)
    shares, means, spreads = (part.T[:, None] for part in _mixture(weights, inputs, embedded))
    low, width = (means - 5 * spreads).min(axis=0), (means + 5 * spreads).max(axis=0)
    width -= low

    def halve(at: int, low: jax.Array) -> jax.Array:
        middle = low + width * 0.5 ** (at + 1)
        below = (jnp.exp(shares) * ndtr((middle - means) / spreads)).sum(axis=0)
        return jnp.where(below < levels[:, None], middle, low)

    return jax.lax.fori_loop(0, _HALVINGS, halve, jnp.repeat(low, len(levels), axis=0))
