"""Coded rows as the inputs of a network."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xaicore.tabular.compiled import kernel
from xaicore.tabular.dataset import Indices, Matrix, TableData

NUMBER, MISSING = -2, -1
MOST_LEVELS = 64  # rarer categories share the all-zero code, so an id column stays narrow


class Encoding(NamedTuple):
    """Input j is made from the column `owner[j]`.

    Where `level` is NUMBER it is (value - centre) / scale, and 0 if missing. Otherwise it is 1
    if the value is that category, or for MISSING if there is no value.
    """

    owner: Indices
    level: Indices
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]

    def __call__(self, x: Matrix) -> NDArray[np.float32]:
        """Coded rows (n, d) to inputs (n, inputs)."""
        inputs = np.empty((len(x), len(self.owner)), np.float32)
        _encode(np.require(x, np.float64, ["C", "W"]), *self, inputs)
        return inputs


def fit_encoding(data: TableData, *, standardise: bool) -> Encoding:
    inputs: list[tuple[int, int, float, float]] = []
    for owner, column in enumerate(data.train_x.T):
        present = column[~np.isnan(column)]
        if data.schema.names[owner] in data.schema.categories:
            levels, counts = np.unique(present.astype(int), return_counts=True)
            common = levels[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
            inputs += [(owner, level, 0, 1) for level in common]
        elif standardise and len(present):
            spread = present.std() if np.ptp(present) else max(abs(present[0]), 1)
            inputs.append((owner, NUMBER, present.mean(), spread))
        else:
            inputs.append((owner, NUMBER, 0, 1))
        if len(present) < len(column):
            inputs.append((owner, MISSING, 0, 1))
    owners, kinds, centres, scales = np.array(inputs, np.float64).T.copy()
    return Encoding(owners.astype(np.int64), kinds.astype(np.int64), centres, scales)


@kernel
def _encode(
    x: Matrix, owner: Indices, level: Indices, centre: Matrix, scale: Matrix, inputs: Matrix
) -> None:
    for start in range(0, len(x), 128):  # a block of rows stays in the cache for every column
        rows, block = x[start : start + 128], inputs[start : start + 128]
        for j in range(len(owner)):
            column, kind, shift, factor = np.uint64(owner[j]), level[j], centre[j], 1 / scale[j]
            for row in range(len(rows)):
                cell = rows[row, column]
                if kind == NUMBER:
                    block[row, j] = 0 if np.isnan(cell) else (cell - shift) * factor
                else:
                    block[row, j] = np.isnan(cell) if kind == MISSING else cell == kind
