"""The built-in random forest."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from xaicore.tabular.dataset import Indices, TableData
from xaicore.tabular.models.tree_formats import sklearn_trees
from xaicore.tabular.models.trees import Ensemble, Forest, join

TREES = 300
# Trees grow with their sample, and explaining them with the trees.
ROWS_PER_TREE = 20_000


def fit_forest(
    data: TableData, *, seed: int, dropped: Sequence[int] = (), directions: Indices | None = None
) -> Forest:
    """A forest that never splits on the `dropped` columns.

    Where `directions` (d,) is 1 or -1, the probability of the second class never falls, or
    never rises, as that column grows.
    """
    width = len(data.schema.names)
    kept = np.setdiff1d(np.arange(width), dropped)
    estimator = RandomForestClassifier(
        TREES,
        random_state=seed,
        max_samples=ROWS_PER_TREE if len(data.train_x) > ROWS_PER_TREE else None,
        monotonic_cst=None if directions is None else directions[kept],
        n_jobs=-1,
    ).fit(data.train_x[:, kept], data.train_y)
    nodes = join(sklearn_trees(estimator))
    value = np.zeros((len(nodes.value), len(data.classes)))
    value[:, estimator.classes_] = nodes.value
    nodes = nodes._replace(feature=kept[nodes.feature].astype(np.int32), value=value)
    return Forest("forest", Ensemble(nodes, np.arange(width)))
