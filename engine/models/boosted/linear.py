"""A ridge regression for the trees to start from.

Most of what the recent past says is linear, and trees take many rounds to learn a line. Each lag has a
weight that fades with the lead, and the weather's change from the usual adds terms of its own.
"""

from collections.abc import Iterator, Mapping

import numpy as np

_LAGS = (
    *(
        "last hours",
        "last day",
        "last days",
        "last weeks",
        "yesterday",
        "this month",
        "this weekday",
        "shape",
    ),
    *("usual", "last week", "bias", "weekly mean", "weekly median", "children"),
)
COVARIATE_LAG, COVARIATE_CHANGE = "lag of covariate ", "change in covariate "  # each followed by a name
WIND_OUTPUT = "wind output"
_FADING_HOURS = (24, 4)
_HEATING_BELOW, _COOLING_ABOVE = 15, 19  # °C
_RIDGE = 0.2  # of each term's own sum of squares; less overfits, and more leaves work for the trees
_TRUSTED_DAYS = 90  # with fewer, the lags are still settling, and their weights are shrunk much harder
# A term that has hardly varied, such as cooling before a first summer, would take any weight that fits its
# few rows. So each is also penalised as if it had varied by this much in every row, to no effect.
_LEAST_DEGREES, _LEAST_SOLAR = 0.5, 0.01
_LEAST_LAG = 0.03  # of the target's own size

Columns = Mapping[str, np.ndarray]  # features by name, all of one shape


def fit_linear(features: Columns, target: np.ndarray, weights: np.ndarray, days: float) -> np.ndarray:
    """Return the coefficients for (row,) arrays over `days`. A second pass weights large errors down."""
    fading, lags = _fading(features["lead"]), _lags(features)
    least_lag = _LEAST_LAG * float(np.abs(target).mean())
    terms = [*((lag * share, least_lag) for lag in lags for share in fading), *_weather_terms(features)]
    design, least = (np.array(part) for part in zip(*terms, strict=True))
    shares = weights.astype(np.float32)
    for _ in range(2):
        weighted = design * shares
        gram = (weighted @ design.T).astype(np.float64)
        penalty = (_RIDGE + (_TRUSTED_DAYS / days) ** 3) * gram.diagonal() + least**2 * shares.sum()
        gram[np.diag_indices_from(gram)] += penalty + 1e-9
        coefficients = np.linalg.solve(gram, weighted @ target).astype(np.float32)
        sizes = np.abs(target - coefficients @ design)
        shares = (weights / np.maximum(sizes / (sizes.mean() + 1e-12), 1)).astype(np.float32)
    return coefficients


def predict_linear(features: Columns, coefficients: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Evaluate it term by term, so that a row's rounding does not depend on the other rows.

    `leads` is in hours, and broadcasts to the features' shape.
    """
    fading, lags = _fading(leads), _lags(features)
    of_lags, of_weather = np.split(coefficients, [len(lags) * len(fading)])
    total = np.zeros_like(features["lead"])
    for lag, own in zip(lags, of_lags.reshape(len(lags), len(fading)), strict=True):
        total += lag * sum(weight * share for weight, share in zip(own, fading, strict=True))
    for (term, _), weight in zip(_weather_terms(features), of_weather, strict=True):
        total += weight * term
    return total


def _fading(leads: np.ndarray) -> list[np.ndarray]:
    hours = leads.astype(np.float32)
    return [np.ones_like(hours), *(np.exp(hours / np.float32(-span)) for span in _FADING_HOURS)]


def _known(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return np.where(missing, np.float32(0), values) if missing.any() else values


def _lags(features: Columns) -> list[np.ndarray]:
    names = [name for name in _LAGS if name in features]
    return [_known(features[name]) for name in names + [n for n in features if n.startswith(COVARIATE_LAG)]]


def _weather_terms(features: Columns) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each term, with the least variation that its penalty assumes."""
    for name in ("temperature", "temperature 24h"):
        if f"change in {name}" in features:
            now = features[f"weather {name}"]
            usual = now - features[f"change in {name}"]
            heating = np.minimum(usual, _HEATING_BELOW) - np.minimum(now, _HEATING_BELOW)
            cooling = np.maximum(now, _COOLING_ABOVE) - np.maximum(usual, _COOLING_ABOVE)
            for degrees in (_known(heating), _known(cooling)):
                yield degrees, _LEAST_DEGREES
                yield degrees * _known(features["anchor"]), _LEAST_DEGREES  # the effect grows with the load
    if "change in solar" in features:
        yield _known(features["change in solar"]), _LEAST_SOLAR
    if f"weather {WIND_OUTPUT}" in features and "anchor" not in features:
        yield _known(features[f"weather {WIND_OUTPUT}"]), _LEAST_SOLAR
    for name in features:
        if name.startswith(COVARIATE_CHANGE):
            yield _known(features[name]), 0  # its unit is unknown
