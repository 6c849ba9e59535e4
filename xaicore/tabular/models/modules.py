"""A user's torch module as a tabular model."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from xaicore.cache import digest
from xaicore.errors import InputError
from xaicore.tabular.dataset import Indices, Matrix
from xaicore.tabular.models.network import Network, as_columns


def wrap_module(module: nn.Module, name: str, order: Indices, probe: Matrix) -> Network:
    """Works on a copy. Outputs count as probabilities if they look so on every `probe` row."""
    body = copy.deepcopy(module).cpu().float().eval()
    ends_in_softmax = isinstance(body, nn.Sequential) and isinstance(
        body[-1], nn.Softmax | nn.LogSoftmax
    )
    if isinstance(body, nn.Sequential) and ends_in_softmax:
        body = body[:-1]  # put back later, in a form that DeepSHAP can follow
    with torch.no_grad():
        scores = as_columns(body(torch.tensor(probe, dtype=torch.float32))).numpy()
    if scores.shape[1] not in (1, len(order)):
        raise InputError(
            f"{name} has {scores.shape[1]} outputs, but the table has {len(order)} classes. "
            "Use the labels that it was trained on."
        )
    bounded = scores.min() >= 0 and scores.max() <= 1
    probabilities = bounded and (scores.shape[1] == 1 or np.allclose(scores.sum(1), 1, atol=1e-4))
    identity = digest(repr(module), scores, order)
    network = Network(name, body, None, ends_in_softmax or not probabilities, identity)
    if (order == np.arange(len(order))).all():
        return network
    return replace(network, body=_Reordered(body, order.tolist(), network.logits))


class _Reordered(nn.Module):
    def __init__(self, body: nn.Module, order: list[int], logits: bool) -> None:
        super().__init__()
        self.body, self.order, self.logits = body, order, logits

    def forward(self, inputs: Tensor) -> Tensor:
        scores = as_columns(self.body(inputs))
        if scores.shape[1] > 1:
            return scores[:, self.order]
        return -scores if self.logits else 1 - scores
