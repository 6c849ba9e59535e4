"""Turns photos into the examples that a guided head trains on: altered views and their features."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xaicore import cache
from xaicore.progress import Progress
from xaicore.vision.feature_store import FeatureStore
from xaicore.vision.guided.views import Photos
from xaicore.vision.models.heads import Backbone
from xaicore.vision.models.map_head import MapHead
from xaicore.vision.models.model import Frames

COMPONENTS = (64, 128, 256, 384)
"""Principal components kept of each stage: a fifth of the features, four fifths of the variance."""
_COMPONENT_PHOTOS = 64
_COMPONENT_POSITIONS = 250  # of each stage of each view
_CHUNK = 16


def untrained_head(backbone: Backbone, photos: Photos, diseased: Sequence[bool]) -> MapHead:
    """A head whose fixed first layer gives each stage's principal components on these photos."""
    positions = np.unique(np.linspace(0, len(photos.items) - 1, _COMPONENT_PHOTOS).astype(int))
    frames = np.stack([view.frame for n in positions for view in photos.views(n)[:2]])
    key = cache.digest("stage-components", 1, backbone.digest, COMPONENTS, frames)
    found = cache.cached_arrays(key, partial(_components, backbone, frames))
    kept, widths = zip(*(found[f"{stage}.weight"].shape[:2] for stage in range(4)), strict=True)
    head = MapHead(widths, kept, diseased)
    head.reduce.load_state_dict({name: torch.tensor(values) for name, values in found.items()})
    return head.to(backbone.device)


def _components(backbone: Backbone, frames: Frames) -> cache.Arrays:
    generator = torch.Generator().manual_seed(0)
    samples: list[list[Tensor]] = [[] for _ in COMPONENTS]
    for stages in backbone.run(frames):
        for sample, values in zip(samples, stages, strict=True):
            rows = values.permute(0, 2, 3, 1).flatten(0, 2).cpu()
            order = torch.randperm(len(rows), generator=generator)
            sample.append(rows[order[: _COMPONENT_POSITIONS * len(values)]])
    found = {}
    for stage, (sample, most) in enumerate(zip(samples, COMPONENTS, strict=True)):
        rows = torch.cat(sample)
        variances, axes = (v.flip(-1)[..., :most] for v in torch.linalg.eigh(rows.T.cov()))
        # Half-way to equal variances: faint components get a say without drowning the strong ones.
        variances = variances.clamp_min(1e-4 * float(variances[0]) + 1e-12)
        weight = (axes / (variances * variances.mean()) ** 0.25).T
        found[f"{stage}.weight"] = weight[..., None, None].numpy()
        found[f"{stage}.bias"] = (-weight @ rows.mean(dim=0)).numpy()
    return found


def store_examples(
    store: FeatureStore, backbone: Backbone, head: MapHead, photos: Photos, progress: Progress
) -> None:
    """Add each photo's views in turn: four reduced stages, the frame and the lesion's share.

    Features are cached as they come, so a second run, or a killed one, skips the backbone.
    """
    items = photos.items
    reduction = cache.digest(*(values.cpu().numpy() for values in head.reduce.parameters()))

    def extract(frames: Frames) -> cache.Arrays:
        batches = [head.reduced(stages) for stages in backbone.run(frames)]
        stages = (torch.cat(stage).half().cpu().numpy() for stage in zip(*batches, strict=True))
        return {str(place): stage for place, stage in enumerate(stages)}

    for start in range(0, len(items), _CHUNK):
        progress(start / len(items), "Extracting features")
        chunk = range(start, min(start + _CHUNK, len(items)))
        views = [view for n in chunk for view in photos.views(n)]
        frames = np.stack([view.frame for view in views])
        key = cache.digest("reduced-stages", 1, backbone.digest, reduction, frames)
        stages = cache.cached_arrays(key, partial(extract, frames)).values()
        empty = np.zeros(frames.shape[1:3], bool)
        lesions = np.stack([empty if view.lesion is None else view.lesion for view in views])
        shares = functional.avg_pool2d(torch.tensor(lesions[:, None]).float(), 2).half()
        pixels = torch.tensor(frames).permute(0, 3, 1, 2)
        store.append([*map(torch.from_numpy, stages), pixels, shares])
