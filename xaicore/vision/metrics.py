"""The scores of a heatmap by name, and how a user adds one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from xaicore.audit.result import Metric
from xaicore.errors import InputError
from xaicore.vision.photos import Heat, Region

MetricFunction = Callable[[Heat, Region], float]
"""Scores a heatmap from 0 to 1 against a non-empty lesion mask, both (H, W)."""


def _higher(label: str, description: str) -> Metric:
    return Metric(label, higher_is_better=True, description=description)


METRICS = {
    "iou": Metric(
        "IoU",
        higher_is_better=True,
        primary=True,
        description="Pixels both highlighted and lesion, over pixels that are either.",
    ),
    "iou-otsu": _higher("IoU, Otsu", "IoU at the level that best splits each heatmap in two."),
    "iou-top": _higher("IoU, top 10%", "IoU of the hottest tenth of the picture."),
    "iou-area": _higher("IoU, mask area", "IoU of as many hottest pixels as the lesion has."),
    "dice": _higher("Dice", "Twice the overlap, over the highlighted plus the lesion area."),
    "precision": _higher("Precision", "Share of the highlighted pixels that are lesion."),
    "recall": _higher("Recall", "Share of the lesion that is highlighted."),
    "pointing": _higher("Peak in lesion", "Pointing game: 1 if the hottest pixel is lesion."),
    "ap": _higher("Pixel AP", "Average precision of pixels ranked by heat."),
    "auc": _higher("Pixel AUC", "Chance that a lesion pixel is hotter than another pixel."),
    "rank": _higher("Rank accuracy", "Share of lesion among as many hottest pixels as it has."),
    "mass": _higher("Heat on lesion", "Mass accuracy: the share of all heat that is on lesion."),
    "heat-leaf": Metric(
        "Heat on healthy leaf", False, description="Share of all heat on leaf that is not lesion."
    ),
    "heat-background": Metric(
        "Heat on background", False, description="Share of all heat that is off the leaf."
    ),
    "highlighted": Metric(
        "Highlighted area", False, description="Share of the picture above the threshold."
    ),
}


@dataclass(frozen=True)
class CustomMetric:
    """A user's score with its direction. A bare function counts as higher is better."""

    function: MetricFunction
    higher_is_better: bool = True


def custom_metrics(given: Mapping[str, MetricFunction | CustomMetric]) -> dict[str, CustomMetric]:
    if taken := set(given) & set(METRICS):
        raise InputError(f"There is already a metric called {min(taken)}. Choose another name.")
    return {
        name: m if isinstance(m, CustomMetric) else CustomMetric(m) for name, m in given.items()
    }
