"""What the networks share, on JAX: dense layers, and gradient descent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import pairwise

import jax
import numpy as np
import optax

Weights = Mapping[str, np.ndarray]
Loss = Callable[[Weights, Mapping[str, jax.Array]], jax.Array]
_BATCH, _STEPS_AT_ONCE = 256, 50
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(), optax.add_decayed_weights(0.05))


def dense_weights(name: str, sizes: Sequence[int], random: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the first weights of a stack of layers. `sizes` begins with the number of inputs."""
    weights = {}
    for at, (into, out) in enumerate(pairwise(sizes)):
        weights[f"{name} {at}"] = random.normal(0, (2 / max(into, 1)) ** 0.5, (into, out))
        weights[f"{name} {at} bias"] = np.zeros(out)
    return weights


def layer(weights: Weights, name: str, values: jax.Array) -> jax.Array:
    return values @ weights[name] + weights[f"{name} bias"]


def hidden_layers(weights: Weights, name: str, values: jax.Array, depth: int) -> jax.Array:
    for at in range(depth):
        values = jax.nn.silu(layer(weights, f"{name} {at}", values))
    return values


@partial(jax.jit, static_argnums=0)
def _steps(loss: Loss, state: tuple, batches: Weights, rates: np.ndarray, freedom: Weights) -> tuple:
    def step(state: tuple, given: tuple) -> tuple[tuple, None]:
        (weights, moments), (batch, rate) = state, given
        moves, moments = _ADAM.update(jax.grad(loss)(weights, batch), moments, weights)
        moved = jax.tree.map(lambda old, move, free: old - rate * free * move, weights, moves, freedom)
        return (moved, moments), None

    return jax.lax.scan(step, state, (batches, rates))[0]


def descend(
    loss: Loss,
    weights: Weights,
    batches: Callable[[np.ndarray], Weights],
    row_weights: np.ndarray,
    steps: int,
    rate: float,
    random: np.random.Generator,
    frozen: Collection[str] = (),
) -> dict[str, np.ndarray]:
    """Minimise the loss with Adam, at a rate that falls to 0. The `frozen` weights do not move.

    Rows are drawn by `row_weights`, and `batches` turns their (step, row) indices into the loss's inputs.
    The weights called "embedding" have a row for each series.
    """
    count = len(weights["embedding"])
    # Padded, so that pools of about one size share their compiled code.
    padded = {**weights, "embedding": np.pad(weights["embedding"], ((0, -count % 32), (0, 0)))}
    state, freedom = (padded, _ADAM.init(padded)), {name: np.array(name not in frozen) for name in weights}
    rounds, reach = -(-steps // _STEPS_AT_ONCE), np.cumsum(row_weights, dtype=np.float64)
    progress = np.linspace(0, 1, rounds * _STEPS_AT_ONCE, dtype=np.float32).reshape(rounds, -1)
    for rates in rate * np.minimum(progress * 20 + 0.05, 1 - progress):
        draws = random.random(_STEPS_AT_ONCE * _BATCH) * reach[-1]
        order, rows = np.argsort(draws), np.empty(len(draws), np.int64)
        rows[order] = np.searchsorted(reach, draws[order])  # which is several times quicker in order
        state = _steps(loss, state, batches(rows.reshape(_STEPS_AT_ONCE, _BATCH)), rates, freedom)
    trained = {name: np.asarray(values) for name, values in state[0].items()}
    return trained | {"embedding": trained["embedding"][:count]}
