"""A head whose only route to a diagnosis is one fine map for each disease."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

_PATCH = 4  # pixels to a cell of the first stage
_TINY = 1e-6
_LESION_PRIOR = -4.0  # lesions are rare, so training starts from an almost empty map
_OFFSET_GAIN = 5.0  # lets the few offsets travel as far as they must in a short training


def _resized(values: Tensor, like: Tensor) -> Tensor:
    same = values.shape[2:] == like.shape[2:]
    return values if same else functional.interpolate(values, like.shape[2:], mode="bilinear")


def _merged(levels: Sequence[Tensor]) -> Tensor:
    """The sum of feature maps, finest first, on the finest grid."""
    return reduce(lambda total, finer: finer + _resized(total, finer), reversed(levels))


class MapHead(nn.Module):
    """Maps at half the frame's resolution: how likely a lesion is, times which disease it is.

    Which disease a lesion belongs to is judged from the features there and their mean over the
    frame. A disease's score is the logarithm of its map's sum, and the healthy class's is a
    constant. So the ordinary Grad-CAM at `lesion_map` is the very map that decided.

    `widths` are the backbone stages' channels, `kept` the principal components used of each, and
    `diseased` says for each class whether it has lesions.
    """

    def __init__(
        self, widths: Sequence[int], kept: Sequence[int], diseased: Sequence[bool]
    ) -> None:
        super().__init__()
        self.settings = {"widths": list(widths), "kept": list(kept), "diseased": list(diseased)}
        self.diseases = [index for index, flag in enumerate(diseased) if flag]
        self.reduce = nn.ModuleList(nn.Conv2d(w, k, 1) for w, k in zip(widths, kept, strict=True))
        self.reduce.requires_grad_(False)
        self.lateral = nn.ModuleList(
            nn.Conv2d(k, width, 1) for k, width in zip(kept, (32, 48, 48, 48), strict=True)
        )
        self.pixels = nn.Conv2d(3, 32, _PATCH, _PATCH)
        self.coarse = nn.Sequential(
            nn.ReLU(), nn.Conv2d(48, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32)
        )
        self.where = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(32, 24, 3, padding=1, bias=False),
            nn.BatchNorm2d(24),
            nn.ReLU(),
            nn.Conv2d(24, 4, 1),
            nn.PixelShuffle(2),
        )
        self.clues = nn.ModuleList(nn.Conv2d(k, 96, 1) for k in kept)
        self.which = nn.Sequential(nn.ReLU(), nn.Conv2d(96, len(self.diseases), 1))
        self.context = nn.Conv2d(sum(kept), 96, 1)
        self.lesion_map = nn.Identity()
        self.sharpness = nn.Parameter(torch.zeros(()))
        self.offset = nn.Parameter(torch.zeros(len(diseased)))

    def reduced(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """The stages' principal components, which training keeps on disk."""
        return [reduce(stage) for reduce, stage in zip(self.reduce, stages, strict=True)]

    def evidence(self, x: Tensor, reduced: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits of a lesion (n, 1, h/2, w/2), and of its disease (n, diseases, h/8, w/8)."""
        first, *deeper = (layer(r) for layer, r in zip(self.lateral, reduced, strict=True))
        where = self.where(first + self.pixels(x) + _resized(self.coarse(_merged(deeper)), first))
        halved = [functional.avg_pool2d(reduced[0], 2), *reduced[1:]]
        clues = _merged([layer(r) for layer, r in zip(self.clues, halved, strict=True)])
        context = self.context(torch.cat([r.mean(dim=(2, 3), keepdim=True) for r in reduced], 1))
        return where + _LESION_PRIOR, self.which(clues + context)

    def decide(self, where: Tensor, which: Tensor) -> Tensor:
        maps = self.lesion_map(where.sigmoid() * _resized(which.softmax(dim=1), where))
        scores = _OFFSET_GAIN * self.offset.repeat(len(maps), 1)
        scores[:, self.diseases] += self.sharpness.exp() * (maps.sum(dim=(2, 3)) + _TINY).log()
        return scores

    def forward(self, x: Tensor, stages: Sequence[Tensor]) -> Tensor:
        return self.decide(*self.evidence(x, self.reduced(stages)))
