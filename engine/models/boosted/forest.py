"""LightGBM grows the trees. They are kept as plain arrays, so forecasting from a fit never loads it."""

import sys
from collections.abc import Mapping

import numpy as np
from pydantic import Field

from gridbench.engine.core.settings import Settings
from gridbench.kernels.internal.trees import forest_sum

_MISSING = np.float32(-1e9)  # below every real input, so one split sets it apart
_IS_CATEGORICAL = 1  # a bit of LightGBM's `decision_type`
_FEW_BIN_ROWS, _MANY_BIN_ROWS = 1000, 200_000  # sampled to place bins; few are quicker, and suit coarse bins
_ARRAYS = ("sizes", "splits", "limits", "leaves")
_OPENMP_REMEDIES = {
    "darwin": "run `brew install libomp`",
    "win32": "install the Microsoft Visual C++ Redistributable",
    "linux": "install the system's package libgomp1, or libgomp",
}


class TreeSettings(Settings):
    """LightGBM's settings, under the names that `gridbench.toml` uses."""

    depth: int = Field(default=6, ge=1, le=10)  #: Of each tree.
    leaves: int = Field(default=24, ge=2, le=1024)  #: Of each tree.
    fewest_rows: int = Field(default=40, ge=1)  #: In a leaf.
    row_share: float = Field(default=1.0, gt=0, le=1)  #: Sampled for each tree.
    column_share: float = Field(default=0.5, gt=0, le=1)  #: Sampled for each tree.
    seed: int = Field(default=0, ge=0, lt=2**31)  #: Of that sampling.


class Growth(TreeSettings):
    """The same, with the settings that decide how long training takes."""

    rounds: int = 100
    rate: float = 0.1
    bins: int = 63


def without_gaps(inputs: np.ndarray) -> np.ndarray:
    """Replace NaN, in place, with a value that the trees can set apart, and return the array."""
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
    """Train one model for each objective, and return each as LightGBM's saved text.

    `inputs` is (input, row), and `target` and `weights` are (row,). With `categories`, the last input is
    categorical.
    """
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
        "bin_construct_sample_cnt": _FEW_BIN_ROWS if growth.bins < 255 and not categories else _MANY_BIN_ROWS,
        "seed": growth.seed,
        "use_missing": False,
        "feature_pre_filter": False,
        "enable_bundle": False,
        "is_enable_sparse": False,
        # One thread a fit keeps it the same whatever --jobs is; tasks fill the cores.
        "num_threads": 1,
        "deterministic": True,
        "force_row_wise": True,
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
    """Convert a saved model to the arrays that `forest_sum` takes, deciding its splits on `category` now.

    LightGBM's saved text already holds these arrays, a line to each. `dump_model` is several times slower.
    """
    trees = [
        dict(line.split("=") for line in block.partition("\n\n")[0].splitlines()[1:])
        for block in model.split("\nTree=")[1:]
    ]

    def joined(field: str, kind: type) -> np.ndarray:
        return np.fromstring(" ".join(tree[field] for tree in trees if tree[field]), kind, sep=" ")

    sizes, exact = joined("num_leaves", np.int64), joined("threshold", np.float64)
    splits = np.column_stack(
        [joined(name, np.int16) for name in ("split_feature", "left_child", "right_child")]
    )
    tree_of = np.repeat(np.arange(len(trees)), sizes - 1)
    for split in np.flatnonzero(joined("decision_type", np.int64) & _IS_CATEGORICAL):
        goes_left = (
            category >= 0 and _left_categories(trees[tree_of[split]], int(exact[split])) >> category & 1
        )
        splits[split, 0], exact[split] = 0, np.inf if goes_left else -np.inf
    # Inputs are float32, so the largest float32 at or under a threshold splits them the same way.
    limits = exact.astype(np.float32)
    limits = np.where(limits > exact, np.nextafter(limits, np.float32(-np.inf)), limits)
    return dict(zip(_ARRAYS, (sizes, splits, limits, joined("leaf_value", np.float32)), strict=True))


def _left_categories(tree: Mapping[str, str], number: int) -> int:
    """Return a tree's `number`th set of categories, with one bit for each. It is saved as 32-bit words."""
    start, stop = map(int, tree["cat_boundaries"].split()[number : number + 2])
    return sum(int(word) << 32 * at for at, word in enumerate(tree["cat_threshold"].split()[start:stop]))


def predict(trees: Mapping[str, np.ndarray], inputs: np.ndarray, prefix: str = "") -> np.ndarray:
    """Predict from `inputs` (input, ...), which has been through `without_gaps`. `prefix` picks a model."""
    arrays = (np.require(trees[prefix + name], requirements=["C", "W"]) for name in _ARRAYS)
    return forest_sum(inputs.reshape(len(inputs), -1), *arrays).reshape(inputs.shape[1:])
