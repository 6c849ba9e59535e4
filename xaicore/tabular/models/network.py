"""A torch module as a tabular model."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from xaicore.cache import Arrays, digest
from xaicore.device import pick_device
from xaicore.tabular.batching import slices
from xaicore.tabular.dataset import Matrix, TableData
from xaicore.tabular.models.base import TableModel
from xaicore.tabular.models.encoding import Encoding

BATCH_ROWS = 4096  # activations of a small network stay in the CPU's cache


@dataclass(frozen=True, eq=False)
class Network(TableModel):
    """`body` maps inputs to a score for each class, or to one score for the second of two.

    Scores are logits if `logits`, else probabilities. Without an `encoding`, the inputs are the
    coded rows. `identity` tells apart modules whose code differs while their weights don't.
    """

    name: str
    body: nn.Module
    encoding: Encoding | None
    logits: bool = True
    identity: str = ""
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    @cached_property
    def digest(self) -> str:
        weights = (tensor.cpu().numpy() for tensor in self.body.state_dict().values())
        return digest(self.identity, *(self.encoding or ()), *weights)

    def network(self) -> "Network":
        return self

    def arrays(self) -> Arrays:
        if self.encoding is None:
            return super().arrays()
        weights = {key: tensor.cpu().numpy() for key, tensor in self.body.state_dict().items()}
        smooth = np.array(any(isinstance(layer, nn.SiLU) for layer in self.body.children()))
        return self.encoding._asdict() | weights | {"smooth": smooth}

    @classmethod
    def from_arrays(cls, name: str, arrays: Arrays, data: TableData) -> "Network":
        """The inverse of `arrays`. Kernels don't check bounds, so a file's indices are checked."""
        encoding = Encoding(*(arrays[field] for field in Encoding._fields))
        if len({column.shape for column in encoding}) > 1 or not np.all(
            (encoding.owner >= 0) & (encoding.owner < len(data.schema.names))
        ):
            raise ValueError("its inputs don't fit the table's columns")
        weights = {key: torch.tensor(array) for key, array in arrays.items() if "." in key}
        widths = [len(weights[f"{layer}.bias"]) for layer in range(0, len(weights), 2)]
        body = layers(
            [len(encoding.owner), *widths], torch.Generator(), smooth=bool(arrays["smooth"])
        )
        body.load_state_dict(weights)
        return cls(name, body.requires_grad_(False), encoding)

    def placed(self, device: str) -> "Network":
        """Always a copy, whose module the caller may hook or change."""
        chosen = pick_device(device)
        return replace(self, body=copy.deepcopy(self.body).to(chosen), device=chosen)

    def inputs(self, x: Matrix) -> Tensor:
        encoded = self.encoding(x) if self.encoding else x.astype(np.float32)
        return torch.from_numpy(encoded).to(self.device)

    def by_column(self, attributions: Tensor, width: int) -> Tensor:
        """Attributions of the inputs (n, inputs, ...), summed for each original column."""
        if self.encoding is None:
            return attributions
        owner = torch.from_numpy(self.encoding.owner).to(attributions.device)
        shape = (len(attributions), width, *attributions.shape[2:])
        return attributions.new_zeros(shape).index_add(1, owner, attributions)

    def probability(self, data: TableData) -> nn.Module:
        """The module from inputs to the probability (n, 1) of the target class."""
        return _Probability(self.body, data.target, len(data.classes), self.logits)

    @torch.no_grad()
    def predict(self, x: Matrix) -> Matrix:
        batches = slices(len(x), BATCH_ROWS) or [slice(0)]
        return self.probabilities(torch.cat([self.body(self.inputs(x[rows])) for rows in batches]))

    def probabilities(self, scores: Tensor) -> Matrix:
        """The body's outputs as probabilities (n, classes)."""
        scores = as_columns(scores).cpu().double()
        if scores.shape[1] > 1:
            return (scores.softmax(1) if self.logits else scores).numpy()
        second = scores.sigmoid() if self.logits else scores
        return torch.cat([1 - second, second], 1).numpy()

    def randomised(self, seed: int) -> "Network":
        """Each tensor is redrawn from a normal distribution of its own spread."""
        network, generator = self.placed(str(self.device)), torch.Generator().manual_seed(seed)
        for tensor in network.body.parameters():
            noise = torch.randn(tensor.shape, generator=generator).to(tensor)
            tensor.data = noise * tensor.data.std(correction=0)
        return network


def layers(widths: Sequence[int], generator: torch.Generator, *, smooth: bool) -> nn.Sequential:
    """ReLU layers, or SiLU if `smooth`, with torch's usual initial weights from `generator`."""
    stack: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        linear = nn.Linear(inputs, outputs)
        for tensor in linear.parameters():
            nn.init.uniform_(tensor, -(inputs**-0.5), inputs**-0.5, generator=generator)
        stack += [linear, nn.SiLU() if smooth else nn.ReLU()]
    return nn.Sequential(*stack[:-1])


def as_columns(scores: Tensor) -> Tensor:
    return scores[:, None] if scores.ndim == 1 else scores


class _Probability(nn.Module):
    """Softmax is spelled with one-input steps, since DeepLIFT has a rule only for those."""

    def __init__(self, body: nn.Module, target: int, classes: int, logits: bool) -> None:
        super().__init__()
        self.body, self.target = body, target
        self.squash = nn.Sigmoid() if logits else None
        self.joins = nn.ModuleList(nn.Softplus() for _ in range(classes - 2))

    def forward(self, inputs: Tensor) -> Tensor:
        scores = as_columns(self.body(inputs))
        if scores.shape[1] == 1:
            second = self.squash(scores) if self.squash else scores
            return second if self.target == 1 else 1 - second
        others = list(scores.split(1, dim=1))
        own = others.pop(self.target)
        if self.squash is None:
            return own
        rest = others.pop()
        for score, join in zip(others, self.joins, strict=True):
            rest = rest + join(score - rest)  # log(exp(rest) + exp(score))
        return self.squash(own - rest)
