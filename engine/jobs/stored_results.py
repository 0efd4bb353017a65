"""A whole run's results as arrays and JSON. Only the types listed here can come out of the store."""

import io
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.scoring.blocks import BlockScheme, Span
from gridbench.engine.scoring.daily_errors import DailyErrors
from gridbench.engine.scoring.levels import ArmLevels
from gridbench.engine.scoring.results import Fan, Learned, Results
from gridbench.engine.scoring.totals import BlockSums, Costs, Slice, Totals

_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Results,
        Totals,
        Slice,
        BlockSums,
        Costs,
        BlockScheme,
        Span,
        Fan,
        Learned,
        ArmLevels,
        DailyErrors,
    )
}
_TREE = "tree"


def flatten(results: Results) -> dict[str, np.ndarray]:
    """Encode results as named arrays, one of which holds their structure as JSON."""
    arrays: dict[str, np.ndarray] = {}

    def add_array(array: np.ndarray) -> str:
        arrays[name := str(len(arrays))] = array
        return name

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype == np.float64 and value.ndim > 2:
            filled = value.view(np.int64) != 0  # a month's slice is zero in every other month's blocks
            return ["sparse", [add_array(filled), add_array(value[filled])]]
        if isinstance(value, np.ndarray):
            return ["array", add_array(value)]
        if isinstance(value, pl.DataFrame):
            buffer = io.BytesIO()
            value.write_ipc(buffer, compression="lz4")
            return ["frame", add_array(np.frombuffer(buffer.getbuffer(), np.uint8))]
        if isinstance(value, Mapping):
            return ["dict", [encode(item) for item in value.items()]]
        if isinstance(value, tuple | list):
            return ["tuple" if isinstance(value, tuple) else "list", [encode(item) for item in value]]
        if type(value).__name__ in _TYPES:
            return [type(value).__name__, [encode(getattr(value, field.name)) for field in fields(value)]]
        return value.item() if isinstance(value, np.generic) else value

    tree = json.dumps(encode(results)).encode()
    return {**arrays, _TREE: np.frombuffer(tree, np.uint8)}


def restore(arrays: Mapping[str, np.ndarray]) -> Results:
    """Invert `flatten`."""

    def decode(node: Any) -> Any:
        if not isinstance(node, list):
            return node
        kind, content = node
        if kind == "array":
            return arrays[content]
        if kind == "sparse":
            filled, values = (arrays[name] for name in content)
            whole = np.zeros(filled.shape)
            whole[filled] = values
            return whole
        if kind == "frame":
            return pl.read_ipc(arrays[content].tobytes())
        items = [decode(item) for item in content]
        return (
            _TYPES[kind](*items)
            if kind in _TYPES
            else {"dict": dict, "tuple": tuple, "list": list}[kind](items)
        )

    results: Results = decode(json.loads(arrays[_TREE].tobytes()))
    return results
