"""Users' own torch modules and Hugging Face classifiers as image models."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import nn

from xaicore.cache import digest
from xaicore.device import pick_device
from xaicore.errors import InputError, NotApplicable
from xaicore.onednn import speed_up_linear_layers
from xaicore.vision.models.cards import ModelCard
from xaicore.vision.models.model import Frames, Framing, ImageModel, resize_and_crop
from xaicore.vision.models.network import IMAGENET_MEAN, IMAGENET_STD, Network


@torch.inference_mode(False)  # a copy made in inference mode could never give gradients
def wrap_image_model(
    module: nn.Module,
    *,
    classes: Sequence[str],
    size: int | tuple[int, int] = 224,
    shortest_side: int | None = None,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    returns_probabilities: bool = False,
    layer: str | None = None,
    name: str | None = None,
    device: str = "auto",
) -> ImageModel:
    """A copy of any torch classifier, from RGB (n, 3, h, w) to logits (n, classes) or one logit.

    Photos are squeezed to `size` (height, width), or with `shortest_side` scaled and then cropped
    to `size` at the centre. Values from 0 to 1 are normalised by `mean` and `std`. `layer` defaults
    to the last spatial layer that the decision depends on.
    """
    name = name or type(module).__name__.lower()
    size = (size, size) if isinstance(size, int) else size
    if shortest_side is not None and shortest_side < max(size):
        raise InputError(f"{name}: shortest_side {shortest_side} is too small to crop {size} from.")
    network = Network(
        copy.deepcopy(module), pick_device(device), size, mean, std, returns_probabilities
    )
    weights = (tensor.cpu().numpy() for tensor in network.module.state_dict().values())
    # The same weights under another `forward` are another model, so what it computes counts too.
    behaviour = _probe(network, name).cpu().numpy()
    settings = (list(classes), size, shortest_side, layer, repr(module), returns_probabilities)
    identity = digest(behaviour, *weights, settings)
    card = ModelCard(name, name, name, tuple(map(str, classes)), identity)
    return _inspected(card, network, resize_and_crop(size, shortest_side), layer)


def load_hugging_face(card: ModelCard, folder: str, device: str) -> ImageModel:
    """The classifier in `folder`, with its own processor doing the resizing and cropping."""
    from transformers import AutoModelForImageClassification
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(
            folder, backend="pil", trust_remote_code=False
        )
        module, report = AutoModelForImageClassification.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            attn_implementation="eager",  # the fused kinds don't return attention, for rollout
            output_loading_info=True,
        )
    except Exception as error:  # transformers raises a dozen kinds
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{card.id} can't be loaded as an image classifier ({cause}). It needs config.json, "
            "preprocessor_config.json and safetensors weights, as save_pretrained writes them."
        ) from error
    if report["missing_keys"]:
        raise InputError(
            f"{card.id} has no trained weights for {min(report['missing_keys'])}, so its diagnosis "
            "would be random. Choose a checkpoint that was trained for classification."
        )

    def process(pixels: Frames, **options: Any) -> Any:
        result = processor(pixels, input_data_format="channels_last", **options)
        return np.asarray(result["pixel_values"][0]).transpose(1, 2, 0)

    def framing(pixels: Frames, smooth: bool) -> Frames:
        nearest = {} if smooth else {"resample": 0}
        frame = process(pixels, do_rescale=False, do_normalize=False, **nearest)
        return np.ascontiguousarray(frame.round().clip(0, 255), dtype=np.uint8)

    # Whatever the processor does to values is affine, so black and white reveal it.
    black, white = (process(np.full((48, 64, 3), value, np.uint8)) for value in (0, 255))
    if black.shape != process(np.zeros((64, 48, 3), np.uint8)).shape:
        raise InputError(
            f"{card.id} takes a different size for each photo. Give its processor a fixed size."
        )
    std = 1 / (white - black).mean(axis=(0, 1), dtype=float)
    mean = -black.mean(axis=(0, 1), dtype=float) * std
    speed_up_linear_layers(module)
    network = Network(module, pick_device(device), black.shape[:2], mean.tolist(), std.tolist())
    return _inspected(card, network, framing, None)


def _noise(network: Network) -> torch.Tensor:
    shape = (2, *network.size, 3)
    return network.inputs(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))


def _probe(network: Network, name: str) -> torch.Tensor:
    try:
        with torch.no_grad():
            return network.outputs(_noise(network))
    except (RuntimeError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{name} doesn't turn a batch of shape (2, 3, {network.size[0]}, {network.size[1]}) "
            f"into a tensor of scores ({error}). Give the `size` that it was trained at."
        ) from error


def _inspected(
    card: ModelCard, network: Network, framing: Framing, layer: str | None
) -> ImageModel:
    """Check the module against its classes, and find its layers."""
    outputs = _probe(network, card.name)
    if max(outputs.shape[1], 2) != len(card.classes):
        raise InputError(
            f"{card.name} gives {outputs.shape[1]} scores for {len(card.classes)} class names. "
            "Name each class in the order of the outputs; a single logit takes two names."
        )
    sums_to_one = outputs.min() >= 0 and (outputs.sum(dim=1) - 1).abs().max() < 1e-5
    if sums_to_one and not network.returns_probabilities:
        raise InputError(
            f"{card.name} returns probabilities, not logits. Pass returns_probabilities=True."
        )
    inputs = _noise(network)[:1]
    grids = network.spatial_layers(inputs)
    if layer is None:
        layer = next((name for name in reversed(grids) if _decides(network, inputs, name)), "")
    else:
        network.capture(inputs, layer)
    names = list(grids)
    before = names[: names.index(layer)] if layer in grids else []
    # One layer for each finer grid: the last of the outermost modules that give it.
    inner_first = sorted(before, key=lambda name: -name.count("."))
    finer = {grids[name]: name for name in inner_first if grids[name] != grids[layer]}
    layers = (*sorted(finer.values(), key=names.index), layer) if layer else ()
    return ImageModel(
        **asdict(card), network=network, framing=framing, layers=layers, default_layer=layer
    )


def _decides(network: Network, inputs: torch.Tensor, layer: str) -> bool:
    """Whether the score depends on the layer's grid. A ViT's last patch tokens are never read."""
    try:
        return bool(network.capture(inputs, layer).gradients.any())
    except NotApplicable:
        return False
