"""Splits that do not leak: duplicates and neighbouring shots stay on one side."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from xaicore.vision.photos import Pixels

BLOCK = 20
RESHOT_SIMILARITY = 0.88
_THUMBNAIL = 16


def every_nth_block(labels: Sequence[str | None], *, period: int = 5, phase: int = 0) -> list[bool]:
    """Mark one block in `period` of photos in path order, since neighbours share a shoot.

    Blocks hold 20 photos, or fewer where the typical class would otherwise miss a turn.
    """
    sizes = sorted(Counter(labels).values())
    block = int(np.clip(sizes[(len(sizes) - 1) // 2] // period, 1, BLOCK)) if sizes else 1
    return [position // block % period == phase for position in range(len(labels))]


def thumbnail(photo: Pixels) -> Pixels:
    """uint8 (16, 16, 3): enough to recognise a second shot of the same leaf."""
    size = (_THUMBNAIL, _THUMBNAIL)
    return np.asarray(cv2.resize(photo, size, interpolation=cv2.INTER_AREA), np.uint8)


def duplicate_groups(digests: Sequence[str], thumbnails: Pixels) -> NDArray[np.int64]:
    """For each photo, the position of the first photo that is identical to it or a re-shot.

    Re-shots are photos whose edges correlate in a thumbnail, (n, 16, 16, 3), after taking out
    what the whole set has in common, such as a frame or a fixed pose.
    """
    count = len(digests)
    values = thumbnails.astype(np.float32)
    edges = np.hstack([np.diff(values, axis=axis).reshape(count, -1) for axis in (1, 2)])
    edges = np.sign(edges) * np.sqrt(np.abs(edges))
    # Shrunk towards zero, or a set of two copies would have everything in common.
    edges -= edges.sum(axis=0) / (count + 10)
    edges /= np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1e-6)

    first_with: dict[str, int] = {}
    groups = np.array([first_with.setdefault(digest, i) for i, digest in enumerate(digests)])
    for start in range(0, count, 512):
        similar = edges[start : start + 512] @ edges[: start + 512].T > RESHOT_SIMILARITY
        for row in np.flatnonzero(np.tril(similar, start - 1).any(axis=1)):
            linked = groups[np.flatnonzero(similar[row])]
            groups[np.isin(groups, linked)] = linked.min()
    return groups
