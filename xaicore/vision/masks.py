"""Raster masks as they come: 0/255, 0/1, 16-bit, palette, RGB, alpha-only, or soft-edged."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from xaicore.errors import InputError
from xaicore.vision.photos import Pixels, Region, open_image, read_array
from xaicore.vision.regions import Label, Regions

_WHITE = 0xFFFFFF
_GREY = 0x010101  # a grey level times this is its packed colour
_MOST_LABELS = 64
_MOST_SOFT_LABELS = 6
_NOISE = 24  # how far JPEG moves a flat colour, in levels of 255
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def read_regions(path: Path) -> Regions:
    """The labels of a mask file. Two-valued and soft masks are split at half their range."""
    if path.suffix.lower() == ".npy":
        return regions_of_array(read_array(path), path.name)
    with open_image(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
        lossy = image.format in ("JPEG", "MPO", "HEIF")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "P" and image.getcolors(_MOST_LABELS // 2):
            return replace(_regions(*_from_palette(image)), upright=turned)
        return replace(_from_image(image, path.name, lossy=lossy), upright=turned)


def regions_of_array(mask: NDArray[Any], name: str) -> Regions:
    """The labels of a mask held as (H, W) numbers or uint8 (H, W, 3) colours."""
    mask = mask if mask.ndim == 2 else np.squeeze(mask)
    if mask.ndim == 2 and mask.size and mask.dtype.kind in "biuf":
        kind = np.float32 if mask.dtype.kind == "f" else np.uint8 if mask.max() < 256 else np.int32
        return _from_image(Image.fromarray(mask.clip(0).astype(kind)), name, lossy=False)
    if mask.shape[2:] == (3,) and mask.dtype == np.uint8:
        return _from_image(Image.fromarray(mask), name, lossy=False)
    raise InputError(f"{name}: shape {mask.shape} is not one mask. Give (height, width) numbers.")


def _from_image(image: Image.Image, name: str, *, lossy: bool) -> Regions:
    values, coloured = _values(image)
    present = _distinct(values)
    if len(present) > 2 and (lossy or _is_soft(values, present, coloured)):
        return _from_soft(values, coloured, name, lossy)
    return _regions(values, _named(present, coloured))


def _regions(values: NDArray[Any], labels: dict[int, Label]) -> Regions:
    marked = [value for value, label in labels.items() if not label.background]
    if len(marked) == 1 and _is_backdrop(values == marked[0]):
        labels[marked[0]] = replace(labels[marked[0]], doubtful=True)

    def select(chosen: Sequence[Label]) -> Region:
        return np.isin(values, [value for value, label in labels.items() if label in chosen])

    return Regions(tuple(labels.values()), (values.shape[0], values.shape[1]), select)


def _is_backdrop(region: Region) -> bool:
    """True for the white of an inverted mask, which runs all round the picture."""
    border = np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]])
    return bool(border.mean() > 0.9 and region.mean() > 0.5)


def _from_palette(image: Image.Image) -> tuple[NDArray[Any], dict[int, Label]]:
    indices = np.asarray(image)
    palette = np.zeros((256, 3), np.uint8)
    declared = np.reshape(image.getpalette() or [], (-1, 3))
    palette[: len(declared)] = declared
    colours = _packed(palette)
    present = _distinct(indices)
    background = next((index for index in present if colours[index] == 0), 0)
    labels = {
        index: Label(str(index), (f"#{colours[index]:06x}",), background=index == background)
        for index in present
    }
    marked = [index for index in present if index != background]
    if len(marked) == 1:
        (index,) = marked
        # A palette with unused classes and one big solid region: a healthy leaf's outline.
        outline = len(np.unique(colours)) > 2 and _largest_share(indices == index) > 0.06
        white = bool(colours[index] == _WHITE)
        labels[index] = replace(labels[index], plain=white, doubtful=outline and not white)
    return indices, labels


def _largest_share(region: Region) -> float:
    areas = cv2.connectedComponentsWithStats(region.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return float(areas.max() / region.size)


def _values(image: Image.Image) -> tuple[NDArray[Any], bool]:
    """One integer a pixel, and whether it is a packed colour rather than a grey level."""
    if image.mode in ("1", "L") or image.mode.startswith(("I", "F")):
        grey = np.asarray(image.convert("L") if image.mode == "1" else image)
        if grey.dtype.kind == "f":
            grey = np.nan_to_num(grey)
            grey = grey * 255 if grey.max() <= 1 else grey
            return np.rint(grey).astype(np.int32), False
        return grey, False
    rgba = np.asarray(image.convert("RGBA"))
    colours, alpha = _packed(rgba), rgba[..., 3]
    if alpha.min() < alpha.max():
        painted = _distinct(colours[alpha == alpha.max()])
        if painted == [0] or len(painted) > _MOST_LABELS:
            return alpha, False  # black strokes or a cut-out: only the alpha channel says where
        colours = np.where(alpha > alpha.max() // 2, colours, 0)
    elif alpha.max() == 0:
        return alpha, False
    if np.array_equal(colours, (colours & 255) * _GREY):
        return (colours & 255).astype(np.uint8), False
    return colours, True


def _packed(colours: Pixels) -> NDArray[np.int32]:
    red, green, blue = (colours[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _distinct(values: NDArray[Any]) -> list[int]:
    # Masks are long runs of one value: keeping each run's first pixel spares sorting millions.
    flat = values.ravel()
    return [int(value) for value in np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))]


def _named(present: Sequence[int], coloured: bool) -> dict[int, Label]:
    two_valued = len(present) <= 2
    # Two greys with no zero among them are still dark and light; small ones are class numbers.
    darkest = present[0] if len(present) == 2 and not coloured and present[1] > 127 else 0
    labels = {}
    for value in present:
        if coloured:
            grey = (str(value & 255),) if value % _GREY == 0 else ()
            name, aliases = f"#{value:06x}", grey
        else:
            name, aliases = str(value), (f"#{value * _GREY:06x}",) if 0 <= value < 256 else ()
        plain = two_valued and not coloured and (value == 1 or value > 127)
        labels[value] = Label(name, aliases, background=value == darkest, plain=plain)
    return labels


def _is_soft(values: NDArray[Any], present: Sequence[int], coloured: bool) -> bool:
    """True when most values occur only along edges, as blending leaves them."""
    if len(present) > (_MOST_LABELS if coloured or values.dtype == np.uint8 else 1000):
        return True
    if not coloured and present[-1] < _MOST_LABELS:
        return False  # class numbers, however thin their regions
    levels = values.astype(np.float32)
    flat = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, _NEIGHBOURS) == 0
    solid = len(_distinct(values[flat])) if flat.any() else 0
    return len(present) - solid > max(2, solid)


def _from_soft(values: NDArray[Any], coloured: bool, name: str, lossy: bool) -> Regions:
    """Recover the colours that a soft or compressed mask was painted in."""
    if coloured:
        pixels = np.stack([values >> shift & 255 for shift in (16, 8, 0)], axis=2).astype(np.uint8)
    elif lossy and values.max() < _NOISE:
        raise InputError(
            f"{name}: JPEG has blurred this mask's small label values. Save it as PNG."
        )
    else:
        levels = values if values.max() <= 255 else values * (255 / values.max())
        pixels = np.repeat(levels.astype(np.uint8)[..., None], 3, axis=2)
    paints = _paints(pixels)
    two_valued = not 2 < len(paints) <= _MOST_SOFT_LABELS
    if two_valued and (len(paints) != 2 or not coloured):
        brightness = pixels.max(axis=2)
        ends = (brightness.argmin(), brightness.argmax())
        paints = [pixels.reshape(-1, 3)[end] for end in ends]
    distances = np.stack([cv2.absdiff(pixels, np.full_like(pixels, p)).max(axis=2) for p in paints])
    stray = distances.min(axis=0)
    if (stray > _NOISE).mean() > (0.12 if coloured else 0.35) or (stray <= 3).mean() < 0.3:
        raise InputError(
            f"{name}: this looks like a photo, not a mask. "
            "If the two were swapped, give the photo first and the mask second."
        )
    colours = [int(_packed(_rounded(paint))) for paint in paints]
    if not two_valued:
        colours = colours if coloured else [colour & 255 for colour in colours]
        snapped = np.array(colours, np.int32)[distances.argmin(axis=0)]
        return _regions(snapped, _named(sorted(set(colours)), coloured))
    off, on = np.argsort([int(paint.sum()) for paint in paints])
    shown = Label(f"#{colours[on]:06x}", ("255",), plain=True)
    labels = {
        0: Label("0", ("#000000",), background=True),
        1: shown if coloured else Label("255", ("#ffffff",), plain=True),
    }
    return _regions((distances[on] < distances[off]).astype(np.uint8), labels)


def _paints(pixels: Pixels) -> list[Pixels]:
    """The distinct colours that fill whole areas, commonest first."""
    flat = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _NEIGHBOURS).max(axis=2) <= 2
    colours, counts = np.unique(_packed(pixels[flat]), return_counts=True)
    paints: list[Pixels] = []
    for index in np.argsort(-counts)[: (counts >= max(16, flat.size / 5000)).sum()][:256]:
        paint = np.array([colours[index] >> shift & 255 for shift in (16, 8, 0)])
        if all(np.abs(paint - other).max() > _NOISE for other in paints):
            paints.append(paint.astype(np.uint8))
    # A lesion a few pixels wide fills no area, yet stands far above the colours that do.
    for channel in range(3 if paints else 0):
        brightest = pixels.reshape(-1, 3)[pixels[..., channel].argmax()]
        if int(brightest[channel]) - max(int(paint[channel]) for paint in paints) > 4 * _NOISE:
            paints.append(brightest)
    return paints


def _rounded(paint: Pixels) -> Pixels:
    """Undo JPEG's drift, so that one colour has one name in every file."""
    usual = np.array([0, 64, 128, 192, 255])
    nearest = usual[np.abs(paint[:, None] - usual).argmin(axis=1)]
    return np.where(np.abs(nearest - paint) <= _NOISE / 2, nearest, paint).astype(np.uint8)
