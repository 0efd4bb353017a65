"""A page's blocks as compact JSON that is safe inside a script element. `assets/page.js` reads it back."""

import json
import math
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import is_dataclass

import numpy as np
import polars as pl

_FEW_CELLS = 100  # in longer columns, repeated words are sent once


def embed(blocks: object) -> str:
    text = json.dumps(_plain(blocks), separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")  # so that no text can close the element or open a comment


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, np.generic):
        return _plain(value.item())
    if isinstance(value, np.ndarray):
        return _packed(value)
    if isinstance(value, pl.Series):
        return _packed(value.dt.epoch("us").to_numpy() if value.dtype.is_temporal() else value.to_numpy())
    if isinstance(value, pl.DataFrame):
        return [[column.name, _cells(column)] for column in value.iter_columns()]
    if is_dataclass(value):
        given = {name: _plain(item) for name, item in vars(value).items() if item is not None}
        return {"type": type(value).__name__} | {k: v for k, v in given.items() if v is not False}
    if isinstance(value, Mapping):  # as pairs: a script's objects reorder keys such as "7"
        return [[str(key), _plain(item)] for key, item in value.items()]
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    raise TypeError(f"a page cannot hold {type(value).__name__}")


def _packed(values: np.ndarray) -> dict[str, object]:
    """Encode an array as a start and a step if it is evenly spaced, and otherwise in base 64."""
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]").astype(np.int64)
    if values.dtype.kind == "i" and len(values) > 2:
        step = values[1] - values[0]
        if (np.diff(values) == step).all():
            return {"steps": [int(values[0]), int(step), len(values)]}
    # Times and counts need more than float32's seven figures.
    wide = values.dtype.kind in "iu" or bool((np.abs(values) > 1e6).any())
    return {"f8" if wide else "f4": b64encode(values.astype("<f8" if wide else "<f4").tobytes()).decode()}


def _cells(column: pl.Series) -> dict[str, object]:
    if column.dtype.is_float():
        return {"kind": "real", "values": _packed(column.to_numpy())}
    if column.dtype.is_integer():
        return {"kind": "count", "values": column.to_list()}
    if isinstance(column.dtype, pl.Datetime):
        column = column.dt.to_string("%Y-%m-%d %H:%M")
    elif column.dtype == pl.Boolean:
        column = column.replace_strict({True: "yes", False: "no"}, return_dtype=pl.String)
    elif column.dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join(", ")
    column = column.cast(pl.String)
    words = column.drop_nulls().unique(maintain_order=True) if len(column) > _FEW_CELLS else column
    if 2 * len(words) >= len(column):
        return {"kind": "text", "values": column.to_list()}
    return {
        "kind": "text",
        "words": words.to_list(),
        "values": column.cast(pl.Enum(words)).to_physical().to_list(),
    }
