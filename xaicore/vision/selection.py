"""Which photos an audit's figures may rest on, given what its models were trained on."""

import re
from collections.abc import Sequence

import numpy as np

from xaicore.errors import InputError
from xaicore.vision.dataset import LeafSet
from xaicore.vision.models.cards import ModelCard

MASK_SEEN = "guided by their masks in training"
SEEN = "seen in training"
NOT_HELD_OUT = "not held out"
NOT_SAMPLED = "outside the sample"


def reasons_to_leave_out(
    leaves: LeafSet, cards: Sequence[ModelCard], *, include_seen: bool, most: int | None, seed: int
) -> dict[str, str]:
    """Why each left-out photo is left out, by id. All models share the photos that remain.

    A duplicate or re-shot of a training photo counts as that photo.
    """
    masks_seen, seen = guided_groups(leaves, cards), seen_groups(leaves, cards)
    # A model trained on this very split is judged on its held-out part and nothing else.
    rest = [item.group in seen for item in leaves.items if not item.held_out]
    trained_here = 2 * sum(rest) > len(rest)
    reasons = {}
    for item in leaves.items:
        if item.group in masks_seen:
            reasons[item.id] = MASK_SEEN
        elif not include_seen and item.group in seen:
            reasons[item.id] = SEEN
        elif not include_seen and trained_here and not item.held_out:
            reasons[item.id] = NOT_HELD_OUT
    rest_ids = [item.id for item in leaves.items if item.id not in reasons]
    if not rest_ids:
        hint = "" if MASK_SEEN in reasons.values() else ", or pass --include-seen"
        raise InputError(
            f"{leaves.name}: the model was trained on every photo. Add new ones{hint}."
        )
    unsampled = np.random.default_rng(seed).permutation(len(rest_ids))[most or len(rest_ids) :]
    return reasons | {rest_ids[position]: NOT_SAMPLED for position in unsampled}


def seen_groups(leaves: LeafSet, cards: Sequence[ModelCard]) -> set[str]:
    """The groups of duplicates of which a model was trained on a photo."""
    return _groups_in(leaves, [card.seen_photos for card in cards])


def guided_groups(leaves: LeafSet, cards: Sequence[ModelCard]) -> set[str]:
    """The groups of which a model was trained on a mask. Their scores are never shown."""
    return _groups_in(leaves, [card.seen_masks for card in cards])


def _groups_in(leaves: LeafSet, digests: Sequence[frozenset[str]]) -> set[str]:
    return {item.group for item in leaves.items if any(item.pixel_digest in d for d in digests)}


def class_index(label: str | None, card: ModelCard) -> int | None:
    """A class's place among the model's, ignoring case, spaces, hyphens and underscores."""
    known = [_bare(name) for name in card.classes]
    return known.index(_bare(label)) if label is not None and _bare(label) in known else None


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
