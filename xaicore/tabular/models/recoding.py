"""A stored model on a table whose columns are in another order, or have other categories."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from xaicore.cache import digest
from xaicore.cells import name_key
from xaicore.tabular.dataset import Indices, Matrix, Schema

if TYPE_CHECKING:
    from xaicore.tabular.models.network import Network
    from xaicore.tabular.models.trees import Forest


@dataclass(frozen=True, eq=False)
class Recoding:
    """From a table's coded rows to those that a model was trained on.

    The model's column j is the table's `columns[j]`. For a category, `codes[j]` holds the model's
    code of each of the table's levels, and NaN for one that it never saw.
    """

    columns: Indices
    codes: dict[int, Matrix]

    @classmethod
    def between(cls, trained: Schema, table: Schema) -> "Recoding":
        codes = {}
        for name, levels in trained.categories.items():
            known = {name_key(level): code for code, level in enumerate(levels)}
            found = [known.get(name_key(level), np.nan) for level in table.categories[name]]
            codes[trained.names.index(name)] = np.array(found, float)
        return cls(np.array([table.names.index(name) for name in trained.names]), codes)

    def __call__(self, x: Matrix) -> Matrix:
        rows = x[:, self.columns]
        for column, codes in self.codes.items():
            present = ~np.isnan(rows[:, column])
            rows[present, column] = codes[rows[present, column].astype(int)]
        return rows

    def forest(self, model: "Forest") -> "Forest":
        encode = model.trees.encode
        trees = replace(model.trees, owner=self.columns, encode=lambda x: encode(self(x)))
        return replace(model, trees=trees, origin=digest(self.columns, *self.codes.values()))

    def network(self, model: "Network") -> "Network":
        assert model.encoding
        owner, level = model.encoding.owner, model.encoding.level.copy()
        for column, codes in self.codes.items():
            places = {code: place for place, code in enumerate(codes)}
            inputs = (owner == column) & (level >= 0)
            level[inputs] = [places.get(code, len(codes)) for code in level[inputs]]
        encoding = model.encoding._replace(owner=self.columns[owner], level=level)
        return replace(model, encoding=encoding)
