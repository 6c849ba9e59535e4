"""A trained classifier's last step: measure it on the held-out photos, and record what it saw."""

from collections.abc import Iterator, Sequence

import numpy as np

import xaicore
from xaicore.progress import Progress, silent
from xaicore.vision.dataset import LeafItem, LeafSet
from xaicore.vision.models.demo import DEMO_CARD
from xaicore.vision.models.heads import Classifier, head_bytes
from xaicore.vision.models.model import Frames, resize_and_crop
from xaicore.vision.models.network import Network

_CHUNK = 32
ATLDSD_NOTICE = (
    "Trained on ATLDSD (Feng and Chao, 2022). Its licence, reportedly CC BY-NC-SA 4.0, applies to "
    "these weights: no commercial use."
)


def classes_of(items: Sequence[LeafItem]) -> list[str]:
    return sorted({item.label for item in items if item.label is not None})


def framed(leaves: LeafSet, items: Sequence[LeafItem], side: int) -> Iterator[Frames]:
    """The photos as frames (n, side, side, 3), a few at a time."""
    framing = resize_and_crop((side, side))
    for start in range(0, len(items), _CHUNK):
        yield np.stack([framing(leaves.photo(i), True) for i in items[start : start + _CHUNK]])


def finished_head(
    classifier: Classifier,
    leaves: LeafSet,
    seen: Sequence[LeafItem],
    *,
    title: str,
    recipe: str,
    notice: str | None,
    masks_seen: Sequence[LeafItem] = (),
    with_last_stage: bool = False,
    progress: Progress = silent,
) -> bytes:
    """The head file of a classifier that was trained on `seen`."""
    classes = classes_of(seen)
    held_out = [item for item in leaves.items if item.held_out and item.label is not None]
    network = Network(classifier, classifier.device, (classifier.side,) * 2)
    predicted: list[int] = []
    for frames in framed(leaves, held_out, classifier.side):
        progress(len(predicted) / len(held_out), "Testing on the held-out photos")
        predicted.extend(network.probabilities(frames).argmax(axis=1))
    right = [classes[n] == item.label for n, item in zip(predicted, held_out, strict=True)]
    description = {
        "title": title,
        "classes": classes,
        "accuracy": float(np.mean(right)) if right else None,
        "held_out": len(right),
        "notice": _default_notice(leaves) if notice is None else notice,
        "provenance": (
            f"{recipe}, on {len(seen):,} photos of {leaves.name} (digest {leaves.digest[:12]}), "
            f"by xaicore {xaicore.__version__}."
        ),
        "synthetic": leaves.synthetic,
        "seen_photos": sorted({item.pixel_digest for item in seen}),
        "seen_masks": sorted({item.pixel_digest for item in masks_seen}),
    }
    return head_bytes(classifier, description, with_last_stage=with_last_stage)


def _default_notice(leaves: LeafSet) -> str:
    if leaves.synthetic:
        return DEMO_CARD.notice
    return ATLDSD_NOTICE if leaves.name.lower() == "atldsd" else ""
