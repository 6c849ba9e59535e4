"""Tests a model directly: hide the background, the leaf or the lesions, and see what it says."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaicore import cache
from xaicore.audit.statistics import one_of_each_group
from xaicore.progress import Progress, silent
from xaicore.vision.dataset import LeafItem, LeafSet
from xaicore.vision.models.model import Frames, ImageModel
from xaicore.vision.selection import class_index

Region = NDArray[np.bool_]

GREY = 128
LESION_MARGIN = 2  # pixels, since outlines seldom take in a lesion's rim
COLUMNS = ["item", "condition", "prediction", "correct", "changed", "area"]


def hiding_test(
    model: ImageModel,
    leaves: LeafSet,
    items: Sequence[LeafItem],
    *,
    most: int = 100,
    seed: int = 0,
    progress: Progress = silent,
) -> pd.DataFrame:
    """The diagnosis of at most `most` of the masked `items` under each condition of `hidden`.

    `correct` is 1, 0, or NaN where the model doesn't know the label. `changed` is against the
    untouched photo, and `area` is the share of the frame that was hidden.
    """
    masked = [item for item in items if item.has_mask]
    if len(masked) > most:
        masked = [masked[n] for n in one_of_each_group([i.group for i in masked], most, seed=seed)]
    rows = []
    for done, item in enumerate(masked):
        progress(done / len(masked), f"Hiding parts of the photos from {model.name}")
        mask = leaves.mask(item)
        assert mask is not None
        frame, lesion = model.frame(leaves.photo(item)), model.frame_mask(mask.lesion)
        leaf = None if mask.leaf is None else model.frame_mask(mask.leaf)
        key = cache.digest("hiding", 1, model.digest, frame, lesion, leaf, seed)
        trials = cache.cached_arrays(key, partial(_trials, model, frame, lesion, leaf, seed))
        truth, untouched = class_index(item.label, model), trials["predicted"][0]
        for condition, said, area in zip(
            trials["conditions"], trials["predicted"], trials["areas"], strict=True
        ):
            correct = np.nan if truth is None else float(said == truth)
            rows.append(
                (item.id, str(condition), model.classes[said], correct, said != untouched, area)
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def _trials(
    model: ImageModel, frame: Frames, lesion: Region, leaf: Region | None, seed: int
) -> cache.Arrays:
    versions = hidden(frame, lesion, leaf, seed=seed)
    frames, regions = zip(*versions.values(), strict=True)
    return {
        "conditions": np.array(list(versions)),
        "predicted": model.predict(np.stack(frames)).argmax(axis=1),
        "areas": np.mean(regions, axis=(1, 2)),
    }


def hidden(
    frame: Frames, lesion: Region, leaf: Region | None, *, seed: int = 0
) -> dict[str, tuple[Frames, Region]]:
    """The frame (h, w, 3) and its hidden region (h, w) under each condition that the masks allow.

    "background" and "leaf" are greyed out. "lesions" are painted over from their surroundings,
    since a grey patch in their place and shape would be a lesion of its own. Each has a "-control":
    the same shape, hidden the same way, moved as far off the region as it fits. For lesions that
    is onto healthy leaf, or next to them if the leaf isn't outlined.
    """
    rng = np.random.default_rng(seed)
    versions = {"none": (frame, np.zeros_like(lesion))}
    if leaf is not None and leaf.any() and not leaf.all():
        for name, region in (("background", ~leaf), ("leaf", leaf)):
            for suffix, part in (("", region), ("-control", _moved(region, ~region, rng))):
                versions[name + suffix] = np.where(part[..., None], np.uint8(GREY), frame), part
    if lesion.any() and not lesion.all():
        region = _grown(lesion, LESION_MARGIN)
        near = _grown(lesion, len(frame) // 8) if leaf is None else leaf
        welcome = np.where(region, -region.sum(), near)  # above all, it must miss the lesions
        for suffix, part in (("", region), ("-control", _moved(region, welcome, rng))):
            painted = cv2.inpaint(frame, part.astype(np.uint8), 3, cv2.INPAINT_TELEA)
            versions["lesions" + suffix] = np.asarray(painted, np.uint8), part
    return versions


def _grown(region: Region, radius: int) -> Region:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return np.asarray(cv2.dilate(region.astype(np.uint8), disc), bool)


def _moved(region: Region, welcome: NDArray[np.generic], rng: np.random.Generator) -> Region:
    """`region` after one of the cyclic shifts that cover the highest sum of `welcome`."""
    spectrum = np.fft.rfft2(welcome) * np.fft.rfft2(region).conj()
    landed = np.fft.irfft2(spectrum, region.shape).round()
    shift = rng.choice(np.argwhere(landed == landed.max()))
    return np.roll(region, tuple(shift), axis=(0, 1))
