"""ResNet-50 for inference: the hub's weights, batch normalisation folded into the convolutions.

transformers' own class takes seconds to import and makes three trips through memory where this
makes one. The tests hold the two equal.
"""

from collections.abc import Mapping
from itertools import count, takewhile

import torch
from torch import Tensor, nn
from torch.nn import functional

from xaicore import onednn

BATCH_NORM_EPSILON = 1e-5


class Convolution(nn.Module):
    """Convolution, batch normalisation, an optional residual and an optional ReLU as one step."""

    def __init__(
        self, weights: Mapping[str, Tensor], name: str, *, stride: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        gain, shift, mean, variance = (
            weights[f"{name}.normalization.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / (variance + BATCH_NORM_EPSILON).sqrt()
        kernel = weights[f"{name}.convolution.weight"] * scale[:, None, None, None]
        self.weight = nn.Parameter(kernel, requires_grad=False)
        self.bias = nn.Parameter(shift - mean * scale, requires_grad=False)
        self.stride, self.padding, self.relu = [stride] * 2, [kernel.shape[-1] // 2] * 2, relu

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if not onednn.applies(x, residual, self.weight):
            y = functional.conv2d(x, self.weight, self.bias, self.stride, self.padding)
            y = y if residual is None else y.add_(residual)
            return y.relu_() if self.relu else y
        convolution = (self.weight, self.bias, self.padding, self.stride, [1, 1], 1)
        if residual is None:
            activation = "relu" if self.relu else "none"
            y = torch.ops.mkldnn._convolution_pointwise(x, *convolution, activation, [], "")
        else:
            y = torch.ops.mkldnn._convolution_pointwise_.binary(
                residual, x, *convolution, "add", 1.0, "relu", [], ""
            )
        return y


class Bottleneck(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], name: str, *, stride: int) -> None:
        super().__init__()
        self.narrow = Convolution(weights, f"{name}.layer.0")
        self.mix = Convolution(weights, f"{name}.layer.1", stride=stride)
        self.widen = Convolution(weights, f"{name}.layer.2")
        self.shortcut = (
            Convolution(weights, f"{name}.shortcut", stride=stride, relu=False)
            if f"{name}.shortcut.convolution.weight" in weights
            else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        # `widen` may overwrite the residual. A stage's first block always has a convolution as its
        # shortcut, so a stage's input is never overwritten.
        y: Tensor = self.widen(self.mix(self.narrow(x)), self.shortcut(x))
        return y


def resnet_stages(weights: Mapping[str, Tensor]) -> list[nn.Module]:
    """The four stages, the stem as part of the first, from a transformers checkpoint."""

    def blocks(stage: int) -> list[nn.Module]:
        names = (f"resnet.encoder.stages.{stage}.layers.{block}" for block in count())
        present = takewhile(lambda name: f"{name}.layer.0.convolution.weight" in weights, names)
        return [
            Bottleneck(weights, name, stride=2 if stage and not block else 1)
            for block, name in enumerate(present)
        ]

    stem = [Convolution(weights, "resnet.embedder.embedder", stride=2), nn.MaxPool2d(3, 2, 1)]
    return [nn.Sequential(*stem, *blocks(0)), *(nn.Sequential(*blocks(s)) for s in (1, 2, 3))]
