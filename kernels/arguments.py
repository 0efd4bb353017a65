"""Checks that public kernels make before compiled code, which checks nothing, sees their arrays."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def real_type(*arrays: ArrayLike) -> type:
    """Return float32 if every array is float32, and otherwise float64."""
    return np.float32 if all(np.asarray(array).dtype == np.float32 for array in arrays) else np.float64


def checked(name: str, values: ArrayLike, dtype: DTypeLike, **axes: int | None) -> np.ndarray:
    """Return `values` as a contiguous array, or raise if its type or shape is wrong.

    Each keyword names an axis and gives its length, or None for any. The array is read-only, because numba
    would otherwise compile once for writable input and again for the rest.
    """
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim != len(axes) or any(
        length not in (None, found) for length, found in zip(axes.values(), array.shape, strict=True)
    ):
        wanted = ", ".join(axis if length is None else f"{axis}={length}" for axis, length in axes.items())
        raise ValueError(f"{name} must have shape ({wanted}), not {array.shape}")
    array = np.ascontiguousarray(array, dtype).view()
    array.flags.writeable = False
    return array


def checked_offsets(offsets: ArrayLike | None, rows: int) -> np.ndarray:
    """Return the int64 edges of groups of rows, or raise if they do not rise. None makes one group of all."""
    edges = np.array([0, rows] if offsets is None else offsets)
    if edges.ndim != 1 or not len(edges) or edges.dtype.kind not in "iu":
        raise ValueError("offsets must be a list of row numbers")
    edges = edges.astype(np.int64)
    if (np.diff(edges, prepend=0, append=rows) < 0).any():
        raise ValueError(f"offsets must rise from at least 0 to at most {rows}")
    return edges


def checked_shares(name: str, values: ArrayLike, length: int | None = None) -> np.ndarray:
    """Return `values` as a (level,) float64 array, or raise if any lies outside 0 to 1."""
    shares = checked(name, values, np.float64, level=length)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"{name} must lie between 0 and 1, not {shares.tolist()}")
    return shares
