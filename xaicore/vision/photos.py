"""Reading photos as upright 8-bit RGB, whatever the camera or editor saved."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from xaicore import limits
from xaicore.errors import InputError

Pixels: TypeAlias = NDArray[np.uint8]
Region: TypeAlias = NDArray[np.bool_]
Heat: TypeAlias = NDArray[np.float32]

PHOTO_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".webp",
    ".tif",
    ".tiff",
    ".heic",
    ".heif",
    ".bmp",
    ".gif",
)
# Named so that Pillow never hands a file to an outside program, as it does with PostScript.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP", "GIF")

pillow_heif.register_heif_opener()


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image within the pixel limit. Decoding errors in the block name the file."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            limits.require_within(
                image.width * image.height, limits.IMAGE_PIXELS, "pixels", path.name
            )
            yield image
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(
            f"{path}: {error.strerror}. Give an image file that you may read."
        ) from None
    except Image.DecompressionBombError:
        raise InputError(
            f"{path.name}: more than {limits.IMAGE_PIXELS:,} pixels. Save a smaller copy."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path.name}: the file is damaged or is not an image. "
            "Save it again as JPEG, PNG, WebP, TIFF or HEIC."
        ) from error


def read_photo(path: Path) -> Pixels:
    """The photo as uint8 (H, W, 3) RGB, turned as its EXIF tag asks."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            # Pillow clips deep images at 255, which would turn them white.
            return np.repeat(_eight_bit(np.asarray(image))[..., None], 3, axis=2)
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            return np.array(Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB"))
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _eight_bit(values: NDArray[Any]) -> Pixels:
    top = float(np.nanmax(values))
    full_scale = next((scale for scale in (1, 255, 4095, 65535) if top <= scale), top)
    return np.rint(np.nan_to_num(values).clip(0) * (255 / full_scale)).astype(np.uint8)


def read_array(path: Path) -> NDArray[Any]:
    """A heatmap or mask that was saved as .npy."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(
            f"{path.name}: not an array of numbers. Save it with numpy.save."
        ) from error
    limits.require_within(values.size, limits.IMAGE_PIXELS, "values", path.name)
    return np.array(values)


def exif_orientation(path: Path) -> int:
    """The EXIF orientation, 1 to 8; 1 means that the pixels are stored upright."""
    with open_image(path) as image:
        # pillow-heif turns the pixels itself and keeps the tag it applied under this key.
        tag = image.info.get("original_orientation") or image.getexif().get(
            ExifTags.Base.Orientation
        )
        return int(tag) if tag and tag in range(1, 9) else 1


def turn_upright(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Apply an EXIF orientation to an (H, W) array that carries no tag of its own."""
    if orientation in (3, 4, 7, 8):
        values = values[:, ::-1] if orientation == 8 else values[::-1]
    if orientation in (2, 3, 7):
        values = values[:, ::-1]
    if orientation == 6:
        values = values[::-1]
    return np.ascontiguousarray(values.T if orientation > 4 else values)


def pixel_digest(photo: Pixels) -> str:
    """Identifies a photo by its pixels, so that a lossless copy in another format matches."""
    hasher = hashlib.sha256(repr(photo.shape).encode())
    hasher.update(np.ascontiguousarray(photo).data)
    return hasher.hexdigest()


def png_bytes(pixels: Pixels) -> bytes:
    """Encode uint8 (H, W) or (H, W, 3)."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()
