"""Tree ensembles as flat arrays: one form for every library's trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from xaicore.cache import Arrays, digest
from xaicore.tabular.batching import slices
from xaicore.tabular.compiled import kernel, spread
from xaicore.tabular.dataset import Indices, Matrix, TableData
from xaicore.tabular.models.base import TableModel

LEAF = -1
NUMERIC = -1
_PREDICT_ROWS = 512


class Nodes(NamedTuple):
    """The nodes of many trees, end to end.

    A row goes left if its `feature` is at most `threshold`, or, where `category_set` isn't
    NUMERIC, if `members[category_set, code]` holds. `cover` is the training weight of a node,
    and `value` (nodes, classes) is what a leaf adds to each class.
    """

    roots: NDArray[np.int32]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    category_set: NDArray[np.int32]
    members: NDArray[np.bool_]
    cover: NDArray[np.float64]
    value: NDArray[np.float64]


class Tree(NamedTuple):
    """One tree, numbered from its root. `categories` gives the codes that a node sends left."""

    left: NDArray[Any]
    right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]
    missing_left: NDArray[Any]
    cover: NDArray[Any]
    value: NDArray[Any]
    categories: dict[int, Sequence[int]]


def join(trees: Sequence[Tree]) -> Nodes:
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    sets = {
        root + node: codes
        for root, tree in zip(roots, trees, strict=True)
        for node, codes in tree.categories.items()
    }
    category_set = np.full(sum(sizes), NUMERIC, np.int32)
    category_set[list(sets)] = np.arange(len(sets))
    widest = max((max(codes, default=0) for codes in sets.values()), default=0)
    members = np.zeros((len(sets), widest + 1), bool)
    for row, codes in zip(members, sets.values(), strict=True):
        row[list(codes)] = True

    def stacked(name: str, dtype: type) -> NDArray[Any]:
        return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype, order="C")

    left, right = stacked("left", np.int32), stacked("right", np.int32)
    splits, shift = left != LEAF, np.repeat(roots, sizes).astype(np.int32)
    return Nodes(
        roots.astype(np.int32),
        np.where(splits, left + shift, LEAF),
        np.where(splits, right + shift, LEAF),
        np.where(splits, stacked("feature", np.int32), 0),
        stacked("threshold", np.float64),
        stacked("missing_left", np.bool_),
        category_set,
        members,
        stacked("cover", np.float64),
        stacked("value", np.float64),
    )


def check_links(
    roots: NDArray[Any], left: NDArray[Any], right: NDArray[Any], feature: NDArray[Any], width: int
) -> None:
    """Raise ValueError unless every walk from a root ends in a leaf and reads inside a row."""
    splits = left != LEAF
    entered = np.concatenate([roots, left[splits], right[splits]])
    if not (
        len(roots)
        and entered.min() >= 0
        and entered.max() < len(left)
        and np.bincount(entered).max() == 1
        and ((feature[splits] >= 0) & (feature[splits] < width)).all()
    ):
        raise ValueError("a tree has node indices that don't form a tree over its columns")


def as_float32(x: Matrix) -> Matrix:
    """Values as scikit-learn's trees and XGBoost see them."""
    return x.astype(np.float32).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees over `encode(rows)`, whose column j is made from the original column `owner[j]`.

    Leaves add up to probabilities, or, from `margin` (one for each class), to log-odds.
    """

    nodes: Nodes
    owner: Indices
    encode: Callable[[Matrix], Matrix] = as_float32
    margin: NDArray[np.float64] | None = None

    @cached_property
    def depth(self) -> int:
        level, depth = self.nodes.roots, 0
        while len(level := level[self.nodes.left[level] != LEAF]):
            level = np.concatenate([self.nodes.left[level], self.nodes.right[level]])
            depth += 1
        return depth

    def raw(self, x: Matrix) -> Matrix:
        """Probabilities or log-odds (n, classes)."""
        total = np.zeros((len(x), self.nodes.value.shape[1]))

        def add(rows: slice) -> None:
            _add_leaves(self.nodes, np.ascontiguousarray(self.encode(x[rows])), total[rows])

        list(spread(add, slices(len(x), _PREDICT_ROWS)))
        return total if self.margin is None else total + self.margin

    def predict(self, x: Matrix) -> Matrix:
        return self.raw(x).clip(0, 1) if self.margin is None else expit(self.raw(x))


@dataclass(frozen=True, eq=False)
class Forest(TableModel):
    """A model that is nothing but its trees. `origin` identifies another library's model."""

    name: str
    trees: Ensemble
    origin: str = ""

    @cached_property
    def digest(self) -> str:
        return digest(self.origin, *self.trees.nodes)

    def predict(self, x: Matrix) -> Matrix:
        return self.trees.predict(x)

    def ensemble(self) -> Ensemble:
        return self.trees

    def arrays(self) -> Arrays:
        return super().arrays() if self.origin else self.trees.nodes._asdict()

    @classmethod
    def from_arrays(cls, name: str, arrays: Arrays, data: TableData) -> "Forest":
        """The inverse of `arrays`. Kernels don't check bounds, so a file's indices are checked."""
        nodes = Nodes(*(arrays[field] for field in Nodes._fields))
        width, count = len(data.schema.names), len(nodes.left)
        check_links(nodes.roots, nodes.left, nodes.right, nodes.feature, width)
        columns = (nodes.threshold, nodes.missing_left, nodes.category_set, nodes.cover)
        if (
            any(column.shape != (count,) for column in columns)
            or nodes.value.shape != (count, len(data.classes))
            or (nodes.category_set != NUMERIC).any()
        ):
            raise ValueError("the arrays of its trees don't fit together")
        return cls(name, Ensemble(nodes, np.arange(width)))

    def randomised(self, seed: int) -> "Forest":
        """Leaf values change places at random; the splits stay."""
        nodes = self.trees.nodes
        value = nodes.value.copy()
        value[nodes.left == LEAF] = np.random.default_rng(seed).permutation(
            value[nodes.left == LEAF]
        )
        return replace(self, trees=replace(self.trees, nodes=nodes._replace(value=value)))


@kernel
def in_category_set(members: NDArray[np.bool_], category_set: int, code: float) -> bool:
    return 0 <= code < members.shape[1] and members[category_set, int(code)]


@kernel
def _add_leaves(nodes: Nodes, rows: Matrix, total: Matrix) -> None:
    """All rows go down a tree a level at a time, which leaves no branch to mispredict."""
    _, left, right, feature, threshold, missing_left, category_set, members, _, value = nodes
    at, moving = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    for root in nodes.roots:
        for row in range(len(rows)):
            at[row], moving[row] = root, row
        count = np.int64(len(rows) if left[root] != LEAF else 0)
        while count:
            still = np.uint64(0)
            for place in range(count):
                row = moving[place]
                node = at[row]
                cell = rows[row, np.uint32(feature[node])]
                goes_left = cell <= threshold[node]
                if np.isnan(cell):
                    goes_left = missing_left[node]
                elif len(members) and category_set[node] != NUMERIC:
                    goes_left = in_category_set(members, category_set[node], cell)
                child = np.uint32(right[node] + goes_left * (left[node] - right[node]))
                at[row], moving[still] = child, row
                still += np.uint64(left[child] != LEAF)
            count = np.int64(still)
        for column in range(total.shape[1]):
            for row in range(len(rows)):
                total[row, column] += value[at[row], column]
