"""Heatmaps and masks drawn on a photo. Everything here is uint8 (H, W, 3)."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from xaicore.vision.photos import Heat, Pixels, Region
from xaicore.vision.regions import Mask

# From Okabe and Ito's palette, which stays distinct under colour blindness.
HIT, MISSED, FALSE = (240, 228, 66), (213, 94, 0), (86, 180, 233)
DEFAULT_OPACITY = 0.55


def _blend(photo: Pixels, paint: Pixels, opacity: float) -> Pixels:
    return np.asarray(cv2.addWeighted(paint, opacity, photo, 1 - opacity, 0), np.uint8)


def heat_levels(heat: Heat) -> Pixels:
    """A heatmap as uint8 (H, W)."""
    return np.rint(heat.clip(0, 1) * 255).astype(np.uint8)


def heat_overlay(photo: Pixels, heat: Heat, *, opacity: float = DEFAULT_OPACITY) -> Pixels:
    coloured = cv2.applyColorMap(heat_levels(heat), cv2.COLORMAP_INFERNO)
    return _blend(photo, np.asarray(cv2.cvtColor(coloured, cv2.COLOR_BGR2RGB), np.uint8), opacity)


def mask_picture(mask: Mask) -> Pixels:
    """Lesion white, healthy leaf grey, the rest black."""
    leaf = 0 if mask.leaf is None else mask.leaf * 80
    return np.dstack([np.where(mask.lesion, 255, leaf).astype(np.uint8)] * 3)


def hit_map(photo: Pixels, lit: Region, lesion: Region) -> Pixels:
    """Highlighted lesion, missed lesion and false highlight, on a dimmed photo."""
    dimmed = np.dstack([np.asarray(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), np.uint8) // 2] * 3)
    picture = tinted(dimmed, lit, FALSE, opacity=0.55)
    picture[lesion & ~lit], picture[lesion & lit] = MISSED, HIT
    return picture


def tinted(photo: Pixels, region: Region, colour: Sequence[int], *, opacity: float) -> Pixels:
    painted = _blend(photo, np.full_like(photo, colour), opacity)
    return np.where(region[..., None], painted, photo)


def outlined(picture: Pixels, region: Region) -> Pixels:
    """A cyan line just outside a region, so that a tiny lesion stays visible inside it."""
    rim = cv2.dilate(region.astype(np.uint8), np.ones((3, 3), np.uint8)) > region
    return np.where(rim[..., None], np.array([0, 255, 255], np.uint8), picture)


def side_by_side(pictures: Sequence[Pixels]) -> Pixels:
    """Pictures of one height in a row, with white gaps."""
    padded = [
        np.pad(picture, ((0, 0), (0, 4), (0, 0)), constant_values=255) for picture in pictures
    ]
    return np.hstack(padded)[:, :-4]


def captioned(picture: Pixels, caption: str) -> Pixels:
    """The picture at twice its size under a line of text."""
    height, width = (2 * side for side in picture.shape[:2])
    sheet = Image.new("RGB", (width, height + 36), "white")
    sheet.paste(Image.fromarray(picture).resize((width, height), Image.Resampling.NEAREST), (0, 36))
    ImageDraw.Draw(sheet).text((4, 18), caption, "black", anchor="lm", font_size=width // 24)
    return np.asarray(sheet)


def shrunk(photo: Pixels, longest: int) -> Pixels:
    """The photo with no side over `longest`."""
    scale = min(1.0, longest / max(photo.shape[:2]))
    size = [max(1, round(side * scale)) for side in photo.shape[1::-1]]
    return np.asarray(cv2.resize(photo, size, interpolation=cv2.INTER_AREA), np.uint8)
