"""Attention rollout (Abnar and Zuidema, 2020). It is the same whichever class is explained."""

import torch
from torch import Tensor

from xaicore.errors import NotApplicable
from xaicore.vision.explainers.request import Request
from xaicore.vision.models.network import token_grid


def rollout(request: Request) -> Tensor:
    """How much of the class token comes from each patch, through all layers."""
    layers = request.network.module(request.inputs, output_attentions=True).attentions
    if not layers or any(layer is None for layer in layers):
        raise NotApplicable(
            'The model returns no attention. Load it with attn_implementation="eager".'
        )
    tokens = layers[0].shape[-1]
    grid = token_grid(tokens, request.network.size)
    whole = all(layer.shape[0] == 1 and layer.shape[2:] == (tokens, tokens) for layer in layers)
    if grid is None or not whole or tokens == grid[0] * grid[1]:
        raise NotApplicable("Attention rollout needs a class token and attention over all patches.")
    identity = torch.eye(tokens, device=layers[0].device)
    flow = identity[0]
    for attention in reversed(layers):
        flow = flow @ (attention[0].mean(dim=0) + identity) / 2  # half takes the residual path
    return flow[-grid[0] * grid[1] :].reshape(grid)
