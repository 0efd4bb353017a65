"""LightGBM grows the trees. They are kept as plain arrays, so forecasting from a fit never loads it."""

import re
import sys
from collections.abc import Mapping

import numpy as np
from pydantic import Field

from gridbench.engine.core.settings import Settings
from gridbench.kernels.trees import forest_sum

_MISSING = np.float32(-1e9)  # below every real input, so one split sets it apart
_ARRAYS = ("sizes", "splits", "limits", "leaves")
_OPENMP_REMEDIES = {
    "darwin": "run `brew install libomp`",
    "win32": "install the Microsoft Visual C++ Redistributable",
    "linux": "install the system's package libgomp1, or libgomp",
}


class Growth(Settings):
    rounds: int = Field(100, ge=1, le=5000)
    rate: float = Field(0.1, gt=0, le=1)
    depth: int = Field(6, ge=1, le=10)
    leaves: int = Field(24, ge=2, le=1024)
    fewest_rows: int = Field(40, ge=1)
    row_share: float = Field(1.0, gt=0, le=1)
    column_share: float = Field(0.5, gt=0, le=1)
    bins: int = Field(63, ge=2, le=255)
    seed: int = Field(0, ge=0, lt=2**31)


def without_gaps(inputs: np.ndarray) -> np.ndarray:
    """Marks NaN as missing, in place."""
    inputs[np.isnan(inputs)] = _MISSING
    return inputs


def grow(
    inputs: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None,
    growth: Growth,
    objectives: list[dict[str, object]],
    categories: bool = False,
) -> list[str]:
    """One model, as text, for each objective. inputs is (input, row); with `categories` the last is one."""
    try:
        import lightgbm
    except OSError as error:  # Its wheels leave OpenMP to the system.
        remedy = _OPENMP_REMEDIES.get(sys.platform, _OPENMP_REMEDIES["linux"])
        reason = str(error).partition("\n")[0]
        raise ImportError(f"LightGBM needs the OpenMP library; {remedy} ({reason})") from error

    shared = {
        "learning_rate": growth.rate,
        "max_depth": growth.depth,
        "num_leaves": growth.leaves,
        "min_data_in_leaf": growth.fewest_rows,
        "bagging_fraction": growth.row_share,
        "bagging_freq": int(growth.row_share < 1),
        "feature_fraction": growth.column_share,
        "max_bin": growth.bins,
        "bin_construct_sample_cnt": 4000 if growth.bins < 255 and not categories else 200_000,
        "seed": growth.seed,
        "use_missing": False,
        "feature_pre_filter": False,
        "enable_bundle": False,
        "is_enable_sparse": False,
        # One thread a fit keeps it the same whatever --jobs is; tasks fill the cores.
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
        "metric": "None",
    }
    table = without_gaps(inputs).T
    data = lightgbm.Dataset(
        table,
        target,
        weight=weights,
        params=shared,
        categorical_feature=[len(inputs) - 1] if categories else [],
    )
    return [
        lightgbm.train(shared | objective, data, growth.rounds, keep_training_booster=True).model_to_string()
        for objective in objectives
    ]


def as_arrays(model: str, category: int = -1) -> dict[str, np.ndarray]:
    """A model's trees in the form that `forest_sum` takes, with splits on the category already decided."""

    def joined(field: str, kind: type) -> np.ndarray:
        return np.fromstring(" ".join(filter(None, re.findall(f"\n{field}=(.*)", model))), kind, sep=" ")

    sizes, exact = joined("num_leaves", np.int64), joined("threshold", np.float64)
    splits = np.column_stack(
        [joined(name, np.int16) for name in ("split_feature", "left_child", "right_child")]
    )
    on_category = np.flatnonzero(joined("decision_type", np.int64) & 1)
    trees = model.split("\nTree=")[1:] if len(on_category) else []
    for split, tree in zip(
        on_category, np.searchsorted(np.cumsum(sizes - 1), on_category, "right"), strict=True
    ):
        bounds, words = (
            re.findall(f"\ncat_{field}=(.*)", trees[tree])[0].split() for field in ("boundaries", "threshold")
        )
        low, high = map(int, bounds[int(exact[split]) :][:2])
        bits = sum(int(word) << 32 * at for at, word in enumerate(words[low:high]))
        splits[split, 0], exact[split] = 0, np.inf if category >= 0 and bits >> category & 1 else -np.inf
    # Inputs are float32, so the largest float32 at or under a threshold splits them the same way.
    limits = exact.astype(np.float32)
    limits = np.where(limits > exact, np.nextafter(limits, np.float32(-np.inf)), limits)
    return dict(zip(_ARRAYS, (sizes, splits, limits, joined("leaf_value", np.float32)), strict=True))


def predict(trees: Mapping[str, np.ndarray], inputs: np.ndarray, prefix: str = "") -> np.ndarray:
    """inputs is (input, ...), from `without_gaps`."""
    arrays = (np.require(trees[prefix + name], requirements=["C", "W"]) for name in _ARRAYS)
    return forest_sum(inputs.reshape(len(inputs), -1), *arrays).reshape(inputs.shape[1:])
