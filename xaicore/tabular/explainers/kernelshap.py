"""KernelSHAP for any model, as one small game for each pair of a row and a reference row.

Only the columns where the two differ play, so many games are small enough to solve exactly, and
the errors of the others average out over the reference rows.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from xaicore.errors import NotApplicable
from xaicore.tabular.batching import slices
from xaicore.tabular.compiled import kernel, one_blas_thread
from xaicore.tabular.dataset import Indices, Matrix
from xaicore.tabular.explainers import treeshap
from xaicore.tabular.explainers.base import Estimate, Task
from xaicore.tabular.explainers.coalitions import Design, design

ALWAYS_EXACT = 11  # shap enumerates a row in which at most this many columns vary
# Evaluations for a reference row that stands for 1% of the reference, and the most for any.
# Both are measured to give less error than shap's 2,048 for every reference row.
BUDGET, NETWORK_BUDGET = (640, 2048), (480, 4096)
_CELLS_AT_ONCE = 2_000_000

# Rows (p, d), their reference rows (p, d), each pair's players (p, k) and coalitions (h, k),
# to the worth of each coalition and of its complement (p, h, 2).
Evaluate = Callable[[Matrix, Matrix, Indices, NDArray[np.bool_]], Matrix]


def kernel_shap(task: Task) -> Estimate:
    with suppress(NotApplicable):
        if task.model.ensemble().margin is None:
            return treeshap.interventional(task)  # the same game, solved exactly
    evaluate, (least, most) = _through_first_layer(task), NETWORK_BUDGET
    if evaluate is None:
        evaluate, (least, most) = partial(_through_predict, task), BUDGET
    reference, shares = task.distinct_reference()
    budgets = (least * 2 ** np.floor(np.log2(shares * 100).clip(0))).clip(max=most)
    ends, starts = task.probability(task.rows), task.probability(reference)
    values, variance = np.zeros(task.rows.shape), np.zeros(len(task.rows))
    exact = True
    for batch in task.batches(_CELLS_AT_ONCE // 8 // reference.size):
        rows = task.rows[batch]
        differs = (rows[:, None] != reference) & ~(np.isnan(rows[:, None]) & np.isnan(reference))
        lots = np.stack([rng.random(reference.shape) for rng in task.generators(batch)])
        order = np.argsort(np.where(differs, lots, 1), axis=2)  # the players, shuffled, come first
        for plan, row, other in _games(differs, budgets.astype(np.int64)):
            exact &= not plan.leverage.any()
            columns = order[row, other, : plan.masks.shape[1]]
            worth = np.zeros((len(row), 0, 2))
            if len(plan.masks):
                worth = evaluate(rows[row], reference[other], columns, plan.masks)
            row = row + batch.start
            contrast, total = worth[..., 0] - worth[..., 1], ends[row] - starts[other]
            with one_blas_thread():
                solved, spread = plan.solve(contrast, total)
            np.add.at(values, (row[:, None], columns), solved * shares[other, None])
            np.add.at(variance, row, spread * shares[other] ** 2 / rows.shape[1])
    return Estimate(values, exact, variance, float(starts @ shares))


def _games(
    differs: NDArray[np.bool_], budgets: Indices
) -> Iterator[tuple[Design, Indices, Indices]]:
    """Pairs (row, reference row) in bounded groups that share a design."""
    players, varying = differs.sum(2), differs.any(1).sum(1, keepdims=True)
    budget = np.where(varying <= ALWAYS_EXACT, 2**ALWAYS_EXACT, np.maximum(budgets, 3 * players))
    budget = np.minimum(budget, 2 ** players.clip(max=30))
    stride = budget.max() + 1
    kinds = np.where(players > 0, players * stride + budget, 0)
    for kind in np.unique(kinds[kinds > 0]):
        count, evaluations = map(int, divmod(kind, stride))
        row, other = np.nonzero(kinds == kind)
        for pairs in slices(len(row), _CELLS_AT_ONCE // (evaluations * differs.shape[2])):
            yield design(count, evaluations), row[pairs], other[pairs]


def _through_first_layer(task: Task) -> Evaluate | None:
    try:
        network = task.model.network()
    except NotApplicable:
        return None
    from xaicore.tabular.explainers.first_layer import evaluator

    return evaluator(network.placed(task.device), task.data.target)


def _through_predict(
    task: Task, rows: Matrix, others: Matrix, columns: Indices, masks: NDArray[np.bool_]
) -> Matrix:
    mixed = np.empty((len(rows), len(masks), 2, rows.shape[1]))
    _mix(rows, others, columns, masks, mixed)
    return task.probability(mixed.reshape(-1, rows.shape[1])).reshape(mixed.shape[:3])


@kernel
def _mix(
    rows: Matrix, others: Matrix, columns: Indices, masks: NDArray[np.bool_], mixed: Matrix
) -> None:
    player = np.zeros(rows.shape[1], np.uint32)  # where the two agree, any player will do
    for pair in range(len(rows)):
        for place in range(columns.shape[1]):
            player[columns[pair, place]] = place
        for coalition in range(len(masks)):
            for column in range(rows.shape[1]):
                own, other = rows[pair, column], others[pair, column]
                present = masks[coalition, player[column]]
                mixed[pair, coalition, 0, column] = own if present else other
                mixed[pair, coalition, 1, column] = other if present else own
