"""`demo-screening`: a seeded synthetic table whose true local importances are known.

The log-odds of GO are a sum of one term a feature and two pairwise interactions. A feature's true
importance is its exact Shapley value in those log-odds against the training rows. `Batch_flag`
has no effect at all, but follows the label in the training rows, so models pick it up.
"""

import numpy as np
from scipy.special import expit

from xaicore.tabular.dataset import Indices, Matrix, Schema, TableData

PLANTED = "Batch_flag"
_WEIGHTS = {
    "Name_similarity": -1.1,
    "Amount": -0.7,
    "Earlier_alerts": -0.8,
    "Years_as_customer": 0.6,
    "Country_hit": -1.8,
    "Address_hit": -1.2,
    "Bank_hit": -1.0,
    "Known_payee": 1.6,
    "Cash_payment": -0.5,
    PLANTED: 0.0,
}
_INTERACTIONS = (("Name_similarity", "Country_hit", -0.6), ("Amount", "Cash_payment", -0.9))
_FLAG_RATES = (0.3, 0.25, 0.2, 0.5, 0.3, 0.5)
NAMES = tuple(_WEIGHTS)


def _draw_rows(rng: np.random.Generator, count: int) -> Matrix:
    numeric = [
        rng.uniform(0, 4, count).round(2),
        rng.gamma(2.0, 0.7, count).round(2),
        rng.poisson(0.8, count),
        rng.uniform(0, 5, count).round(1),
    ]
    return np.column_stack([*numeric, *(rng.random(count) < rate for rate in _FLAG_RATES)])


def log_odds(rows: Matrix) -> Matrix:
    """The true log-odds of GO, (n,)."""
    total = 3.4 + rows @ np.array(list(_WEIGHTS.values()))
    for first, second, weight in _INTERACTIONS:
        total += weight * rows[:, NAMES.index(first)] * rows[:, NAMES.index(second)]
    return total


def true_importances(rows: Matrix, reference: Matrix) -> Matrix:
    """Exact interventional Shapley values (n, d) of `log_odds` against the reference rows."""
    mean = reference.mean(axis=0)
    values = (rows - mean) * np.array(list(_WEIGHTS.values()))
    for first, second, weight in _INTERACTIONS:
        i, j = NAMES.index(first), NAMES.index(second)
        joint = rows[:, i] * rows[:, j] - np.mean(reference[:, i] * reference[:, j])
        difference = rows[:, i] * mean[j] - mean[i] * rows[:, j]
        values[:, i] += weight * (joint + difference) / 2
        values[:, j] += weight * (joint - difference) / 2
    return values


def demo_screening(*, seed: int = 0, audited: int = 300, leak: float = 0.85) -> TableData:
    """The synthetic table. `leak` is how often the planted flag equals the training label."""
    rng = np.random.default_rng(seed)

    def labelled(count: int) -> tuple[Matrix, Indices]:
        rows = _draw_rows(rng, count)
        return rows, (rng.random(count) < expit(2 * log_odds(rows))).astype(np.int64)

    train_x, train_y = labelled(1000)
    x, y = labelled(audited)
    train_x[:, NAMES.index(PLANTED)] = np.where(rng.random(1000) < leak, train_y, 1 - train_y)
    return TableData(
        name="demo-screening",
        schema=Schema(NAMES),
        classes=("STOP", "GO"),
        target=1,
        train_x=train_x,
        train_y=train_y,
        x=x,
        y=y,
        ids=tuple(str(row) for row in range(audited)),
        ratings=np.clip(np.round(1.5 * true_importances(x, train_x)), -3, 3) + 0.0,
        synthetic=True,
        ratings_name="synthetic ratings",
    )
