"""Trains a mask-guided head."""

import math

from xaicore import cache
from xaicore.errors import InputError
from xaicore.progress import Progress, part, silent
from xaicore.vision.dataset import LeafSet, diseased_classes
from xaicore.vision.feature_store import feature_store
from xaicore.vision.guided.examples import store_examples, untrained_head
from xaicore.vision.guided.views import Photos
from xaicore.vision.guided.worker import BATCH, Task, fit_in_worker
from xaicore.vision.models.heads import Classifier
from xaicore.vision.models.record import classes_of, finished_head
from xaicore.vision.training import backbone_for, labelled_training_items

STEPS = 1400
SYNTHETIC_STEPS = 250  # the demo is easy, and should take seconds
MOST_EPOCHS = 12


def train_guided_head(
    leaves: LeafSet,
    *,
    swap_backgrounds: bool = True,
    steps: int | None = None,
    title: str | None = None,
    notice: str | None = None,
    seed: int = 0,
    device: str = "auto",
    download: bool = False,
    progress: Progress = silent,
) -> bytes:
    """The bytes of a head file, trained on the photos that aren't held out and on their masks.

    Photos without a mask teach their diagnosis only. `swap_backgrounds` also shows outlined leaves
    on other backgrounds. `steps`, of 16 examples each, defaults to what suits the set's size.
    """
    items = labelled_training_items(leaves)
    classes = classes_of(items)
    healthy = class_without_lesions(leaves)
    backbone = backbone_for(leaves, device=device, download=download)
    # New backgrounds under only some of the classes would be a shortcut of our own making.
    swap = swap_backgrounds and classes_of([item for item in items if item.has_mask]) == classes
    photos = Photos(leaves, items, backbone.side, swap)
    views = photos.views_each
    labels = [classes.index(str(item.label)) for item in items for _ in range(views)]
    epoch = math.ceil(len(labels) / BATCH)
    usual = SYNTHETIC_STEPS if leaves.synthetic else STEPS
    steps = steps or min(max(usual, epoch), MOST_EPOCHS * epoch)

    def train() -> bytes:
        progress(0, "Finding the features' principal components")
        head = untrained_head(backbone, photos, [name != healthy for name in classes])
        with feature_store() as store:
            store_examples(store, backbone, head, photos, part(progress, 0.02, 0.55))
            task = Task(labels, steps, seed, str(backbone.device))
            fit_in_worker(head, store, task, part(progress, 0.55, 0.95))
        return finished_head(
            Classifier(backbone, head),
            leaves,
            items,
            masks_seen=[item for item in items if item.has_mask],
            title=title or f"Mask-guided head for {leaves.name}",
            recipe=f"A mask-guided head ({views} views a photo, {steps:,} steps, seed {seed})",
            notice=notice,
            progress=part(progress, 0.95, 1),
        )

    settings = leaves.name, title, notice, swap, steps, seed
    key = cache.digest("guided-head", 2, leaves.digest, backbone.digest, settings)
    return cache.cached_bytes(key, train)


def class_without_lesions(leaves: LeafSet) -> str | None:
    """The healthy class, if there is one. Refuses a set whose masks can't guide a head.

    It is the class whose masks are empty; failing that, of the classes with no masks at all, the
    one called healthy or else the only one.
    """
    items = labelled_training_items(leaves)
    if not (diseased := diseased_classes(items)):
        raise InputError(
            f"{leaves.name}: no class has lesions marked in its training photos, so nothing can "
            "guide the head. Add masks, or choose which mask values mean lesion."
        )
    others = [name for name in classes_of(items) if name not in diseased]
    masked = {item.label for item in items if item.has_mask}
    empty = [name for name in others if name in masked]
    healthy = empty or [name for name in others if "healthy" in name.lower()] or others
    if len(healthy) > 1:
        raise InputError(
            f"{leaves.name}: a guided head tells classes apart by their lesions, and none are "
            f"marked for {', '.join(healthy)}. Add masks for the diseases among these, or merge "
            "the healthy ones into one class."
        )
    return healthy[0] if healthy else None
