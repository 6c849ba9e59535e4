"""Checks of image explainers that need no mask: faithfulness, stability and model randomisation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache as memoised
from functools import partial

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaicore import cache
from xaicore.audit.statistics import one_of_each_group
from xaicore.progress import Progress, silent
from xaicore.vision.explainers import ImageExplainer, Maps, explain, resolve, upsample
from xaicore.vision.models.model import Frames, ImageModel

SHARES = (0.0, 0.05, 0.2, 0.5, 1.0)
"""Shares of the pixels at which the curves are measured: closer together where they are steep."""
NOISE_LEVELS = 2.0  # of 255: less than saving as JPEG changes
RANDOM = "baseline-random"
CURVES = ("deletion", "insertion")
_RANDOM_CELLS = 7
_BLURRED_CELLS = 4
_SLOW_RERUNS = 3


def explainer_checks(
    model: ImageModel,
    frames: Frames,
    ids: Sequence[str],
    explainers: Sequence[str | ImageExplainer],
    *,
    maps: Mapping[str, Maps] | None = None,
    layer: str | None = None,
    most: int = 24,
    seed: int = 0,
    progress: Progress = silent,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `checks` and `curves` that `audit.assemble` takes, on at most `most` of the frames.

    Every check is of the predicted class. `maps` are the explainers' maps of all the frames, if
    they are at hand. Stability and randomisation run an explainer again, so a slow one has them
    on three frames only. An empty map has no similarity, and its curves are the random order's.
    """
    chosen = [resolve(explainer) for explainer in explainers]
    positions = one_of_each_group(ids, most, seed=seed)

    @memoised
    def randomised() -> ImageModel:
        return replace(model, network=model.network.randomised(seed))

    checks, points = [], []
    for done, n in enumerate(positions):
        progress(done / len(positions), f"Checking the explanations of {model.name}")
        known = {e.id: maps[e.id][n] for e in chosen if maps and e.id in maps}
        rerun = [e for e in chosen if done < _SLOW_RERUNS or not e.slow]
        compute = partial(_measure, model, randomised, frames[n], chosen, rerun, known, layer, seed)
        settings = model.digest, [e.id for e in chosen], [e.id for e in rerun], layer, seed
        key = cache.digest("image-checks", 1, settings, frames[n], *known.values())
        # A user's function has no digest, so nothing says whether it has changed.
        measured = (
            compute() if any(e.function for e in chosen) else cache.cached_arrays(key, compute)
        )
        for name, values in measured.items():
            explainer, _, check = name.rpartition(":")
            if check in CURVES:
                points += [(explainer, check, *point) for point in zip(SHARES, values, strict=True)]
                gain = np.trapezoid(values - measured[f"{RANDOM}:{check}"], SHARES)
                values = -gain if check == "deletion" else gain
            if explainer != RANDOM:
                checks.append((ids[n], model.name, explainer, check, float(values)))
    keys = ["explainer", "curve", "share"]
    curves = pd.DataFrame(points, columns=[*keys, "probability"]).groupby(keys, sort=False).mean()
    return (
        pd.DataFrame(checks, columns=["item", "model", "explainer", "check", "value"]),
        curves.reset_index().assign(model=model.name)[["model", *keys, "probability"]],
    )


def _measure(
    model: ImageModel,
    randomised: Callable[[], ImageModel],
    frame: Frames,
    explainers: Sequence[ImageExplainer],
    rerun: Sequence[ImageExplainer],
    known: Mapping[str, Maps],
    layer: str | None,
    seed: int,
) -> cache.Arrays:
    """One frame's curves and similarities, as "<explainer>:<check>"."""
    missing = [explainer for explainer in explainers if explainer.id not in known]
    explained = explain(model, frame[None], missing, layer=layer, seed=seed)
    maps = {**known, **{name: found[0] for name, found in explained.maps.items()}}
    target = int(explained.targets[0])
    rng = np.random.default_rng([seed, int(cache.digest(frame)[:8], 16)])
    measured = dict(_curves(model, frame, maps, explained.probabilities[0], rng))

    rerun = [explainer for explainer in rerun if np.ptp(maps[explainer.id]) > 0]
    noisy = (frame + rng.normal(0, NOISE_LEVELS, frame.shape)).round().clip(0, 255)
    for check, subject, image, methods, draw in (
        ("perturbed", model, noisy.astype(np.uint8), rerun, seed),
        ("reseeded", model, frame, [e for e in rerun if e.stochastic], seed + 1),
        ("randomised", randomised(), frame, rerun, seed),
    ):
        if methods:
            again = explain(subject, image[None], methods, target=target, layer=layer, seed=draw)
            for name, (other,) in again.maps.items():
                alike = np.corrcoef(maps[name].ravel(), other.ravel())[0, 1] if np.ptp(other) else 0
                measured[f"{name}:{check}"] = np.array(alike, float)
    return measured


def _curves(
    model: ImageModel,
    frame: Frames,
    maps: Mapping[str, Maps],
    probabilities: NDArray[np.float32],
    rng: np.random.Generator,
) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """The predicted class's probability as the hottest pixels are blurred, or alone are sharp.

    The random order is a smooth random map: scattered pixels would harm the model more than any
    region does, and say nothing about where it looks. It also breaks the ties in the other maps.
    """
    shape, target = frame.shape[:2], probabilities.argmax()
    coarse = cv2.resize(frame, (_BLURRED_CELLS,) * 2, interpolation=cv2.INTER_AREA)
    blurred = np.asarray(cv2.resize(coarse, shape[::-1]), np.uint8)
    whole, nothing = probabilities[target], model.predict(blurred[None])[0, target]
    chance = upsample(rng.random((_RANDOM_CELLS,) * 2), shape)
    by_regions: dict[str, NDArray[np.float32]] = {}  # explainers often pick the very same pixels
    for name, heatmap in {RANDOM: chance, **maps}.items():
        order = np.lexsort((-chance.ravel(), -upsample(heatmap, shape).ravel()))
        ranks = order.argsort().reshape(*shape, 1)
        tops = np.stack([ranks < share * ranks.size for share in SHARES[1:-1]])
        if (key := cache.digest(tops)) not in by_regions:
            versions = np.where(np.concatenate([~tops, tops]), frame, blurred)
            by_regions[key] = model.predict(versions)[:, target]
        deleted, inserted = by_regions[key].reshape(2, -1)
        yield f"{name}:deletion", np.array([whole, *deleted, nothing], float)
        yield f"{name}:insertion", np.array([nothing, *inserted, whole], float)
