"""Tables, stock models and exact values for the tabular benchmarks."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from math import factorial

import numpy as np
from sklearn import datasets

from benchmarks.harness import best_time
from xaicore import sources
from xaicore.tabular.dataset import Matrix, Schema, TableData
from xaicore.tabular.explainers import Attribution, explain
from xaicore.tabular.loading import load_table_data
from xaicore.tabular.models import TableModel


def screening() -> TableData:
    return load_table_data("sancscreen" if sources.locate("sancscreen") else "demo-screening")


def _table(name: str, x: Matrix, y: np.ndarray, audited: int) -> TableData:
    order = np.random.default_rng(0).permutation(len(x))
    held, training = order[:audited], order[audited:]
    schema = Schema(tuple(f"x{column}" for column in range(x.shape[1])))
    classes, ids = tuple(map(str, np.unique(y))), tuple(map(str, held))
    return TableData(name, schema, classes, 1, x[training], y[training], x[held], y[held], ids)


def breast_cancer() -> TableData:
    x, y = datasets.load_breast_cancer(return_X_y=True)
    return _table("breast cancer (30 columns)", x, y, 200)


def digits() -> TableData:
    x, y = datasets.load_digits(return_X_y=True)
    return _table("digits (64 columns, 10 classes)", x, y, 400)


def synthetic(width: int, audited: int, *, missing: float = 0.0) -> TableData:
    x, y = datasets.make_classification(
        2000 + audited, width, n_informative=min(width - 2, 20), random_state=0
    )
    x[np.random.default_rng(0).random(x.shape) < missing] = np.nan
    return _table(f"synthetic ({width} columns{', gaps' if missing else ''})", x, y, audited)


def tenfold(data: TableData) -> TableData:
    """Ten times the audited rows, all distinct, as the first column gets a little noise."""
    x = np.tile(data.x, (10, 1))
    x[:, 0] += np.random.default_rng(0).normal(0, 0.5, len(x))
    return replace(data, x=x)


def ours(model: TableModel, explainer: str, data: TableData) -> tuple[float, Attribution]:
    """The fast engine on every audited row, already compiled and with nothing cached."""
    explain(model, explainer, data.x[:1], data, cache=False)
    return best_time(lambda: explain(model, explainer, data.x, data, cache=False), 2)


def sampled(
    work: Callable[[Matrix], Matrix], data: TableData, count: int
) -> tuple[float, Matrix, np.ndarray]:
    """A slow peer on evenly spaced rows: seconds scaled to all rows, its values, and the rows."""
    rows = np.unique(np.linspace(0, len(data.x) - 1, count).astype(int))
    work(data.x[:1])  # set-up on first use must not be scaled up
    seconds, values = best_time(lambda: work(data.x[rows]), 1)
    return seconds * len(data.x) / len(rows), values, rows


def scaled_note(rows: np.ndarray, data: TableData) -> str:
    whole = len(rows) == len(data.x)
    return "" if whole else f"peer timed on {len(rows)} of {len(data.x):,} rows and scaled"


def brute_force(probability: Callable[[Matrix], Matrix], row: Matrix, reference: Matrix) -> Matrix:
    """Interventional Shapley values (d,) by their definition, over the columns that differ."""
    values = np.zeros(len(row))
    for other, copies in zip(*np.unique(reference, axis=0, return_counts=True), strict=True):
        players = np.flatnonzero(row != other)
        count = len(players)
        masks = np.array(list(product([False, True], repeat=count)), bool)
        mixed = np.tile(other, (len(masks), 1))
        mixed[:, players] = np.where(masks, row[players], other[players])
        worth = probability(mixed)
        weights = np.array([factorial(s) * factorial(count - s - 1) for s in range(count)])
        for player, has in zip(players, masks.T, strict=True):
            gains = (worth[has] - worth[~has]) @ weights[masks[~has].sum(1)] / factorial(count)
            values[player] += gains * copies / len(reference)
    return values
