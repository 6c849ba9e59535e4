"""TreeSHAP: exact Shapley values of a tree ensemble, on the original columns."""

from functools import lru_cache

import numpy as np
from scipy.special import beta, expit

from xaicore.tabular.batching import slices
from xaicore.tabular.compiled import spread
from xaicore.tabular.dataset import Matrix
from xaicore.tabular.explainers.base import Estimate, Task
from xaicore.tabular.explainers.tree_walk import Rule, walk
from xaicore.tabular.models.trees import LEAF, Ensemble

_ROWS_AT_ONCE = 2048
_TREE_GROUPS = 8  # fixed, so that sums round alike on any number of cores


def conditional(task: Task) -> Estimate:
    """An absent column follows both branches, weighted by the training rows that did."""
    ensemble = task.model.ensemble()
    values = np.vstack(
        [
            _shapley(task, task.rows[rows], task.rows[:0], np.empty((0, 1)))
            for rows in task.batches(_ROWS_AT_ONCE)
        ]
    )
    return on_probability_scale(task, ensemble, values)


def on_probability_scale(task: Task, ensemble: Ensemble, values: Matrix) -> Estimate:
    """Path-dependent `values` of the leaves' sum, stretched to add up to a probability."""
    nodes, target = ensemble.nodes, task.data.target
    if ensemble.margin is None:
        tree_cover = np.repeat(nodes.cover[nodes.roots], np.diff([*nodes.roots, len(nodes.left)]))
        reach = np.where(nodes.left == LEAF, nodes.cover / tree_cover, 0)
        return Estimate(values, exact=True, base=float(reach @ nodes.value[:, target]))
    margin = ensemble.raw(task.rows)[:, target]
    start = margin - values.sum(1)
    stretch = _sigmoid_slope(margin, start)[:, None]
    return Estimate(values * stretch, exact=False, base=float(expit(start.mean())))


def interventional(task: Task) -> Estimate:
    """An absent column takes its value from a reference row."""
    ensemble, target = task.model.ensemble(), task.data.target
    reference, shares = task.distinct_reference()
    batches = []
    for rows in task.batches(_ROWS_AT_ONCE):
        weights = shares[:, None]
        if ensemble.margin is not None:
            # As in shap, each pair's log-odds are stretched to its change in probability.
            margins = ensemble.raw(task.rows[rows])[:, target]
            weights = weights * _sigmoid_slope(margins, ensemble.raw(reference)[:, [target]])
        batches.append(_shapley(task, task.rows[rows], reference, weights))
    return Estimate(np.vstack(batches), exact=ensemble.margin is None, base=task.base())


def _sigmoid_slope(end: Matrix, start: Matrix) -> Matrix:
    middle, step = expit((end + start) / 2), end - start
    tangent = middle * (1 - middle)
    return np.divide(expit(end) - expit(start), step, out=tangent, where=np.abs(step) > 1e-6)


def _shapley(task: Task, rows: Matrix, reference: Matrix, weights: Matrix) -> Matrix:
    ensemble, width = task.model.ensemble(), rows.shape[1]
    nodes, slots = ensemble.nodes, max(min(ensemble.depth, width), 1)
    rule = Rule(np.ascontiguousarray(weights), *_constants(slots))
    encoded = ensemble.encode(np.vstack([rows, reference]))
    columns, references = (part.T.copy() for part in np.split(encoded, [len(rows)]))
    value = nodes.value[:, task.data.target].copy()

    def group(trees: slice) -> Matrix:
        values = np.zeros((width, len(rows)))
        some = nodes._replace(roots=nodes.roots[trees])
        walk(some, value, ensemble.owner, ensemble.depth, columns, references, rule, values)
        return values

    groups = slices(len(nodes.roots), -(-len(nodes.roots) // _TREE_GROUPS))
    return np.add.reduce(list(spread(group, groups))).T


@lru_cache(maxsize=16)
def _constants(slots: int) -> tuple[Matrix, Matrix, Matrix]:
    points, point_weights = np.zeros((2, slots // 2 + 2, slots // 2 + 2))
    for count in range(1, len(points)):
        place, weight = np.polynomial.legendre.leggauss(count)
        points[count, :count], point_weights[count, :count] = (place + 1) / 2, weight / 2
    size = np.arange(slots + 1)
    chance = beta(size.clip(1), size[:, None] + 1) * (size > 0)
    return chance, points, point_weights
