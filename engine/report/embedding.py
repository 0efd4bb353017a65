"""A page's blocks in a compact form that is safe inside script elements. `assets/page.js` reads it back."""

import json
import math
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass

import numpy as np
import polars as pl

_FEW_WORDS = 20  # a longer list of text is sent as codes, so that each word is sent once in the whole page
_FEW_VALUES = 100  # a longer array in a chart is rounded
_COMPRESSION = 4  # zlib's level; 6 takes twice as long, to save 4%


def deflated(content: bytes) -> str:
    return b64encode(zlib.compress(content, _COMPRESSION)).decode()


class Embedding:
    """Encodes blocks as JSON, with their arrays and their long lists of words kept apart."""

    def __init__(self, blocks: object) -> None:
        self.types: set[str] = set()  # the names of the classes that were met
        self._words: dict[str | None, int] = {}
        self._arrays: dict[str, list[np.ndarray]] = {"f4": [], "f8": []}
        self._sizes = dict.fromkeys(self._arrays, 0)
        self._blocks = self._plain(blocks)

    def elements(self) -> dict[str, str]:
        """Return the text of each script element, by its id."""
        found = {"blocks": _json(self._blocks), "words": _json(list(self._words))}
        for kind, arrays in self._arrays.items():
            values = np.concatenate([np.empty(0, f"<{kind}"), *arrays])
            # Like bytes compress best together: the numbers' first bytes, then their second, and so on.
            found[kind] = deflated(values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes())
        return found

    def _plain(self, value: object) -> object:
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, np.generic):
            return self._plain(value.item())
        if isinstance(value, pl.Series):
            value = value.dt.epoch("us").to_numpy() if value.dtype.is_temporal() else value.to_numpy()
        if isinstance(value, np.ndarray):
            return self._numbers(value, exact=False)
        if isinstance(value, pl.DataFrame):
            return [[column.name, self._cells(column)] for column in value.iter_columns()]
        if is_dataclass(value):
            self.types.add(name := type(value).__name__)
            given = {k: self._plain(v) for k, v in vars(value).items() if v is not None and v is not False}
            return {"type": name} | given
        if isinstance(value, Mapping):  # as pairs: a script's objects reorder keys such as "7"
            return [[str(key), self._plain(item)] for key, item in value.items()]
        if isinstance(value, list | tuple | range):
            if (texts := [item for item in value if isinstance(item, str)]) and len(texts) == len(value):
                return self._text(texts)
            return [self._plain(item) for item in value]
        raise TypeError(f"a page cannot hold {type(value).__name__}")

    def _numbers(self, values: np.ndarray, exact: bool) -> dict[str, object]:
        """Encode an array as a start and a step if it is evenly spaced, and otherwise as its place."""
        if values.dtype.kind == "M":
            values = values.astype("datetime64[us]").astype(np.int64)
        if values.dtype.kind == "i" and len(values) > 2:
            step = values[1] - values[0]
            if (np.diff(values) == step).all():
                return {"steps": [int(values[0]), int(step), len(values)]}
        # Times and counts need more than float32's seven figures. A chart's values need only five.
        kind = "f8" if values.dtype.kind in "iu" or (np.abs(values) > 1e6).any() else "f4"
        values = values.astype(f"<{kind}")
        self._arrays[kind].append(
            values if exact or kind == "f8" or len(values) <= _FEW_VALUES else _rounded(values)
        )
        self._sizes[kind] += len(values)
        return {kind: [self._sizes[kind] - len(values), self._sizes[kind]]}

    def _text(self, texts: Sequence[str | None]) -> object:
        if len(texts) <= _FEW_WORDS:
            return texts
        codes = [self._words.setdefault(text, len(self._words)) for text in texts]
        return {"codes": self._numbers(np.array(codes), exact=True)}

    def _cells(self, column: pl.Series) -> dict[str, object]:
        if column.dtype.is_float() or column.dtype.is_integer():
            kind = "real" if column.dtype.is_float() else "count"
            return {"kind": kind, "values": self._numbers(column.to_numpy(), exact=True)}
        if isinstance(column.dtype, pl.Datetime):
            column = column.dt.to_string("%Y-%m-%d %H:%M")
        elif column.dtype == pl.Boolean:
            column = column.replace_strict({True: "yes", False: "no"}, return_dtype=pl.String)
        elif column.dtype == pl.List:
            column = column.cast(pl.List(pl.String)).list.join(", ")
        return {"kind": "text", "values": self._text(column.cast(pl.String).to_list())}


def _rounded(values: np.ndarray) -> np.ndarray:
    """Round away the last byte of float32 values, which is noise that would not compress."""
    bits = (values.view("<u4") + np.uint32(0x80)) & np.uint32(0xFFFFFF00)
    return np.where(np.isfinite(values), bits.view("<f4"), np.float32(np.nan))


def _json(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")  # so that no text can close the element or open a comment
