"""From an estimate and its interval to a verdict, and from the planned contrasts' verdicts to one."""

from collections.abc import Sequence

import numpy as np

VERDICTS = ("supported", "small gain", "refuted", "not supported", "inconclusive")
GAINS = VERDICTS[:2]


def verdict_numbers(
    value: np.ndarray, low: np.ndarray, high: np.ndarray, min_gain: float = 0, margin: float | None = None
) -> np.ndarray:
    """Return indices into VERDICTS, by the first rule that applies. NaN limits are inconclusive."""
    if margin is not None:
        return np.select([high < margin, low > margin], [0, 2], 4)
    return np.select([(high < 0) & (value <= -min_gain), high < 0, low > 0, low > -min_gain], [0, 1, 2, 3], 4)


def overall_verdict(verdicts: Sequence[str]) -> str:
    """Return one verdict for several planned contrasts."""
    found = set(verdicts)
    if len(found) == 1:
        return verdicts[0]
    if "supported" in found:
        return "partly supported"
    return "inconclusive" if not found or "inconclusive" in found else "not supported"
