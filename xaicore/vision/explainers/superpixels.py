"""LIME and KernelSHAP over superpixels, by captum's surrogate fit.

The samples are drawn here, because captum's own come from torch's global generator, which would
make a map depend on the photos and the threads that came before it.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from captum._utils.models.linear_model import SkLearnLinearRegression, SkLearnRidge
from captum.attr import Lime
from numpy.typing import NDArray
from skimage.segmentation import slic
from torch import Tensor

from xaicore.vision.explainers import SUPERPIXEL_SAMPLES
from xaicore.vision.explainers.request import Request
from xaicore.vision.models.model import Frames

SUPERPIXELS = 50
_LIME_KERNEL_WIDTH = 0.25
_PINNED = 1e6  # the weight that stands in for KernelSHAP's two constraints


def superpixels(frame: Frames) -> NDArray[np.int64]:
    """(h, w), numbered from 0."""
    return np.asarray(slic(frame, SUPERPIXELS, compactness=20, start_label=0), np.int64)


def lime(request: Request) -> Tensor:
    """lime's image defaults: fair coins, an exponential kernel on cosine distance, and ridge."""
    segments = superpixels(request.frame)
    rng = np.random.default_rng(request.seed)
    kept = rng.random((SUPERPIXEL_SAMPLES, segments.max() + 1)) < 0.5
    kept[0] = True

    def weight(share: float) -> float:
        return float(np.exp(-(((1 - np.sqrt(share)) / _LIME_KERNEL_WIDTH) ** 2) / 2))

    return _fit(request, segments, kept, weight, SkLearnRidge(alpha=1))


def shap(request: Request) -> Tensor:
    """Coalitions drawn by the Shapley kernel, each with its complement, which lowers the error."""
    segments = superpixels(request.frame)
    count = max(int(segments.max()) + 1, 2)
    rng = np.random.default_rng(request.seed)
    sizes = np.arange(1, count)
    kernel = 1 / (sizes * (count - sizes))
    drawn = rng.choice(sizes, SUPERPIXEL_SAMPLES // 2, p=kernel / kernel.sum())
    drawn[0] = count
    kept = rng.random((len(drawn), count)).argsort(axis=1) < drawn[:, None]

    def weight(share: float) -> float:
        return _PINNED if share in (0, 1) else 1.0

    return _fit(request, segments, np.vstack([kept, ~kept]), weight, SkLearnLinearRegression())


def _fit(
    request: Request,
    segments: NDArray[np.int64],
    kept: NDArray[np.bool_],
    weight: Callable[[float], float],
    surrogate: object,
) -> Tensor:
    """Each pixel's superpixel's coefficient, over the samples `kept` (samples, superpixels)."""
    inputs, owner = request.inputs, torch.from_numpy(segments)

    def samples(*_: object, **__: object) -> Iterator[Tensor]:
        yield from torch.from_numpy(kept).long().split(1)

    def score(present: Tensor) -> Tensor:
        return request.score(inputs * present[:, None, owner].to(inputs.device)).cpu()

    method = Lime(
        score, surrogate, lambda _, __, on, **___: weight(float(on.float().mean())), samples
    )
    values: Tensor = method.attribute(
        torch.ones(1, kept.shape[1]), n_samples=len(kept), perturbations_per_eval=request.batch
    )
    return values[0, owner]
