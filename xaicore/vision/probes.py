"""Runs the tests that question a model and its explainers directly, on samples of an audit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from xaicore.audit.statistics import one_of_each_group
from xaicore.progress import Progress, part
from xaicore.vision.checks import explainer_checks
from xaicore.vision.dataset import LeafItem, LeafSet
from xaicore.vision.explainers import ImageExplainer
from xaicore.vision.heatmaps import heatmaps_of
from xaicore.vision.hiding import hiding_test
from xaicore.vision.models import ImageModel

CHECKED_PHOTOS = 24


def probe(
    leaves: LeafSet,
    items: Sequence[LeafItem],
    models: Sequence[ImageModel],
    explainers: Mapping[str, Sequence[ImageExplainer]],
    layer: str | None,
    seed: int,
    progress: Progress,
) -> dict[str, pd.DataFrame]:
    """The tables "hiding_trials", "checks" and "curves". `explainers` is keyed by model name."""
    sample = [
        items[n] for n in one_of_each_group([i.group for i in items], CHECKED_PHOTOS, seed=seed)
    ]
    parts = defaultdict(list)
    for place, model in enumerate(models):
        step = part(progress, place / len(models), (place + 1) / len(models))
        trials = hiding_test(model, leaves, items, seed=seed, progress=part(step, 0, 0.55))
        if len(trials):
            parts["hiding_trials"].append(trials.assign(model=model.name))

        chosen = explainers[model.name]
        frames = [model.frame(leaves.photo(item)) for item in sample]
        found = heatmaps_of(model, frames, chosen, layer=layer, seed=seed)
        checks, curves = explainer_checks(
            model,
            np.stack(frames),
            [item.id for item in sample],
            chosen,
            maps={e.id: np.stack([one.maps[e.id] for one in found]) for e in chosen},
            layer=layer,
            most=len(sample),
            seed=seed,
            progress=part(step, 0.55, 1),
        )
        parts["checks"].append(checks)
        parts["curves"].append(curves)
    return {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
