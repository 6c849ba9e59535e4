"""Grad-CAM against captum's LayerGradCam on the model as the hub loads it, and a bare pass."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from captum.attr import LayerGradCam
from transformers import AutoModelForImageClassification

from benchmarks.harness import Row, best_time
from xaicore.vision.demo import DEMO_CLASSES, draw_leaf
from xaicore.vision.explainers import explain
from xaicore.vision.models import ImageModel, load_image_model
from xaicore.vision.models.backbone import REPOSITORY

VIT = "google/vit-base-patch16-224"
CAMS = ("gradcam", "gradcam-pp", "hirescam", "layercam")
REPEATS = 2


def _frames(model: ImageModel, count: int) -> np.ndarray:
    photos = (draw_leaf(DEMO_CLASSES[n % 4], seed=n, size=256)[0] for n in range(count))
    return np.stack([model.frame(photo) for photo in photos])


def _against_captum(
    case: str,
    model: ImageModel,
    stock: torch.nn.Module,
    layer: str,
    frames: np.ndarray,
    batches: tuple[int, ...],
    target: float | None,
) -> Iterator[Row]:
    explain(model, frames[:4])
    ours_s, ours = best_time(partial(explain, model, frames), REPEATS)
    inputs, classes = model.network.inputs(frames).contiguous(), torch.tensor(ours.targets)
    method = LayerGradCam(lambda x: stock(x).logits, stock.get_submodule(layer))

    def captum(batch: int) -> torch.Tensor:
        pairs = zip(inputs.split(batch), classes.split(batch), strict=True)
        return torch.cat([method.attribute(x, y).detach() for x, y in pairs])

    def bare(batch: int) -> None:
        with torch.no_grad():
            for x in inputs.split(batch):
                stock(x)

    timed = {batch: best_time(partial(captum, batch), REPEATS) for batch in batches}
    best = min(timed, key=lambda batch: timed[batch][0])
    peer_s, theirs = timed[best]
    accuracy = "not comparable: captum takes tokens for channels"
    if theirs.ndim == 4:
        theirs = theirs[:, 0].relu()
        scaled = theirs / theirs.amax((1, 2), keepdim=True).clamp_min(1e-30)
        accuracy = f"maps differ by {np.abs(scaled.numpy() - ours.maps['gradcam']).max():.0e}"
    case = f"{case}, {len(frames)} photos"
    note = f"captum's best batch of {batches} is {best}"
    yield Row("Grad-CAM", case, "captum", ours_s, peer_s, target, accuracy, note)
    bare_s, _ = best_time(partial(bare, best), REPEATS)
    yield Row("Grad-CAM", case, "the hub model's forward pass", ours_s, bare_s, None, "no maps")


def rows() -> Iterator[Row]:
    model = load_image_model("atldsd", device="cpu", download=True)
    stock = AutoModelForImageClassification.from_pretrained(REPOSITORY)
    stock.classifier[1] = torch.nn.Linear(2048, len(model.classes))
    stock.classifier[1].load_state_dict(model.network.module["head"].state_dict())
    frames, last = _frames(model, 32), "resnet.encoder.stages.3"
    yield from _against_captum("ResNet-50", model, stock, last, frames, (1, 4, 8, 16), 2)

    case = f"ResNet-50, {len(frames)} photos"
    four_s, _ = best_time(partial(explain, model, frames, CAMS), REPEATS)
    limit_s, _ = best_time(partial(model.predict, frames), REPEATS)
    note = "the limit: the backbone runs once"
    yield Row("Four CAMs", case, "our own forward pass", four_s, limit_s, None, "no maps", note)

    vit = load_image_model(VIT, device="cpu")
    stock = AutoModelForImageClassification.from_pretrained(VIT)
    frames = _frames(vit, 8)
    yield from _against_captum("ViT-B/16", vit, stock, vit.default_layer, frames, (1, 8), None)
