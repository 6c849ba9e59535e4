"""What every tabular model offers, whoever trained it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from xaicore.cache import Arrays, digest
from xaicore.errors import InputError, NotApplicable
from xaicore.tabular.dataset import Indices, Matrix, row_keys

if TYPE_CHECKING:
    from xaicore.tabular.models.network import Network
    from xaicore.tabular.models.trees import Ensemble


class TableModel(ABC):
    """A classifier over coded rows. `digest` changes whenever its behaviour can."""

    name: str

    @property
    @abstractmethod
    def digest(self) -> str: ...

    @abstractmethod
    def predict(self, x: Matrix) -> Matrix:
        """Coded rows (n, d) to probabilities (n, classes), in the order of the table's classes."""

    def parts(self, x: Matrix) -> list[tuple[Indices, "TableModel"]]:
        """Indices into `x`, each with the model that answers for those rows."""
        return [(np.arange(len(x)), self)]

    def randomised(self, seed: int) -> "TableModel | None":
        """The same architecture with what it learned destroyed, where that is possible."""
        return None

    def placed(self, device: str) -> "TableModel":
        """The model, predicting on the named device if it is a torch model."""
        return self

    def ensemble(self) -> "Ensemble":
        """The model as a sum of decision trees."""
        raise NotApplicable(f"it needs a tree ensemble, and {self.name} isn't one")

    def network(self) -> "Network":
        """The model as a torch module."""
        raise NotApplicable(f"it needs gradients, and {self.name} isn't a torch network")

    def arrays(self) -> Arrays:
        """Everything that a model file has to hold."""
        raise InputError(f"xaicore didn't train {self.name}. Save it with its own library.")


@dataclass(frozen=True, eq=False)
class CrossFitted(TableModel):
    """A model trained on ratings, which never answers for a row whose rating it saw.

    `final` saw every rating and answers for new rows. The row whose key is `seen[i]` goes to
    `folds[fold_of[i]]`, which was trained without its rating.
    """

    name: str
    final: TableModel
    folds: tuple[TableModel, ...]
    seen: NDArray[np.uint64]  # sorted
    fold_of: Indices

    @cached_property
    def digest(self) -> str:
        return digest([m.digest for m in (self.final, *self.folds)], self.seen, self.fold_of)

    def parts(self, x: Matrix) -> list[tuple[Indices, TableModel]]:
        keys = row_keys(x)
        place = np.searchsorted(self.seen, keys).clip(max=len(self.seen) - 1)
        fold = np.where(self.seen[place] == keys, self.fold_of[place], len(self.folds))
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
        return {"seen": self.seen, "fold_of": self.fold_of, **nested}
