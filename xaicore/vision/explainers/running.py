"""Runs explainers over frames, and scales their maps."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from xaicore.errors import InputError
from xaicore.progress import Progress, part
from xaicore.vision.explainers import Explained, ImageExplainer, Maps
from xaicore.vision.explainers.request import Request
from xaicore.vision.models.model import Frames, ImageModel


def run(
    model: ImageModel,
    frames: Frames,
    explainers: Sequence[ImageExplainer],
    targets: NDArray[np.int64] | None,
    layer: str,
    seed: int,
    progress: Progress,
) -> Explained:
    network = model.network
    cams = [explainer for explainer in explainers if explainer.shares_pass]
    others = [explainer for explainer in explainers if not explainer.shares_pass]
    maps: dict[str, list[Maps]] = {explainer.id: [] for explainer in explainers}
    passes = np.cumsum([0, 1, *(explainer.passes for explainer in others)])
    shares = passes / passes[-1]

    scores: list[torch.Tensor] = []
    for inputs in network.batches(frames):
        done = len(scores)
        progress(shares[1] * done / len(frames), f"Running {model.name}")
        if not cams:
            with torch.no_grad():
                scores.extend(network.scores(inputs))
            continue
        chosen = None if targets is None else targets[done : done + len(inputs)]
        captured = network.capture(inputs, layer, chosen)
        scores.extend(captured.scores)
        for cam in {cam.id: cam for cam in cams}.values():
            maps[cam.id].extend(cam.code()(captured.activations, captured.gradients).cpu().numpy())
    stacked = torch.stack(scores).cpu()
    targets = stacked.argmax(dim=1).numpy() if targets is None else targets

    for explainer, start, end in zip(others, shares[1:], shares[2:], strict=False):
        edges = np.linspace(start, end, len(frames) + 1)
        maps[explainer.id] = [
            _one(
                model,
                explainer,
                Request(network, frame, int(target), layer, seed, explainer, part(progress, *span)),
            )
            for frame, target, *span in zip(frames, targets, edges, edges[1:], strict=False)
        ]
    scaled = {name: _scaled(name, heatmaps) for name, heatmaps in maps.items()}
    return Explained(stacked.softmax(dim=1).numpy(), targets, scaled)


def _one(model: ImageModel, explainer: ImageExplainer, request: Request) -> Maps:
    request.progress(0, explainer.label)
    if explainer.function is None:
        with torch.inference_mode(False), torch.no_grad():
            return np.asarray(explainer.code()(request).detach().cpu(), np.float32)
    return np.asarray(
        explainer.function(model.predict, request.frame.copy(), request.target), np.float32
    )


def _scaled(name: str, heatmaps: Sequence[Maps]) -> Maps:
    shapes = {heatmap.shape for heatmap in heatmaps}
    if len(shapes) > 1 or heatmaps[0].ndim != 2 or not heatmaps[0].size:
        raise InputError(f"{name} must give 2-D maps of one size, not {sorted(shapes)}.")
    positive = np.maximum(np.stack(heatmaps), 0)
    if not np.isfinite(positive).all():
        raise InputError(f"{name} gave a map with NaN or infinity. Check it and the model.")
    peaks = positive.max(axis=(1, 2), keepdims=True)
    return np.asarray(positive / np.where(peaks > 0, peaks, 1), np.float32)
