"""Inference through oneDNN, which torch ships but doesn't use for float32 linear layers.

It picks the widest instructions on AMD's processors too, and applies an activation in passing.
"""

import torch
from torch import Tensor, nn

ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.SiLU: "swish"}
_BUILT_IN = torch.backends.mkldnn.is_available()


def applies(*tensors: Tensor | None) -> bool:
    """Its operators are for the CPU only, and have no derivative."""
    given = [tensor for tensor in tensors if tensor is not None]
    derive = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given)
    return _BUILT_IN and not derive and all(tensor.is_cpu for tensor in given)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str = "none") -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], "")
    return result


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        fast = applies(x, self.weight, self.bias)
        return linear(x, self.weight, self.bias) if fast else super().forward(x)


def speed_up_linear_layers(module: nn.Module) -> None:
    """In place, so only for a module that xaicore loaded itself."""
    for layer in module.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _Linear
