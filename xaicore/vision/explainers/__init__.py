"""The image explainers. Importing this doesn't import torch; running one does."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from xaicore.errors import InputError, NotApplicable
from xaicore.progress import Progress, silent
from xaicore.vision.models.model import Frames, ImageModel

Maps = NDArray[np.float32]
Predict = Callable[[Frames], NDArray[np.float32]]

IG_STEPS = 32
OCCLUSION_STRIDES = 14  # to a side; the window is two strides wide
SUPERPIXEL_SAMPLES = 400


@dataclass(frozen=True)
class ImageExplainer:
    """`passes` is the rough cost of a photo in forward passes, and `method` where its code is.

    A method in `cams` takes a layer's activations and gradients, so all of them share one pass.
    Any other takes a `Request` for one photo. A user's explainer has a `function` instead.
    """

    id: str
    label: str
    method: str = ""
    passes: int = 1
    stochastic: bool = False
    uses_layer: bool = False
    function: Callable[[Predict, Frames, int], ArrayLike] | None = None

    @property
    def slow(self) -> bool:
        return self.passes > 10

    @property
    def shares_pass(self) -> bool:
        return self.method.startswith("cams.")

    def code(self) -> Callable[..., Any]:
        module, name = self.method.split(".")
        function: Callable[..., Any] = getattr(import_module(f"{__name__}.{module}"), name)
        return function


EXPLAINERS = {
    explainer.id: explainer
    for explainer in (
        ImageExplainer("gradcam", "Grad-CAM", "cams.gradcam", uses_layer=True),
        ImageExplainer("gradcam-pp", "Grad-CAM++", "cams.gradcam_pp", uses_layer=True),
        ImageExplainer("hirescam", "HiResCAM", "cams.hirescam", uses_layer=True),
        ImageExplainer("layercam", "LayerCAM", "cams.layercam", uses_layer=True),
        ImageExplainer("scorecam", "Score-CAM", "probing.scorecam", 2048, uses_layer=True),
        ImageExplainer("ig", "Integrated Gradients", "probing.integrated_gradients", 3 * IG_STEPS),
        ImageExplainer("occlusion", "Occlusion", "probing.occlusion", (OCCLUSION_STRIDES - 1) ** 2),
        ImageExplainer("lime", "LIME", "superpixels.lime", SUPERPIXEL_SAMPLES, True),
        ImageExplainer("kernelshap", "KernelSHAP", "superpixels.shap", SUPERPIXEL_SAMPLES, True),
        ImageExplainer("rollout", "Attention rollout", "attention.rollout", 2),
    )
}


@dataclass(frozen=True)
class Explained:
    """Probabilities (n, classes), the explained classes (n,), and each explainer's maps.

    Maps are (n, gh, gw) at the method's own resolution. Each holds the evidence for its class,
    scaled to a maximum of 1, or is all zero if there is none.
    """

    probabilities: NDArray[np.float32]
    targets: NDArray[np.int64]
    maps: dict[str, Maps]


def custom_explainer(
    function: Callable[[Predict, Frames, int], ArrayLike], *, name: str | None = None
) -> ImageExplainer:
    """An explainer from `function(predict, frame, target)`, which returns a map of any resolution.

    `frame` is uint8 (h, w, 3), `target` the index of the class to explain, and `predict` takes
    frames (n, h, w, 3) to probabilities (n, classes).
    """
    name = name or getattr(function, "__name__", "custom").strip("<>")
    if name in EXPLAINERS or name.startswith("baseline-"):
        raise InputError(f"The explainer name {name!r} is taken. Pass another as `name`.")
    return ImageExplainer(name, name, function=function)


def resolve(explainer: str | ImageExplainer) -> ImageExplainer:
    if isinstance(explainer, ImageExplainer):
        return explainer
    if explainer not in EXPLAINERS:
        raise InputError(
            f"No image explainer is called {explainer!r}. Choose {', '.join(EXPLAINERS)}."
        )
    return EXPLAINERS[explainer]


def why_not(model: ImageModel, explainer: str | ImageExplainer) -> str | None:
    """Why an explainer doesn't apply to a model, or None if it does."""
    explainer = resolve(explainer)
    if explainer.uses_layer and not model.default_layer:
        return f"{explainer.label} needs a spatial layer with gradients, and {model.name} has none."
    if explainer.id == "rollout" and not model.network.has_attention:
        return f"{explainer.label} needs a Hugging Face vision transformer, not {model.name}."
    return None


def explain(
    model: ImageModel,
    frames: Frames,
    explainers: Sequence[str | ImageExplainer] = ("gradcam",),
    *,
    target: int | Sequence[int] | NDArray[np.int64] | None = None,
    layer: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Explained:
    """Explain uint8 frames (n, h, w, 3) for the class index `target`, by default the predicted one.

    A frame's map never depends on the other frames. Raises `NotApplicable` as `why_not` says.
    """
    from xaicore.vision.explainers.running import run

    chosen = [resolve(explainer) for explainer in explainers]
    for explainer in chosen:
        if reason := why_not(model, explainer):
            raise NotApplicable(reason)
    if not len(frames):
        raise InputError("There are no frames to explain. Give at least one.")
    targets = None if target is None else np.broadcast_to(target, len(frames)).astype(np.int64)
    if targets is not None and not np.isin(targets, range(len(model.classes))).all():
        raise InputError(f"{model.name} has classes 0 to {len(model.classes) - 1}, not {target}.")
    return run(model, frames, chosen, targets, layer or model.default_layer, seed, progress)


def upsample(heatmap: NDArray[np.floating], shape: tuple[int, ...]) -> Maps:
    """A map (gh, gw) resized bilinearly to `shape` (h, w)."""
    return np.asarray(cv2.resize(heatmap.astype(np.float32), (shape[1], shape[0])), np.float32)


def estimate_seconds(
    model: ImageModel, explainer: str | ImageExplainer, *, layer: str | None = None
) -> float:
    """Roughly how long one photo takes on this machine, from the time of one forward pass."""
    explainer, network = resolve(explainer), model.network
    frames = np.zeros((1, *network.size, 3), np.uint8)
    passes = explainer.passes
    if explainer.id == "scorecam":  # a pass for each channel
        captured = network.capture(network.inputs(frames), layer or model.default_layer)
        passes = captured.activations.shape[1]
    start = time.perf_counter()
    model.predict(frames)
    return passes * (time.perf_counter() - start)
