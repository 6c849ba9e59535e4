"""The one gradient-descent loop. It never touches torch's global seed, which threads share."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from xaicore.progress import Progress, silent


def initialise(module: nn.Module, *, seed: int) -> None:
    """Torch's default initialisation of the trainable layers, from a seed of its own."""
    generator = torch.Generator().manual_seed(seed)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.requires_grad:
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator)


def optimise(
    module: nn.Module,
    loss: Callable[[list[int]], Tensor],
    examples: int,
    *,
    steps: int,
    batch: int,
    rate: float,
    seed: int,
    decay: float = 0.05,
    progress: Progress = silent,
) -> None:
    """AdamW with warm-up and decay on `loss`, which gets the positions of a batch of examples."""
    rng = np.random.default_rng(seed)
    epochs = -(-steps * batch // examples)
    order = np.concatenate([rng.permutation(examples) for _ in range(epochs)]).tolist()
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trainable if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in trainable if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, rate)
    module.train()
    with torch.enable_grad():
        for step in range(steps):
            progress(step / steps, "Training")
            for group in optimiser.param_groups:
                group["lr"] = rate * min(10 * (step + 1) / steps, (1 - step / steps) / 0.9)
            optimiser.zero_grad()
            loss(order[step * batch : (step + 1) * batch]).backward()
            nn.utils.clip_grad_norm_(trainable, 2.0)
            optimiser.step()
    module.eval()
