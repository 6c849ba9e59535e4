"""Small networks and leaf sets whose right answers are known."""

import numpy as np
import torch
from torch import nn

from xaicore.vision.dataset import Mask, leaves_from_arrays
from xaicore.vision.demo import draw_leaf
from xaicore.vision.models import wrap_image_model

UNSCALED = {"mean": (0, 0, 0), "std": (1, 1, 1)}


def noise(count, side=32, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, side, side, 3), dtype=np.uint8)


def random_cnn(outputs=3, inplace=False, seed=0):
    """Its head isn't a global mean, so that the gradient CAMs differ from each other."""
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Conv2d(3, 6, 3, 2, 1),
        nn.ReLU(inplace),
        nn.Conv2d(6, 8, 3, 2, 1),
        nn.ReLU(inplace),
        nn.Flatten(),
        nn.Linear(8 * 8 * 8, outputs),
    )


def wrapped(module, classes="abc", **options):
    return wrap_image_model(module, classes=list(classes), **{"size": 32, **options})


class Redness(nn.Module):
    """One logit: 400 times the mean of how much redder than green the picture is, less 4."""

    def __init__(self):
        super().__init__()
        self.red = nn.Sequential(nn.Conv2d(3, 1, 1, bias=False), nn.ReLU(), nn.AvgPool2d(2))
        self.red[0].weight.data = torch.tensor([1.0, -1.0, 0.0]).view(1, 3, 1, 1)

    def forward(self, x):
        return 400 * self.red(x).mean(dim=(1, 2, 3)) - 4


def redness(side=56):
    return wrapped(Redness(), ["green", "red"], size=side, **UNSCALED)


def red_square(top=8, left=32, side=56):
    frame = np.full((side, side, 3), (40, 160, 40), np.uint8)
    square = np.zeros((side, side), bool)
    square[top : top + 12, left : left + 12] = True
    frame[square] = (220, 30, 30)
    return frame, square


def drawn_leaves(classes, each, *, masked=None, synthetic=True, size=128):
    photos, masks, labels = {}, {}, {}
    for name in classes:
        for seed in range(each):
            key = f"{name}/{seed:03}"
            photos[key], levels = draw_leaf(name, seed=1000 + seed, size=size)
            labels[key] = name
            if masked is None or masked(name, seed):
                masks[key] = Mask(levels == 2, levels > 0)
    return leaves_from_arrays(photos, masks, labels, name="drawn", synthetic=synthetic)


def save_tiny_resnet(folder, seed=0):
    """A transformers ResNet with ResNet-50's structure, random weights and its processor."""
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(seed)
    config = ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 16, 32, 32], depths=[2, 1, 2, 2], num_labels=3
    )
    model = ResNetForImageClassification(config).eval()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight, layer.running_var):
                nn.init.uniform_(values, 0.5, 1.5)
            for values in (layer.bias, layer.running_mean):
                nn.init.normal_(values, 0, 0.1)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ConvNextImageProcessor", "size": 64, "crop_pct": 0.5,'
        '"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4], "resample": 3}'
    )
    return model


def save_tiny_vit(folder, size=(48, 32), patch=8):
    from transformers import ViTConfig, ViTForImageClassification

    torch.manual_seed(0)
    config = ViTConfig(
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=16,
        image_size=list(size),
        patch_size=patch,
        initializer_range=0.3,
        attn_implementation="eager",
    )
    model = ViTForImageClassification(config).eval()
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor",'
        f'"size": {{"height": {size[0]}, "width": {size[1]}}}}}'
    )
    return model
