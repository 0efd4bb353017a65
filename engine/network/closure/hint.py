"""The joint fit of a supply point's children, with the option of the closure audit's multipliers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.view import View
from gridbench.engine.models.gam.coherent import CoherentGAM
from gridbench.engine.models.signs import signed
from gridbench.engine.network.closure.audit import fit_closure
from gridbench.engine.network.closure.supply_point import CannotAudit, aligned, group_of


class HintedGAM(CoherentGAM):
    """The audit is made afresh at each fit, on what was then known. Until it can be, multipliers are 1."""

    multipliers: Literal["one", "audit"] = "one"  #: How much of each child reaches the parent.
    multiplier_error: float = Field(default=0, gt=-1)  #: A control, which makes them all wrong by this share.

    def child_multipliers(self, parent: View, names: Sequence[str], start: int) -> dict[str, float]:
        found = super().child_multipliers(parent, names, start)
        if self.multipliers == "audit":
            views = (parent, *(signed(parent.peer(name)) for name in names))
            power = {view.meter.id: view.training_power(start, parent.cutoff).astype(float) for view in views}
            with suppress(CannotAudit):
                supply_point = aligned(parent, start, power)
                fit = fit_closure(supply_point, np.flatnonzero(supply_point.complete))
                found = {child.id: fit.multipliers[group_of(child)] for child in supply_point.children}
        return {name: multiplier * (1 + self.multiplier_error) for name, multiplier in found.items()}
