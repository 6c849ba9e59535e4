"""Tests of explainers and models that need no ratings, on a sample of the audited rows."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from xaicore.audit.result import Floats
from xaicore.audit.statistics import estimate, one_of_each_group
from xaicore.tabular.dataset import Indices, Matrix, TableData
from xaicore.tabular.distances import Rows, cosine
from xaicore.tabular.models import TableModel

CHECKED_ROWS = 60
PERMUTED_ROWS = 1000
_CURVE_STEPS = 10
_REPLACEMENTS = 6
_RANDOM_ORDERS = 4
_PERMUTATIONS = 3
_NUDGE = 0.02


def predict_variants(model: TableModel, rows: Matrix, variants: Matrix) -> Matrix:
    """Probabilities (n, v, classes) of variants (n, v, d), by the model that answers for each row.

    A changed row is unknown to a guided model, which would hand it to a fold that saw the rating.
    """
    parts = [
        (indices, member.predict(variants[indices].reshape(-1, rows.shape[1])))
        for indices, member in model.parts(rows)
    ]
    answers = np.empty((*variants.shape[:2], parts[0][1].shape[1]))
    for indices, probabilities in parts:
        answers[indices] = probabilities.reshape(len(indices), variants.shape[1], -1)
    return answers


def predict(model: TableModel, rows: Matrix) -> Matrix:
    return predict_variants(model, rows, rows[:, None])[:, 0]


def faithfulness(
    model: TableModel,
    rows: Matrix,
    attributions: Mapping[str, Matrix],
    data: TableData,
    *,
    seed: int,
) -> tuple[dict[tuple[str, str], Floats], pd.DataFrame]:
    """Each explainer's deletion and insertion gains by row, and the mean curves.

    Features take background values in the order of their attribution. The curves follow the
    probability of the side that the row leans to, compared with the background.
    """
    rng = np.random.default_rng(seed)
    count, width = rows.shape
    background = data.background(seed)
    stand_ins = background[rng.integers(len(background), size=(count, 1, _REPLACEMENTS))]
    steps = np.unique(np.linspace(0, width, _CURVE_STEPS + 1).round().astype(int))

    def curve(kept: np.ndarray) -> Matrix:
        variants = np.where(kept[:, :, None], rows[:, None, None], stand_ins)
        answers = predict_variants(model, rows, variants.reshape(count, -1, width))
        return answers[..., data.target].reshape(count, -1, _REPLACEMENTS).mean(axis=2)

    ends = curve(np.broadcast_to(np.array([True, False])[:, None], (count, 2, width)))
    leans_to_target = (ends[:, 0] >= ends[:, 1])[:, None]

    def curves(values: Matrix) -> Matrix:
        """Deletion and insertion, (2, n, steps). Ties are broken at random, not by column."""
        support = np.where(leans_to_target, values, -values)
        places = np.lexsort((rng.random(values.shape), -support)).argsort(axis=1)
        top = places[:, None] < steps[:, None]
        both = np.stack([curve(~top), curve(top)])
        return np.where(leans_to_target, both, 1 - both)

    drawn = {name: curves(values) for name, values in attributions.items()}
    at_random = np.mean([curves(np.zeros(rows.shape)) for _ in range(_RANDOM_ORDERS)], axis=0)
    gains = {}
    for name, both in drawn.items():
        deleted, inserted = np.trapezoid(both - at_random, steps / width)
        gains[name, "deletion"], gains[name, "insertion"] = -deleted, inserted
    points = [
        (model.name, name, kind, step / width, probability)
        for name, both in (drawn | {"baseline-random": at_random}).items()
        for kind, means in zip(("deletion", "insertion"), both.mean(axis=1), strict=True)
        for step, probability in zip(steps, means, strict=True)
    ]
    return gains, pd.DataFrame(
        points, columns=["model", "explainer", "curve", "share", "probability"]
    )


def nudged(rows: Matrix, data: TableData, *, seed: int) -> Matrix | None:
    """The rows with a little noise on their continuous columns; None if there are none."""
    train = pd.DataFrame(data.train_x[:10_000])
    continuous = (train.nunique() > 10).to_numpy() & ~data.schema.categorical
    if not continuous.any():
        return None
    spread = (train.quantile(0.75) - train.quantile(0.25)).fillna(0).to_numpy() * continuous
    moved = rows + _NUDGE * spread * np.random.default_rng(seed).standard_normal(rows.shape)
    whole = (train.fillna(0) % 1 == 0).all().to_numpy()
    return np.where(whole, moved.round(), moved)


def stability(
    model: TableModel,
    rows: Matrix,
    values: Matrix,
    explain: Callable[[TableModel, Matrix, int], Matrix],
    *,
    nudged_rows: Matrix | None,
    randomised: TableModel | None,
    seed: int,
) -> dict[str, Floats]:
    """Cosine similarity of `values` to the explanations under each change, by row."""
    changed = {"reseeded": explain(model, rows, seed + 1)}
    if nudged_rows is not None:
        changed["perturbed"] = np.empty(rows.shape)
        for indices, member in model.parts(rows):
            changed["perturbed"][indices] = explain(member, nudged_rows[indices], seed)
    if randomised is not None:
        changed["randomised"] = explain(randomised, rows, seed)
    return {check: 1 - 2 * cosine(Rows(values), Rows(other)) for check, other in changed.items()}


def permutation_effects(model: TableModel, data: TableData, *, seed: int) -> pd.DataFrame:
    """The share of decisions that change when one feature is shuffled between rows."""
    rng = np.random.default_rng(seed)
    rows = data.x[one_of_each_group(data.groups, PERMUTED_ROWS, seed=seed)]
    before = predict(model, rows)
    found = []
    for column, feature in enumerate(data.schema.names):
        variants = np.repeat(rows[:, None], _PERMUTATIONS, axis=1)
        variants[:, :, column] = rng.permuted(variants[:, :, column], axis=0)
        after = predict_variants(model, rows, variants)
        differs = after.argmax(axis=2) != before.argmax(axis=1)[:, None]
        changed = estimate(differs.ravel(), np.repeat(np.arange(len(rows)), _PERMUTATIONS))
        shift = np.abs(after - before[:, None])[..., data.target].mean()
        found.append((model.name, feature, *changed.figures, changed.n, shift))
    columns = ["model", "feature", "changed", "ci_low", "ci_high", "n", "probability_shift"]
    return pd.DataFrame(found, columns=columns)


def checked_sample(data: TableData, *, seed: int) -> Indices:
    return one_of_each_group(data.groups, CHECKED_ROWS, seed=seed)
