"""A table to audit: training rows, the rows to explain, and the ratings of those rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaicore.cache import digest
from xaicore.tables import ROW_POSITION

Matrix = NDArray[np.float64]
Indices = NDArray[np.int64]

BACKGROUND_ROWS = 100
UNKNOWN_LABEL = -1


@dataclass(frozen=True)
class Schema:
    """The original columns. In a coded row a category is its index and NaN is a missing value."""

    names: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def categorical(self) -> NDArray[np.bool_]:
        return np.array([name in self.categories for name in self.names])

    def decode(self, rows: Matrix) -> pd.DataFrame:
        """Coded rows (n, d) as the user wrote them, with categories as text."""
        frame = pd.DataFrame(rows, columns=list(self.names))
        for name, levels in self.categories.items():
            codes = frame[name].fillna(len(levels)).to_numpy().astype(int)
            frame[name] = np.array([*levels, np.nan], dtype=object)[codes]
        return frame

    def encode(self, frame: pd.DataFrame) -> Matrix:
        """The inverse of `decode`."""
        coded = frame[list(self.names)].copy()
        for name, levels in self.categories.items():
            coded[name] = coded[name].map({level: code for code, level in enumerate(levels)})
        return np.ascontiguousarray(coded.to_numpy(dtype=np.float64, na_value=np.nan))


@dataclass(frozen=True, eq=False)
class TableData:
    """Everything about a table that an audit needs.

    Labels index `classes`, with UNKNOWN_LABEL for an audited row that has none. Attributions
    explain the probability of `classes[target]`, the class that positive ratings speak for.
    `ratings` is (n, d) with NaN for "not rated"; unsigned ratings give importance only.
    `raters` is (raters, n, d) when several people rated, and `ratings` is then their mean.
    `notes` tell the reader of the audit how the files were understood, and `ratings_name`
    is what its sentences call the ratings.
    """

    name: str
    schema: Schema
    classes: tuple[str, ...]
    target: int
    train_x: Matrix
    train_y: Indices
    x: Matrix
    y: Indices
    ids: tuple[str, ...]
    ratings: Matrix | None = None
    signed: bool = True
    raters: Matrix | None = None
    synthetic: bool = False
    ratings_name: str = "ratings"
    test_x: NDArray[np.floating] | None = None
    test_y: Indices | None = None
    notes: tuple[str, ...] = ()
    id_column: str = ROW_POSITION

    @cached_property
    def training_digest(self) -> str:
        """Covers what a model trained on this table depends on."""
        columns = [self.schema.names, dict(self.schema.categories)]
        return digest(columns, self.classes, self.train_x, self.train_y)

    @cached_property
    def digest(self) -> str:
        audited = (self.x, self.y, self.ids, self.ratings, self.raters, self.test_x, self.test_y)
        return digest(self.training_digest, self.target, self.signed, self.synthetic, *audited)

    @cached_property
    def groups(self) -> Indices:
        """One number for each audited row, shared by rows with the same values."""
        return pd.factorize(row_keys(self.x))[0]

    def background(self, seed: int) -> Matrix:
        """The seeded training rows that stand for "feature absent"."""
        size = min(BACKGROUND_ROWS, len(self.train_x))
        return self.train_x[np.random.default_rng(seed).choice(len(self.train_x), size, False)]


def row_keys(rows: Matrix) -> NDArray[np.uint64]:
    """A hash of each row's values, equal for equal rows."""
    canonical = np.where(np.isnan(rows), np.nan, rows + 0.0)  # one NaN, one zero
    return pd.util.hash_pandas_object(pd.DataFrame(canonical), index=False).to_numpy()
