"""Heatmaps cached a photo at a time, so that a killed run resumes and the viewer shares them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as memoised
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from xaicore import cache
from xaicore.progress import Progress, silent
from xaicore.vision.explainers import ImageExplainer, explain
from xaicore.vision.models import ImageModel
from xaicore.vision.photos import Heat, Pixels, pixel_digest
from xaicore.vision.regions import Mask


@dataclass(frozen=True)
class Heatmaps:
    """One photo's class probabilities, and its maps by explainer at their own resolution."""

    probabilities: NDArray[np.float32]
    maps: dict[str, Heat]


def framed_mask(model: ImageModel, mask: Mask | None) -> Mask | None:
    """The mask resized and cropped as the model does the photo."""
    if mask is None:
        return None
    leaf = None if mask.leaf is None else model.frame_mask(mask.leaf)
    return Mask(model.frame_mask(mask.lesion), leaf)


def heatmaps_of(
    model: ImageModel,
    frames: Sequence[Pixels],
    explainers: Sequence[ImageExplainer],
    *,
    target: int | None = None,
    layer: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[Heatmaps]:
    """Explain framed photos for the class `target`, by default each one's predicted class."""
    setting = cache.digest(
        method_version(), model.digest, target, layer or model.default_layer, seed
    )
    keys = [{e.id: f"{setting}{pixel_digest(frame)}{e.id}" for e in explainers} for frame in frames]
    # A user's function has no digest, so its maps are never kept.
    kept = [explainer.id for explainer in explainers if explainer.function is None]
    found = [{n: entry for n in kept if (entry := cache.load_arrays(key[n]))} for key in keys]
    lacking = [n for n, entries in enumerate(found) if len(entries) < len(explainers)]
    if lacking:
        needed = [e for e in explainers if any(e.id not in found[n] for n in lacking)]
        batch = np.stack([frames[n] for n in lacking])
        fresh = explain(
            model, batch, needed, target=target, layer=layer, seed=seed, progress=progress
        )
        for name, maps in fresh.maps.items():
            for n, grid, probabilities in zip(lacking, maps, fresh.probabilities, strict=True):
                found[n][name] = {"map": grid, "probabilities": probabilities}
                if name in kept:
                    cache.store_arrays(keys[n][name], found[n][name])
    return [
        Heatmaps(
            entries[explainers[0].id]["probabilities"],
            {explainer.id: entries[explainer.id]["map"] for explainer in explainers},
        )
        for entries in found
    ]


@memoised
def method_version() -> str:
    """Changes with the source of the explainers and the models, which retires their results."""
    here = Path(__file__).parent
    sources = [*here.glob("explainers/*.py"), *here.glob("models/*.py")]
    return cache.digest(*(path.read_bytes() for path in sorted(sources)))
