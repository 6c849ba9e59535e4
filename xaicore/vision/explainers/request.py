"""One photo to explain, as the methods that run the model many times see it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from xaicore.progress import Progress
from xaicore.vision.explainers import ImageExplainer
from xaicore.vision.models.model import Frames
from xaicore.vision.models.network import Network, batch_size


@dataclass
class Request:
    """A frame (h, w, 3) and the class to explain. Zero inputs, the mean colour, mean "absent"."""

    network: Network
    frame: Frames
    target: int
    layer: str
    seed: int
    explainer: ImageExplainer
    progress: Progress
    passes_done: int = 0

    @property
    def inputs(self) -> Tensor:
        """(1, 3, h, w)"""
        return self.network.inputs(self.frame[None])

    @property
    def batch(self) -> int:
        return batch_size(self.network.device)

    def score(self, inputs: Tensor, *, of: int | None = None) -> Tensor:
        """The target's score (n,) for inputs (n, 3, h, w), counted as progress towards `of`."""
        self.progress(
            min(self.passes_done / (of or self.explainer.passes), 1), self.explainer.label
        )
        self.passes_done += len(inputs)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        return self.network.scores(inputs)[:, self.target]
