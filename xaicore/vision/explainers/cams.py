"""Class activation maps (n, gh, gw) from a layer's activations and gradients (n, c, gh, gw)."""

import torch
from torch import Tensor

_GRID = (2, 3)


def gradcam(activations: Tensor, gradients: Tensor) -> Tensor:
    return (gradients.mean(_GRID, keepdim=True) * activations).sum(dim=1)


def gradcam_pp(activations: Tensor, gradients: Tensor) -> Tensor:
    # The paper's g² / (2g² + g³ ΣA) with g² cancelled, which would underflow.
    denominator = 2 + gradients * activations.sum(_GRID, keepdim=True)
    weighted = torch.where((gradients > 0) & (denominator != 0), gradients / denominator, 0)
    return (weighted.sum(_GRID, keepdim=True) * activations).sum(dim=1)


def hirescam(activations: Tensor, gradients: Tensor) -> Tensor:
    return (gradients * activations).sum(dim=1)


def layercam(activations: Tensor, gradients: Tensor) -> Tensor:
    return (gradients.relu() * activations).sum(dim=1)
