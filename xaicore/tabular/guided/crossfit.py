"""Cross-fitting: each rated row is answered by a model that never saw its rating."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
import pandas as pd

from xaicore.cache import cached_bytes, digest
from xaicore.progress import Progress
from xaicore.tabular.dataset import UNKNOWN_LABEL, Indices, Matrix, TableData, row_keys
from xaicore.tabular.distances import distances
from xaicore.tabular.explainers import explain
from xaicore.tabular.guided.lesson import Lesson
from xaicore.tabular.models import TableModel, stored
from xaicore.tabular.models.crossfitted import CrossFitted, rating_keys, routes
from xaicore.tabular.models.splitting import split_off

FOLDS = 5
TOLERANCE = 0.01
MOST_TO_EXPLAIN = 500
_RECIPE_VERSION = 1


@dataclass(frozen=True, eq=False)
class Fitted:
    """`by_weight` holds a model for every weight, and `chosen` the weight of each fold."""

    twin: TableModel
    guided: TableModel
    by_weight: dict[float, TableModel]
    chosen: list[float]
    irrelevant: tuple[int, ...]


def rated_rows(data: TableData) -> Indices:
    if data.ratings is None:
        return np.zeros(0, np.int64)
    return np.flatnonzero(~np.isnan(data.ratings).all(1))


def _folds(groups: Indices, rng: np.random.Generator) -> Indices:
    """A fold for each row, the same for duplicates."""
    numbers, distinct = pd.factorize(groups)
    return rng.permutation(len(distinct))[numbers] % FOLDS


def cross_fit(
    kind: str, lesson: Lesson, weights: Sequence[float], explainer: str, progress: Progress
) -> Fitted:
    """Train the twin and the guided models of `kind`; `explainer` judges the weights."""
    data, rng = lesson.data, np.random.default_rng(lesson.seed)
    training, spare = split_off(data.train_y, rng)
    kept = replace(data, train_x=data.train_x[training], train_y=data.train_y[training])
    lesson = replace(lesson, data=replace(kept, raters=None, test_x=None, test_y=None))
    rated = rated_rows(data) if lesson.follow or not lesson.chosen else np.zeros(0, np.int64)
    fold_of, name = _folds(data.groups[rated], rng), f"{kind}-guided"
    folds = range(FOLDS if len(rated) else 1)
    fits, total = 0, 2 + len(folds) * (len(weights) + 1)

    def fit(rows: Indices, weight: float, called: str = name) -> TableModel:
        nonlocal fits
        fits += 1
        progress((fits - 1) / total, f"Training model {fits} of {total}")
        return _cached_fit(kind, lesson.on(rows), weight, called)

    twin = fit(rated[:0], 0, kind)
    candidates, chosen, members = [], [], []
    for fold in folds:
        allowed = rated[fold_of != fold]
        judged = _folds(data.groups[allowed], rng) == 0
        candidates.append({weight: fit(allowed[~judged], weight) for weight in weights})
        judges = lesson.on(allowed[judged])
        spare_rows = data.train_x[spare], data.train_y[spare]
        chosen.append(_choose(candidates[-1], twin, judges, spare_rows, explainer))
        members.append(fit(allowed, chosen[-1]))
    final = fit(rated, sorted(chosen)[len(chosen) // 2])
    by_values = routes(row_keys(data.x[rated]), fold_of)
    by_rating = routes(rating_keys(data)[rated], fold_of)

    def routed(models: Sequence[TableModel]) -> TableModel:
        if not len(rated):
            return models[0]
        return CrossFitted(name, final, tuple(models), *by_values, *by_rating)

    by_weight = {weight: routed([fold[weight] for fold in candidates]) for weight in weights}
    irrelevant = lesson.on(rated).irrelevant
    return Fitted(twin, routed(members), {0: twin, **by_weight}, chosen, irrelevant)


def _cached_fit(kind: str, lesson: Lesson, weight: float, name: str) -> TableModel:
    """Each fit is cached, so an interrupted run resumes."""
    data, module = lesson.data, {"mlp": "network", "forest": "forest"}[kind]
    seen = data.digest if lesson.follow and weight else data.training_digest
    remedy = (weight, lesson.follow, lesson.irrelevant) if weight else None
    key = digest("guided", _RECIPE_VERSION, kind, seen, remedy, lesson.seed, lesson.steps)

    def train() -> bytes:
        return stored.to_bytes(import_module(f"{__package__}.{module}").fit(lesson, weight), data)

    return stored.from_bytes(cached_bytes(key, train), data, name)


def _choose(
    candidates: dict[float, TableModel],
    twin: TableModel,
    judges: Lesson,
    spare: tuple[Matrix, Indices],
    explainer: str,
) -> float:
    """The weight that agrees best with the `judges`' ratings, at no real cost in accuracy.

    A weight may lose TOLERANCE of all rows, and of those outside the target class, against the
    twin. If none keeps to that, the one that comes closest wins.
    """
    data = judges.data
    labelled = data.y != UNKNOWN_LABEL
    x, y = np.vstack([spare[0], data.x[labelled]]), np.r_[spare[1], data.y[labelled]]

    def errors(model: TableModel) -> Matrix:
        wrong = model.predict(x).argmax(1) != y
        others = wrong[y != data.target]
        return np.array([wrong.mean(), others.sum() / max(len(others), 1)])

    allowed = errors(twin) + TOLERANCE

    def demerit(weight: float) -> tuple[float, float, float]:
        model, distance = candidates[weight], 0.0
        if judges.follow:
            rows, ratings = data.x[:MOST_TO_EXPLAIN], judges.ratings[:MOST_TO_EXPLAIN]
            found = explain(model, explainer, rows, data, device=judges.device, cache=False)
            distance = distances(found.values, ratings, signed=data.signed)["cosine"].mean()
        return float((errors(model) - allowed).clip(0).sum()), distance, -weight

    return min(candidates, key=demerit)
