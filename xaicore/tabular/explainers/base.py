"""What an explainer is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xaicore.progress import Progress
from xaicore.tabular.batching import slices
from xaicore.tabular.dataset import Indices, Matrix, TableData, row_keys
from xaicore.tabular.models import TableModel


@dataclass(frozen=True, eq=False)
class Attribution:
    """How much each column adds to the probability of the target class, as `values` (n, d).

    `exact` means that nothing was sampled or approximated. `error` is the root mean square
    standard error of a value, where the method can estimate it. `residual` is the mean gap
    between a row's sum and the change in probability that the sum should equal.
    Where rows share their sampling noise, `noise_groups` (n,) numbers the independent sets, and
    an interval over rows has to resample those.
    """

    values: Matrix
    engine: str
    exact: bool
    error: float | None = None
    residual: float | None = None
    noise_groups: Indices | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a method returns: `values` (n, d), and each row's mean sampling `variance` (n,).

    `base` is the probability that a row's values lead away from, if they are meant to add up.
    """

    values: Matrix
    exact: bool
    variance: Matrix | None = None
    base: float | None = None
    noise_groups: Indices | None = None


@dataclass(frozen=True, eq=False)
class Task:
    """Distinct `rows` (n, d) to explain against the `reference` rows (m, d)."""

    model: TableModel
    rows: Matrix
    reference: Matrix
    data: TableData
    seeds: tuple[int, int]
    device: str
    progress: Progress
    doing: str

    def report(self, done: float) -> None:
        self.progress(done, self.doing)

    def batches(self, size: int) -> Iterator[slice]:
        """Slices of at most `size` rows, reporting progress as each is finished."""
        for rows in slices(len(self.rows), size):
            yield rows
            self.report(rows.stop / len(self.rows))

    def probability(self, rows: Matrix) -> Matrix:
        """The probability (n,) of the target class."""
        return self.model.predict(rows)[:, self.data.target]

    def base(self) -> float:
        return float(self.probability(self.reference).mean())

    def generators(self, rows: slice = slice(None)) -> list[np.random.Generator]:
        """One for each row, seeded by its values, so that order and batch change nothing."""
        return [np.random.default_rng([*self.seeds, key]) for key in row_keys(self.rows[rows])]

    def distinct_reference(self) -> tuple[Matrix, Matrix]:
        """The distinct reference rows, and the share of the reference that each stands for."""
        keys = row_keys(self.reference)
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        return self.reference[first], counts / len(keys)


Method = Callable[[Task], Estimate]


@dataclass(frozen=True)
class Explainer:
    """An attribution method, with an implementation for each engine.

    `reference` is what "feature absent" means to it. `needs` is the view of the model that it
    works on. Only a `cacheable` explainer's results are stored, as its id fixes what it does.
    """

    id: str
    label: str
    fast: Method
    library: Method
    stochastic: bool = False
    reference: Literal["zero", "data"] = "data"
    needs: Callable[[TableModel], object] | None = None
    cacheable: bool = True
