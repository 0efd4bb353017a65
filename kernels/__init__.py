"""Compiled routines for scoring and forecasting, on NumPy arrays.

`__init__.pyi` lists the names. Each is imported on first use, because numba is slow to load.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
