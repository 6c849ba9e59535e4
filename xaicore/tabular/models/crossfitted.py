"""A model trained on ratings, which never answers for a row whose rating it saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaicore.cache import Arrays, digest
from xaicore.tabular.dataset import Indices, Matrix, TableData, row_keys
from xaicore.tabular.models.base import TableModel

if TYPE_CHECKING:
    from xaicore.tabular.models.network import Network
    from xaicore.tabular.models.trees import Ensemble

Keys = NDArray[np.uint64]
ROUTES = ("seen", "fold_of", "seen_ratings", "fold_of_rating")


def rating_keys(data: TableData) -> Keys:
    """A hash of each row's id and rating, which outlasts a rounding of the row's values."""
    ratings = np.full(data.x.shape, np.nan) if data.ratings is None else data.ratings
    by_name = ratings[:, np.argsort(data.schema.names)]
    return row_keys(by_name) ^ pd.util.hash_array(np.array(data.ids, dtype=object))


def routes(keys: Keys, folds: Indices) -> tuple[Keys, Indices]:
    """The distinct keys, sorted, each with the fold of its first occurrence."""
    distinct, first = np.unique(keys, return_index=True)
    return distinct, folds[first]


def _look_up(keys: Keys, known: Keys, folds: Indices, otherwise: Indices | int) -> Indices:
    if not len(known):
        return np.full(len(keys), otherwise)
    place = np.searchsorted(known, keys).clip(max=len(known) - 1)
    return np.where(known[place] == keys, folds[place], otherwise)


@dataclass(frozen=True, eq=False)
class CrossFitted(TableModel):
    """`final` saw every rating and answers for new rows.

    The row whose key is `seen[i]` goes to `folds[fold_of[i]]`, which was trained without its
    rating. `seen_ratings` and `fold_of_rating` do the same for `rating_keys`.
    """

    name: str
    final: TableModel
    folds: tuple[TableModel, ...]
    seen: Keys
    fold_of: Indices
    seen_ratings: Keys
    fold_of_rating: Indices

    def recognising(
        self, data: TableData, recode: Callable[[Matrix], Matrix] | None
    ) -> "CrossFitted":
        """The model, knowing its rated rows in a table that was saved or coded otherwise."""
        new = len(self.folds)
        fold = _look_up(rating_keys(data), self.seen_ratings, self.fold_of_rating, new)
        fold = _look_up(
            row_keys(recode(data.x) if recode else data.x), self.seen, self.fold_of, fold
        )
        keys, fold = row_keys(data.x)[fold < new], fold[fold < new]
        if recode is None:
            keys, fold = np.r_[self.seen, keys], np.r_[self.fold_of, fold]
        seen, fold_of = routes(keys, fold)
        return replace(self, seen=seen, fold_of=fold_of)

    @cached_property
    def digest(self) -> str:
        return digest([m.digest for m in (self.final, *self.folds)], self.seen, self.fold_of)

    def parts(self, x: Matrix) -> list[tuple[Indices, TableModel]]:
        fold = _look_up(row_keys(x), self.seen, self.fold_of, len(self.folds))
        models = (*self.folds, self.final)
        return [(np.flatnonzero(fold == number), models[number]) for number in np.unique(fold)]

    def predict(self, x: Matrix) -> Matrix:
        parts = self.parts(x)
        if not parts:
            return self.final.predict(x)
        order = np.argsort(np.concatenate([rows for rows, _ in parts]))
        return np.vstack([model.predict(x[rows]) for rows, model in parts])[order]

    def randomised(self, seed: int) -> TableModel | None:
        return self.final.randomised(seed)

    def ensemble(self) -> "Ensemble":
        return self.final.ensemble()

    def network(self) -> "Network":
        return self.final.network()

    def arrays(self) -> Arrays:
        members = enumerate((self.final, *self.folds))
        nested = {f"{n}/{key}": array for n, m in members for key, array in m.arrays().items()}
        return nested | {name: getattr(self, name) for name in ROUTES}
