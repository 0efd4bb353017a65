"""Weather values that cannot be real: codes for "no value", sensor faults, and columns in the wrong unit."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PossibleRange:
    low: float
    high: float
    unit: str
    setting: str  # what to set for the other units that the column commonly comes in


POSSIBLE = {
    "temperature": PossibleRange(-90, 57, "°C", 'unit = "K" or unit = "F"'),
    "irradiance": PossibleRange(-50, 1600, "W/m²", 'unit = "J/m2" (or "J/m2 since run")'),
}
_CERTAIN_CODES = np.array([-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -32767, -32768], "f4")
# These can be real, as a pressure of 999.9 hPa is.
_LIKELY_CODES = np.array([-99, -99.9, 999, 999.9, 9999, 9999.9, 99999, 999999, 32767, 65535], "f4")
_FILL_VALUE = 1e19  # NetCDF and GRIB write 1e20 or more for no value
# A wrong unit gives many different impossible values, and a fault gives a few, however often they repeat.
_FAULT_VALUES, _FAULT_COUNT, _FAULT_SHARE = 3, 5, 0.01
_HOTTEST_MEAN = 41  # °C. A cool climate in °F stays in the possible range, but its mean is above this.
DIMMEST_DAY = 6  # W/m². Real daylight passes this, and neither kW/m² nor MJ/m² in an hour do.
_DULL = 500  # W/m². Beside such values, an irradiance of 999.9 is a code.


def missing_codes(values: np.ndarray) -> np.ndarray | None:
    """A mask of the (row,) values, in the file's own unit, that stand for "no value", if any do."""
    suspects = (values <= -99) | (values >= 999)
    if not suspects.any():
        return None
    with np.errstate(over="ignore"):
        found = values[suspects].astype(np.float32)
    codes, likely = np.zeros((2, len(values)), bool)
    codes[suspects] = np.isin(found, _CERTAIN_CODES) | (np.abs(found) >= _FILL_VALUE)
    likely[suspects] = np.isin(found, _LIKELY_CODES)
    if likely.any():
        rest = values[~(codes | likely) & np.isfinite(values)]
        low, high = (rest.min(), rest.max()) if len(rest) else (0, 0)
        reach = max(high - low, abs(low), abs(high))
        codes |= likely & ((values < low - reach) | (values > high + reach))
    return codes if codes.any() else None


def impossible(name: str, values: np.ndarray) -> np.ndarray:
    """A mask of the temperatures (°C) or irradiances (W/m²) that cannot be real.

    `values` is (stamp,) or (run, lead, member).
    """
    wrong = (values < POSSIBLE[name].low) | (values > POSSIBLE[name].high)
    if name == "irradiance" and (nines := values == np.float32(999.9)).any():
        axis = values.ndim // 2
        bright = (values > _DULL) & ~nines
        wrong |= nines & ~np.roll(bright, 1, axis) & ~np.roll(bright, -1, axis)
    return wrong


def wrong_unit(name: str, values: np.ndarray, wrong: np.ndarray) -> str | None:
    """Why the whole column seems to be in another unit, or None if its `wrong` values are only faults."""
    if wrong.any():
        found, counts = np.unique(values[wrong], return_counts=True)
        present = np.count_nonzero(~np.isnan(values))
        varied = np.sort(counts)[:-_FAULT_VALUES].sum() > max(_FAULT_COUNT, _FAULT_SHARE * present)
        nothing_else = not (np.abs(values[~wrong]) > 0).any() and (len(found) > 1 or present == 1)
        if varied or nothing_else:
            return f"has {counts.sum():,} of {present:,} values, such as {found[len(found) // 2]:g}, that are"
    if name == "temperature":
        stride = max(values.size // 10007, 1)
        sample = values.ravel()[::stride][~wrong.ravel()[::stride]]
        if len(sample := sample[~np.isnan(sample)]) and sample.mean() > _HOTTEST_MEAN:
            return f"averages {sample.mean():.0f}, which is"
    return None


def is_too_dim(irradiance: np.ndarray) -> bool:
    """Whether a column that has daylight in it, but for a few faults, never reaches DIMMEST_DAY."""
    lit = np.count_nonzero(irradiance > 0)
    return bool(lit >= _FAULT_VALUES and np.count_nonzero(irradiance > DIMMEST_DAY) <= _FAULT_SHARE * lit)
