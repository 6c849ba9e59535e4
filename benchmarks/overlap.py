"""Overlap scores against Quantus, on the four that both have."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Row, best_time
from xaicore.vision.demo import draw_leaf
from xaicore.vision.explainers import upsample
from xaicore.vision.overlap import overlap_scores

CASES = {"224 × 224": (224, 64), "1,024 × 1,024": (1024, 4)}


def _maps(side: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    lesions = np.stack([draw_leaf("Blight", seed=n, size=side)[1] == 2 for n in range(count)])
    # A trace of noise breaks ties, which Quantus resolves by the order of the pixels.
    heats = (
        np.stack(
            [
                upsample(rng.random((7, 7)), (side, side))
                + upsample(lesion[::32, ::32], (side, side))
                for lesion in lesions
            ]
        )
        + rng.random(lesions.shape, np.float32) / 100
    )
    return heats / heats.max(axis=(1, 2), keepdims=True), lesions


def _ours(heats: np.ndarray, lesions: np.ndarray) -> list[dict[str, float]]:
    return [overlap_scores(heat, lesion) for heat, lesion in zip(heats, lesions, strict=True)]


def _theirs(heats: np.ndarray, lesions: np.ndarray) -> dict[str, Any]:
    import quantus

    metrics = {
        "pointing": quantus.PointingGame,
        "mass": quantus.RelevanceMassAccuracy,
        "rank": quantus.RelevanceRankAccuracy,
        "auc": quantus.AUC,
    }
    # Quantus's kernels alone: calling a metric adds input checks that cost far more than these.
    return {
        name: metric(disable_warnings=True).evaluate_batch(a_batch=heats, s_batch=lesions)
        for name, metric in metrics.items()
    }


def rows() -> Iterator[Row]:
    for case, (side, count) in CASES.items():
        heats, lesions = _maps(side, count)
        ours_s, ours = best_time(partial(_ours, heats, lesions))
        peer_s, theirs = best_time(partial(_theirs, heats, lesions))
        gap = max(
            np.abs(np.array([scores[name] for scores in ours]) - values).max()
            for name, values in theirs.items()
        )
        yield Row(
            "Overlap scores",
            f"{count} heatmaps of {case}",
            "Quantus",
            ours_s,
            peer_s,
            10,
            f"largest difference {gap:.0e}",
            "Quantus: its kernels for pointing, mass, rank and AUC. Ours: those and nine more.",
        )
