"""Compiled kernels on NumPy arrays. Each is imported on first use, because numba is slow to load."""

from importlib import import_module
from typing import Any

_HOMES = {
    "block_bootstrap": "bootstrap",
    "fair_crps": "crps",
    "member_quantiles": "sorting",
    "pass_through": "passthrough",
    "KalmanModel": "kalman",
    "kalman_filter": "kalman",
    "pinball_totals": "pinball",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
