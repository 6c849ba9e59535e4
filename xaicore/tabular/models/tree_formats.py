"""Reading the trees of scikit-learn, XGBoost and LightGBM."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xaicore.tabular.models.trees import LEAF, Tree

# Bits of LightGBM's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _NAN_IS_MISSING = 1, 2, 8


def sklearn_tree(tree: Any, scale: float = 1.0) -> Tree:
    """A fitted estimator's `tree_`."""
    return Tree(
        tree.children_left,
        tree.children_right,
        tree.feature,
        tree.threshold,
        tree.missing_go_to_left,
        tree.weighted_n_node_samples,
        tree.value[:, 0] * scale,
        {},
    )


def sklearn_trees(estimator: Any) -> list[Tree]:
    """A decision tree, a forest or a GradientBoostingClassifier."""
    members = np.array(getattr(estimator, "estimators_", [estimator]), dtype=object).ravel()
    scale = getattr(estimator, "learning_rate", 1 / len(members))
    return [sklearn_tree(member.tree_, scale) for member in members]


def histogram_tree(predictor: Any) -> Tree:
    """One TreePredictor of a HistGradientBoostingClassifier."""
    nodes = predictor.nodes
    return Tree(
        np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64)),
        nodes["right"].astype(np.int64),
        nodes["feature_idx"],
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        nodes["count"],
        nodes["value"][:, None],
        {},
    )


def xgboost_trees(booster: Any) -> list[Tree]:
    learner = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = learner.get("gbtree", learner)["model"].get("trees", [])
    weights = learner.get("weight_drop", [1.0] * len(stored))
    return [_xgboost_tree(tree, weight) for tree, weight in zip(stored, weights, strict=True)]


def _xgboost_tree(tree: dict[str, Any], weight: float) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions = np.array(tree["split_conditions"], np.float32)
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = [tree["categories"][start : start + size] for start, size in spans]
    # XGBoost sends the listed categories right, and tests "<" where others test "<=".
    swapped = np.isin(np.arange(len(left)), tree["categories_nodes"])
    return Tree(
        np.where(swapped, right, left),
        np.where(swapped, left, right),
        np.array(tree["split_indices"]),
        np.nextafter(conditions, np.float32(-np.inf)),
        np.array(tree["default_left"], bool) ^ swapped,
        np.array(tree["sum_hessian"]),
        conditions[:, None].astype(np.float64) * weight,
        dict(zip(tree["categories_nodes"], sets, strict=True)),
    )


def lightgbm_trees(booster: Any) -> list[Tree]:
    header, *blocks = booster.model_to_string().partition("end of trees")[0].split("\nTree=")
    scale = 1 / len(blocks) if "\naverage_output\n" in header else 1.0
    fields = (dict(line.split("=") for line in b.splitlines() if "=" in line) for b in blocks)
    return [_lightgbm_tree(tree, scale) for tree in fields]


def _lightgbm_tree(tree: dict[str, str], scale: float) -> Tree:
    def read(name: str, dtype: Any = np.int64) -> NDArray[Any]:
        return np.array(tree.get(name, "").split(), dtype)

    decision, threshold = read("decision_type"), read("threshold", float)
    leaves = read("leaf_value", float) * scale

    def children(name: str) -> NDArray[Any]:
        child = read(name)  # leaf i is written as ~i; here leaves follow the splits
        return np.r_[np.where(child < 0, len(decision) + ~child, child), [LEAF] * len(leaves)]

    def padded(values: NDArray[Any]) -> NDArray[Any]:
        return np.pad(values, (0, len(leaves)))

    categorical = decision & _CATEGORICAL > 0
    bounds, words = read("cat_boundaries"), read("cat_threshold", "<u4")
    categories: dict[int, Any] = {}
    for node in np.flatnonzero(categorical):
        bits = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
        categories[int(node)] = np.unpackbits(bits.view(np.uint8), bitorder="little").nonzero()[0]
    # A column that had no missing value in training reads one as zero.
    missing_left = np.where(decision & _NAN_IS_MISSING, decision & _DEFAULT_LEFT, threshold >= 0)
    return Tree(
        children("left_child"),
        children("right_child"),
        padded(read("split_feature")),
        padded(threshold),
        padded((missing_left > 0) & ~categorical),
        np.r_[read("internal_count"), read("leaf_count")],
        np.r_[np.zeros(len(decision)), leaves][:, None],
        categories,
    )
