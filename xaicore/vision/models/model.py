"""An image classifier together with the way it wants to see a photo."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from xaicore.vision.models.cards import ModelCard

if TYPE_CHECKING:
    from xaicore.vision.models.network import Network

Frames = NDArray[np.uint8]
Framing = Callable[[Frames, bool], Frames]
"""Resizes and crops uint8 (H, W, 3) to a model's input, smoothly or by nearest neighbour."""


def resize_and_crop(size: tuple[int, int], shortest_side: int | None = None) -> Framing:
    """Squeeze to `size` (height, width), or scale to `shortest_side` and cut out the centre."""

    def framing(pixels: Frames, smooth: bool) -> Frames:
        resample = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        height, width = size
        if shortest_side is not None:
            height, width = (n * shortest_side // min(pixels.shape[:2]) for n in pixels.shape[:2])
        resized = np.array(Image.fromarray(pixels).resize((width, height), resample))
        top, left = round((height - size[0]) / 2), round((width - size[1]) / 2)
        return resized[top : top + size[0], left : left + size[1]]

    return framing


def frame_mask(framing: Framing, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return framing(np.repeat(mask[..., None].astype(np.uint8), 3, axis=2), False)[..., 0] > 0


@dataclass(frozen=True, kw_only=True)
class ImageModel(ModelCard):
    """A loaded model. It holds no state between calls, so threads can share it."""

    network: "Network" = field(repr=False, compare=False)
    framing: Framing = field(repr=False, compare=False)
    layers: tuple[str, ...]
    """Layers worth explaining, from the input to the output. Any spatial module's name works."""
    default_layer: str

    def frame(self, photo: Frames) -> Frames:
        """uint8 (H, W, 3) as the model sees it, uint8 (h, w, 3)."""
        return self.framing(photo, True)

    def frame_mask(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """bool (H, W) resized and cropped like the photo, without smoothing, bool (h, w)."""
        return frame_mask(self.framing, mask)

    def predict(self, frames: Frames) -> NDArray[np.float32]:
        """Probabilities (n, classes) of uint8 frames (n, h, w, 3)."""
        return self.network.probabilities(frames)
