"""The classifiers that xaicore trains, a backbone of four stages under a head, and their files."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from xaicore import cache
from xaicore.device import pick_device
from xaicore.errors import InputError
from xaicore.vision.models.backbone import REPOSITORY, SETTING, backbone_file
from xaicore.vision.models.cards import (
    HEAD_FORMAT,
    METADATA_KEY,
    SMALL_BACKBONE,
    not_a_head,
    read_head,
)
from xaicore.vision.models.map_head import MapHead
from xaicore.vision.models.model import Frames, ImageModel, resize_and_crop
from xaicore.vision.models.network import Network, as_pixels, batch_size, normalised
from xaicore.vision.models.resnet import resnet_stages

STAGES = ("stage1", "stage2", "stage3", "stage4")
MAP_LAYER = "head.lesion_map"


class Backbone(nn.ModuleDict):
    """Four stages that take square frames of `side`. `identity` is what a head file records."""

    def __init__(self, stages: Sequence[nn.Module], *, side: int, identity: str) -> None:
        super().__init__(dict(zip(STAGES, stages, strict=True)))
        self.side, self.identity = side, identity
        self.eval().requires_grad_(False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def digest(self) -> str:
        if self.identity != SMALL_BACKBONE:
            return self.identity
        return cache.digest(*(values.cpu().numpy() for values in self.state_dict().values()))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def run(self, frames: Frames) -> Iterator[list[Tensor]]:
        """The stages' outputs for uint8 frames (n, side, side, 3), a batch at a time."""
        step = batch_size(self.device)
        for start in range(0, len(frames), step):
            with torch.no_grad():
                stages = self.stages(
                    normalised(as_pixels(frames[start : start + step], self.device))
                )
            yield stages

    def stages(self, x: Tensor) -> list[Tensor]:
        outputs = []
        for name in STAGES:
            outputs.append(x := self[name](x))
        return outputs


class Classifier(Backbone):
    def __init__(self, backbone: Backbone, head: nn.Module) -> None:
        stages = [backbone[name] for name in STAGES]
        super().__init__(stages, side=backbone.side, identity=backbone.identity)
        self["head"] = head

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self["head"](x, self.stages(x))
        return scores


class PlainHead(nn.Linear):
    """A linear layer on the last stage's mean."""

    def forward(self, x: Tensor, stages: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(stages[-1].mean(dim=(2, 3)))


def small_backbone() -> Backbone:
    """An untrained CNN that is enough for the synthetic leaves."""

    def stage(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    stages = [stage(3, 16, 4, 4), stage(16, 24, 4, 2), stage(24, 32, 4, 2), stage(32, 32, 1, 1)]
    return Backbone(stages, side=128, identity=SMALL_BACKBONE)


def resnet_backbone() -> Backbone:
    """The ResNet-50 that every head shares. Copy a stage before changing it."""
    path = backbone_file()
    return _read_resnet(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _read_resnet(path: Path, modified: int) -> Backbone:
    try:
        with torch.inference_mode(False):
            stages = resnet_stages(safetensors.torch.load_file(path))
    except (SafetensorError, KeyError) as error:
        raise InputError(
            f"{path} is damaged, or isn't {REPOSITORY}. Delete it and fetch the backbone again."
        ) from error
    return Backbone(stages, side=224, identity=cache.file_digest(path))


def head_bytes(
    classifier: Classifier, description: Mapping[str, Any], *, with_last_stage: bool = False
) -> bytes:
    """A head file: the description, and the weights that the backbone doesn't supply."""
    head = classifier["head"]
    shared = STAGES[:3] if with_last_stage else STAGES
    weights = {
        name: tensor.cpu().contiguous()
        for name, tensor in classifier.state_dict().items()
        if classifier.identity == SMALL_BACKBONE or not name.startswith(shared)
    }
    structure = {
        "format": HEAD_FORMAT,
        "backbone": classifier.identity,
        "map": head.settings if isinstance(head, MapHead) else None,
    }
    return safetensors.torch.save(weights, {METADATA_KEY: json.dumps({**description, **structure})})


def load_head(
    content: bytes, *, name: str, id: str | None = None, digest: str = "", device: str = "auto"
) -> ImageModel:
    """The model in the bytes of a head file. `digest` replaces that of the content."""
    card, description = read_head(content, name=name, id=id)
    card = replace(card, digest=digest or card.digest)
    backbone = resnet_backbone() if card.needs_backbone else small_backbone()
    if backbone.identity != description["backbone"]:
        raise InputError(
            f"{card.name} was trained on other backbone weights than those in {backbone_file()}. "
            f"Point {SETTING} at the ones it was trained on; for {REPOSITORY}, unset it."
        )
    where = pick_device(device)
    try:
        weights = safetensors.torch.load(content)
        with torch.device("meta"):  # sizes in the description claim no memory until checked
            head = (
                MapHead(**description["map"])
                if description["map"]
                else PlainHead(weights["head.weight"].shape[1], len(card.classes))
            )
        classifier = Classifier(backbone, head)
        for stage in STAGES:
            if where.type != "cpu" or any(key.startswith(stage) for key in weights):
                classifier[stage] = copy.deepcopy(classifier[stage])  # the original is shared
        shared = backbone.state_dict() if card.needs_backbone else {}
        classifier.load_state_dict(shared | weights, assign=True)
        network = Network(classifier, where, (backbone.side,) * 2)
        trial = network.probabilities(np.zeros((1, *network.size, 3), np.uint8))
        if trial.shape[1] != len(card.classes) or not np.isfinite(trial).all():
            raise ValueError("no probability for each class")
    except (SafetensorError, KeyError, TypeError, ValueError, IndexError, RuntimeError) as error:
        raise not_a_head(card.id, "its weights don't match its description") from error
    layers = (*STAGES, MAP_LAYER) if description["map"] else STAGES
    return ImageModel(
        **asdict(card),
        network=network,
        framing=resize_and_crop(network.size),
        layers=layers,
        default_layer=layers[-1],
    )
