"""Small synthetic files for the tests of the image half."""

import numpy as np
from PIL import Image

from xaicore.vision.demo import draw_leaf

PALETTE = [0, 0, 0, 0, 128, 0, 255, 0, 0, 0, 0, 128]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def palette_image(levels, palette=PALETTE):
    image = Image.fromarray(levels)
    image.putpalette(palette)
    return image


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def write_leaves(root, photo="images/{n}.png", mask="masks/{n}.png", count=3, first_seed=1000):
    """Blighted leaves with 0/255 masks. Returns each photo's path below root and its lesion."""
    lesions = {}
    for n in range(count):
        pixels, levels = draw_leaf("Blight", seed=first_seed + n)
        save(root / photo.format(n=n), pixels)
        save(root / mask.format(n=n), np.uint8(255) * (levels == 2))
        lesions[photo.format(n=n)] = levels == 2
    return lesions
