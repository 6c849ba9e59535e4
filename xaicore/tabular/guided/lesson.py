"""What one guided fit is allowed to learn from."""

from dataclasses import dataclass, replace

import numpy as np

from xaicore.tabular.dataset import Indices, Matrix, TableData
from xaicore.tabular.findings import IRRELEVANT_SHARE


@dataclass(frozen=True, eq=False)
class Lesson:
    """`data` holds only the rated rows that the fit may see, so no other rating can reach it.

    The fit is to `follow` those ratings, and to `ignore` the irrelevant columns: the `chosen`
    ones, or without a choice those that its own ratings nearly always put at 0.
    """

    data: TableData
    follow: bool
    ignore: bool
    chosen: tuple[int, ...]
    seed: int
    device: str
    steps: int

    @property
    def ratings(self) -> Matrix:
        assert self.data.ratings is not None
        return self.data.ratings

    @property
    def irrelevant(self) -> tuple[int, ...]:
        if not self.ignore or self.chosen:
            return self.chosen
        given = np.count_nonzero(~np.isnan(self.ratings), axis=0)
        nearly_always = np.count_nonzero(self.ratings == 0, axis=0) >= IRRELEVANT_SHARE * given
        columns = np.flatnonzero(nearly_always & (given > 0))
        return tuple(columns.tolist()) if len(columns) < len(given) else ()

    def on(self, rows: Indices) -> "Lesson":
        """The same lesson with only these of the audited rows."""
        data = self.data
        ids = tuple(data.ids[row] for row in rows)
        some = replace(data, x=data.x[rows], y=data.y[rows], ids=ids, ratings=self.ratings[rows])
        return replace(self, data=some)
