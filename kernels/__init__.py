"""Compiled kernels on NumPy arrays. Each is imported on first use, because numba is slow to load."""

from gridbench.kernels.lazy import lazy_names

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
__getattr__ = lazy_names(__name__, _HOMES)
