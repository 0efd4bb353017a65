"""The differentiable-physics network, on JAX: a small demand network, less solar output, less wind output.

Power is a share of the series' capacity. A series' row of the embedding holds the demand network's inputs,
then its own physical parameters. Those are stored as departures from a typical site's, since training
decays them toward 0.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gridbench.engine.models.neural.descent import Weights, dense_weights, descend, hidden_layers, layer
from gridbench.kernels.internal.weather import (
    ALBEDO,
    FULL_SUN_WARMING,
    LOSS_PER_DEGREE,
    RATED_TEMPERATURE,
    TILT,
)

Inputs = Mapping[str, np.ndarray]  # each (row,) or (row, input)
WIND_KNOTS = np.arange(2, 18, 2, dtype=np.float32)  # m/s at the hub; the power curve is straight between them
_HIDDEN, _EMBEDDING = (32, 32), 8
_SCALARS = 8  # of a site's parameters, which come before its power curve
_FIRST_SOLAR, _FIRST_WIND = 0.1, 0.002  # The sizes of these are learned, which have no slope at 0.
_USUAL_INVERTER = 0.85  # of the panels' rating
_KNEE = 0.03  # An inverter's limit is rounded over this share of the rating, so that it can be learned.
_HUBER = 0.05  # of capacity; a larger error pulls no harder
_RATE = 0.02
_ROWS_AT_ONCE = 2048


class Site(NamedTuple):
    """A series' own parameters, each (...,), and its power curve."""

    level: jax.Array
    gain: jax.Array  # on the demand network's output
    trend: jax.Array  # a year
    solar_capacity: jax.Array  # the panels' output at 1,000 W/m² and their rated temperature
    solar_growth: jax.Array  # relative, a year
    tilt: jax.Array  # radians
    bearing: jax.Array  # radians west of facing the equator
    inverter_limit: jax.Array  # a share of the solar capacity
    wind_rises: jax.Array  # (..., knot - 1) the output gained from each of `WIND_KNOTS` to the next

    @classmethod
    def of(cls, embedding: jax.Array | np.ndarray) -> "Site":
        own = jnp.asarray(embedding)[..., _EMBEDDING:]
        level, gain, trend, solar, growth, tilt, bearing, inverter = jnp.moveaxis(own[..., :_SCALARS], -1, 0)
        return cls(
            level,
            1 + gain,
            0.2 * trend,
            jnp.abs(solar),
            0.2 * growth,
            jnp.abs(TILT + tilt),
            bearing,
            _USUAL_INVERTER * jnp.exp(inverter),
            0.3 * jnp.abs(own[..., _SCALARS:]),
        )


def first_weights(inputs: int, series: int, random: np.random.Generator) -> Weights:
    weights = dense_weights("demand", (inputs + _EMBEDDING, *_HIDDEN, 1), random)
    weights[f"demand {len(_HIDDEN)}"] *= 0.1
    site = [0.5, 0, 0, _FIRST_SOLAR, 0, 0, 0, 0, *[_FIRST_WIND] * (len(WIND_KNOTS) - 1)]
    weights["embedding"] = np.tile([*[0] * _EMBEDDING, *site], (series, 1))
    return {name: values.astype(np.float32) for name, values in weights.items()}


def _solar(site: Site, rows: Mapping[str, jax.Array]) -> jax.Array:
    """Project the beam and an isotropic sky on the plane of the array, derate for heat, then clip."""
    upward, across = jnp.cos(site.tilt), jnp.sin(site.tilt)
    facing = rows["equatorward"] * jnp.cos(site.bearing) - rows["east"] * jnp.sin(site.bearing)
    plane = (
        rows["beam"] * jnp.maximum(upward * rows["up"] + across * facing, 0)
        + rows["diffuse"] * (1 + upward) / 2
        + rows["irradiance"] * ALBEDO * (1 - upward) / 2
    )
    direct = plane * (1 - LOSS_PER_DEGREE * (rows["air"] + FULL_SUN_WARMING * plane - RATED_TEMPERATURE))
    clipped = jnp.maximum(direct - _KNEE * jax.nn.softplus((direct - site.inverter_limit) / _KNEE), 0)
    return site.solar_capacity * jnp.exp(site.solar_growth * rows["age"]) * clipped


def _parts(weights: Weights, rows: Mapping[str, jax.Array]) -> jax.Array:
    """Return (3, row): demand, solar output and wind output."""
    own = jnp.asarray(weights["embedding"])[rows["series"]]
    site, inputs = Site.of(own), jnp.hstack((rows["demand"], own[:, :_EMBEDDING]))
    shape = layer(weights, f"demand {len(_HIDDEN)}", hidden_layers(weights, "demand", inputs, len(_HIDDEN)))
    demand = site.level + site.trend * rows["age"] + 0.2 * site.gain * shape[:, 0]
    ramps = ((rows["wind"][:, None] - WIND_KNOTS[:-1]) / np.diff(WIND_KNOTS)).clip(0, 1)
    return jnp.stack((demand, _solar(site, rows), (site.wind_rises * ramps).sum(axis=1)))


def _loss(weights: Weights, batch: Mapping[str, jax.Array]) -> jax.Array:
    demand, solar, wind = _parts(weights, batch)
    loss: jax.Array = optax.huber_loss(demand - solar - wind, batch["target"], delta=_HUBER).mean() / _HUBER
    return loss


def train(
    weights: Weights, rows: Inputs, steps: int, random: np.random.Generator, sites_only: bool = False
) -> Weights:
    """Fit every part at once to the rows' `target`. With `sites_only`, the demand network stays as it is."""

    def batches(at: np.ndarray) -> Weights:
        return {name: values.take(at, axis=0) for name, values in rows.items() if name != "weight"}

    frozen = weights.keys() - {"embedding"} if sites_only else ()
    return descend(_loss, weights, batches, rows["weight"], steps, _RATE, random, frozen)


_compiled_parts = jax.jit(_parts)


def parts(weights: Weights, rows: Inputs) -> np.ndarray:
    """Return (3, row): demand, solar and wind. Every call has one shape, since rounding follows the shape."""
    count = len(rows["series"])
    pieces = np.arange(-(-count // _ROWS_AT_ONCE) * _ROWS_AT_ONCE).reshape(-1, _ROWS_AT_ONCE) % count
    found = [_compiled_parts(weights, {name: each[at] for name, each in rows.items()}) for at in pieces]
    return np.hstack(found)[:, :count]
