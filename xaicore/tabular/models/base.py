"""What every tabular model offers, whoever trained it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from xaicore.cache import Arrays
from xaicore.errors import InputError, NotApplicable
from xaicore.tabular.dataset import Indices, Matrix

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
