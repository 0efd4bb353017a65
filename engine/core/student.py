"""Student's t quantiles and tails for whole degrees of freedom.

Importing `scipy.special` for them would add 0.17 s, which is a third of a small run that scores files.
"""

import math
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np


def t_limits(confidence: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return t such that P(|T| <= t) is `confidence`, element by element; NaN with no degree of freedom."""
    limits = np.full(freedom.shape, np.nan)
    for level in np.unique(confidence):
        chosen = (confidence == level) & (freedom >= 1)
        table = np.full(int(freedom.max()) + 1 if chosen.any() else 0, np.nan)
        for degrees in np.flatnonzero(np.bincount(freedom[chosen])):
            table[degrees] = t_limit(float(level), int(degrees))
        limits[chosen] = table[freedom[chosen]]
    return limits


def t_tails(statistics: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return P(|T| > statistic), element by element; NaN with no degree of freedom."""
    tails = np.full(freedom.shape, np.nan)
    for degrees in np.unique(freedom[freedom >= 1]).tolist():
        chosen = freedom == degrees
        tails[chosen] = 1 - _central_mass(np.arctan(statistics[chosen] / math.sqrt(degrees)), degrees, np)
    return tails.clip(0)


@cache
def t_limit(confidence: float, freedom: int) -> float:
    """Return one such limit, by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(56):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_mass(angle, freedom) < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _central_mass(angle: Any, freedom: int, library: ModuleType = math) -> Any:
    """Return P(|T| <= √freedom · tan(angle)), which is a finite series in the angle's cosine."""
    odd = freedom % 2
    cosine = library.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total = total + term
        term = term * (cosine * cosine * (power + 1) / (power + 2))
    series = library.sin(angle) * total
    return (angle + series) * 2 / math.pi if odd else series
