"""The neural arm's network and its training, on JAX. Nothing else imports JAX."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.special import logsumexp, ndtr

Weights = Mapping[str, np.ndarray]
GROUPS = ("weather", "calendar", "lags")
_ENCODER, _TRUNK, _EMBEDDING, _GAUSSIANS = (64, 32), (128, 64), 8, 3
_BATCH, _STEPS_AT_ONCE = 256, 50
_UNNAMED_SHARE = 0.1  # of rows hide their series, which trains the embedding for unseen series
_SHIFT_SD = 0.15  # of capacity
_HALVINGS = 18
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(), optax.add_decayed_weights(0.05))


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
        for layer, (into, out) in enumerate(pairwise(sizes)):
            weights[f"{name} {layer}"] = random.normal(0, (2 / max(into, 1)) ** 0.5, (into, out))
            weights[f"{name} {layer} bias"] = np.zeros(out)
    weights[f"trunk {len(_TRUNK)}"] *= 0.1
    weights[f"trunk {len(_TRUNK)} bias"][-_GAUSSIANS:] = np.linspace(-1, 1, _GAUSSIANS)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def _mixture(weights: Weights, inputs: Mapping[str, jax.Array], embedded: jax.Array) -> tuple[jax.Array, ...]:
    """Return each Gaussian's log share, mean and standard deviation, (row, Gaussian)."""

    def layer(name: str, values: jax.Array) -> jax.Array:
        return values @ weights[name] + weights[f"{name} bias"]

    def stack(name: str, values: jax.Array, depth: int) -> jax.Array:
        for at in range(depth):
            values = jax.nn.silu(layer(f"{name} {at}", values))
        return values

    # The lags all say much the same, so the network is shown how they differ.
    anchor = inputs["lags"][:, :1]
    seen = {**inputs, "lags": jnp.hstack((4 * anchor - 2, 10 * (inputs["lags"][:, 1:] - anchor))).clip(-6, 6)}
    codes = [stack(group, seen[group], len(_ENCODER)) for group in GROUPS]
    out = layer(f"trunk {len(_TRUNK)}", stack("trunk", jnp.hstack((*codes, embedded)), len(_TRUNK)))
    shares, means, spreads = jnp.split(out, 3, axis=1)
    return jax.nn.log_softmax(shares), anchor + 0.1 * means, 0.002 + 0.05 * jax.nn.softplus(spreads)


def _loss(weights: Weights, batch: Mapping[str, jax.Array]) -> jax.Array:
    inputs = {group: batch[group] for group in GROUPS}
    shares, means, spreads = _mixture(weights, inputs, jnp.asarray(weights["embedding"])[batch["series"]])
    densities = shares - jnp.log(spreads) - ((batch["target"][:, None] - means) / spreads) ** 2 / 2
    return -logsumexp(densities, axis=1).mean()


@jax.jit
def _descend(state: tuple, batches: Mapping[str, np.ndarray], rates: np.ndarray) -> tuple:
    def step(state: tuple, given: tuple) -> tuple[tuple, None]:
        (weights, moments), (batch, rate) = state, given
        moves, moments = _ADAM.update(jax.grad(_loss)(weights, batch), moments, weights)
        return (jax.tree.map(lambda old, move: old - rate * move, weights, moves), moments), None

    return jax.lax.scan(step, state, (batches, rates))[0]


def train(
    weights: Weights, examples: Examples, steps: int, rate: float, shifts: float, random: np.random.Generator
) -> Weights:
    """Maximise the likelihood, at a rate that falls to 0. A share `shifts` of rows get some lags shifted."""
    count = len(weights["embedding"])
    # Padded, so that pools of about one size share their compiled code.
    padded = {**weights, "embedding": np.pad(weights["embedding"], ((0, -count % 32), (0, 0)))}
    state, shape = (padded, _ADAM.init(padded)), (_STEPS_AT_ONCE, _BATCH)
    rounds, reach = -(-steps // _STEPS_AT_ONCE), np.cumsum(examples.weights, dtype=np.float64)
    progress = np.linspace(0, 1, rounds * _STEPS_AT_ONCE, dtype=np.float32).reshape(rounds, -1)
    for rates in rate * np.minimum(progress * 20 + 0.05, 1 - progress):
        rows = np.searchsorted(reach, random.random(shape) * reach[-1])
        batches = {group: values[rows] for group, values in examples.inputs.items()}
        shift = random.normal(0, _SHIFT_SD, shape) * (random.random(shape) < shifts)
        batches["lags"] += shift[..., None] * (random.random(batches["lags"].shape) < 0.5)
        batches["series"] = examples.series[rows] * (random.random(shape) >= _UNNAMED_SHARE)
        state = _descend(state, batches | {"target": examples.target[rows]}, rates)
    trained = {name: np.asarray(values) for name, values in state[0].items()}
    return trained | {"embedding": trained["embedding"][:count]}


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
