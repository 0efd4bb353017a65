"""The unit of `capacity`, the limits and `moved_power`, where their table does not state one.

They are in MW, unless the readings come in another unit and the amounts' sizes fit only that one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.settings import TableDescription
from gridbench.engine.study.series import LIMITS, SEASONAL_LIMITS


@dataclass(frozen=True)
class SeriesSize:
    typical: float  # MW: the 90th percentile of the readings' distinct sizes; NaN with none
    scale: float  # MW in the unit of the readings' file


@dataclass(frozen=True)
class Amount:
    place: str  # its file and row
    series_id: str
    value: float


# Believable multiples of a series' typical reading: in MW, and in the readings' unit. What lies between the
# two ranges is refused. The first is the wider, since MW is the documented unit.
_BELIEVABLE: dict[str, tuple[tuple[float, float], tuple[float, float]]] = {
    "capacity": ((0.01, 100), (0.3, 100)),
    **{
        name: ((0, 100), (0.1 if name.startswith("export") else 0.3, 100))
        for name in (*LIMITS, *SEASONAL_LIMITS)
    },
    "moved_power": ((0, 3), (0.01, 3)),
}
AMOUNTS = tuple(_BELIEVABLE)
_UNLIKE = 10  # An amount this many times any believable one is in another unit, and not at a quiet series.
_OUTVOTED = 9  # Transfers can be tiny, so one in ten may look like MW in a table of kW.
_UNIT_OF_SCALE = {1e-6: "W", 1e-3: "kW", 1e3: "GW"}


def amount_scale(
    name: str,
    amounts: Sequence[Amount],
    sizes: Mapping[str, SeriesSize],
    description: TableDescription,
    warnings: list[str],
) -> float:
    """The factor that turns one column's amounts into MW. Their series' readings must share a unit."""
    amounts = [each for each in amounts if 0 < abs(each.value) < np.inf and sizes[each.series_id].typical > 0]
    if not amounts:
        return 1.0
    values = np.abs([each.value for each in amounts])
    ratios = values / [sizes[each.series_id].typical for each in amounts]
    scale, ((low, high), (own_low, own_high)) = sizes[amounts[0].series_id].scale, _BELIEVABLE[name]
    unit = _UNIT_OF_SCALE.get(scale, "kW")
    if scale == 1:  # With nothing to suggest another unit, refuse only what would be believable in kW.
        high = own_low * 1000
    in_megawatts = (ratios >= low) & (ratios <= high)
    in_own = (ratios * scale >= own_low) & (ratios * scale <= own_high) & (scale != 1)
    in_megawatts, in_own = in_megawatts & ~in_own, in_own & ~in_megawatts
    tolerated = in_own.sum() / _OUTVOTED if name == "moved_power" else 0
    if in_own.any() and in_megawatts.sum() <= tolerated:
        remedy = description.remedy(f'unit = "{unit}"')
        warnings.append(
            f"{description.table}: read {name} in {unit}, like the readings; to confirm, {remedy}"
        )
        return scale
    doubtful = ~in_megawatts
    if in_megawatts.any():
        doubtful &= (ratios > high) & (values > _UNLIKE * values[in_megawatts].max())
    if not doubtful.any():
        return 1.0
    row = int(doubtful.argmax())
    amount, remedy = amounts[row], description.remedy(f'unit = "MW" or unit = "{unit}"')
    raise InputError(
        f"{amount.place}: {name} is {amount.value:g}, which in MW is {ratios[row]:.3g} times the readings of "
        f"series {amount.series_id!r}. Check the unit under [data.power], write the whole column in one "
        f"unit, and {remedy}"
    )
