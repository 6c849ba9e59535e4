"""Valuing coalitions for a network whose first layer is linear, without building the mixed rows.

That layer's output for a mix is its output for the reference row plus one fixed step for each
column taken from the row, so all coalitions of many pairs are one matrix product.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xaicore import onednn
from xaicore.tabular.batching import slices
from xaicore.tabular.dataset import Indices, Matrix
from xaicore.tabular.models.network import BATCH_ROWS, Network


def evaluator(network: Network, target: int) -> Callable[..., Matrix] | None:
    body = network.body
    if type(body) is not nn.Sequential or type(first := body[0]) is not nn.Linear:
        return None
    if any(layer._forward_hooks or layer._forward_pre_hooks for layer in body.modules()):
        return None  # the short cut doesn't call the layers, so their hooks would not run
    rest = list(body)[1:]

    @torch.no_grad()
    def evaluate(
        rows: Matrix, others: Matrix, columns: Indices, masks: NDArray[np.bool_]
    ) -> Matrix:
        starts = network.inputs(others)
        moves = (network.inputs(rows) - starts)[:, :, None] * first.weight.T
        steps = network.by_column(moves, rows.shape[1])[np.arange(len(rows))[:, None], columns]
        steps = torch.cat([steps, first(starts)[:, None]], 1).mT.contiguous()
        both = np.stack([masks, ~masks], 1).reshape(-1, masks.shape[1])
        taken = starts.new_tensor(np.column_stack([both, np.ones(len(both), bool)]))
        scores = []
        for pairs in slices(len(rows), BATCH_ROWS // len(both)):
            values, later = _linear(taken, steps[pairs].flatten(end_dim=1), None, rest)
            values = _forward(values.view(-1, first.out_features), later)
            scores.append(values.unflatten(0, (len(both), -1)))
        worth = network.probabilities(torch.cat(scores, 1).flatten(end_dim=1))[:, target]
        return worth.reshape(len(masks), 2, len(rows)).transpose(2, 0, 1)

    return evaluate


def _forward(x: Tensor, layers: Sequence[nn.Module]) -> Tensor:
    while layers:
        layer, *layers = layers
        if type(layer) is nn.Linear:
            x, layers = _linear(x, layer.weight, layer.bias, layers)
        else:
            x = layer(x)
    return x


def _linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, following: Sequence[nn.Module]
) -> tuple[Tensor, Sequence[nn.Module]]:
    """A linear layer's output, and the layers still to run: oneDNN takes the activation along."""
    activation = onednn.ACTIVATIONS.get(type(following[0])) if following else None
    if activation and onednn.applies(x):
        return onednn.linear(x, weight, bias, activation), following[1:]
    return nn.functional.linear(x, weight, bias), following
