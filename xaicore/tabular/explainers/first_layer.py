"""Valuing coalitions for a network whose first layer is linear, without building the mixed rows.

That layer's output for a mix is its output for the reference row plus one fixed step for each
column taken from the row, so all coalitions of a pair are one matrix product.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from xaicore.tabular.batching import slices
from xaicore.tabular.dataset import Indices, Matrix
from xaicore.tabular.models.network import BATCH_ROWS, Network


def evaluator(network: Network, target: int) -> Callable[..., Matrix] | None:
    """`network` must be the caller's own copy."""
    body = network.body
    if type(body) is not nn.Sequential or type(first := body[0]) is not nn.Linear:
        return None
    for layer in body:
        if type(layer) is nn.ReLU:
            layer.inplace = True
    rest = body[1:]

    @torch.no_grad()
    def evaluate(
        rows: Matrix, others: Matrix, columns: Indices, masks: NDArray[np.bool_]
    ) -> Matrix:
        starts = network.inputs(others)
        moves = (network.inputs(rows) - starts)[:, :, None] * first.weight.T
        steps = network.by_column(moves, rows.shape[1])[np.arange(len(rows))[:, None], columns]
        steps = torch.cat([steps, first(starts)[:, None]], 1)
        both = np.stack([masks, ~masks], 1).reshape(-1, masks.shape[1])
        taken = starts.new_tensor(np.column_stack([both, np.ones(len(both), bool)]))
        scores = [
            rest((taken @ steps[pairs]).flatten(end_dim=1))
            for pairs in slices(len(rows), BATCH_ROWS // len(both))
        ]
        return network.probabilities(torch.cat(scores))[:, target].reshape(len(rows), len(masks), 2)

    return evaluate
