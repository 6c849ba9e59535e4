"""Tables that break an image audit down: by photo, lesion size, confidence and hidden region."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from xaicore.audit.result import Audit, Floats, select
from xaicore.vision.scoring import ESTIMATE_COLUMNS, estimate_cells

HEAT_PLACES = {"mass": "lesion", "heat-leaf": "healthy leaf", "heat-background": "background"}
WRONG_REASON, WRONG_ON_LESION = "Right for the wrong reason", "Wrong, but on the lesion"
HIDDEN_REGIONS = ("background", "leaf", "lesions")
HIDING_CONDITIONS = {
    "none": "Nothing hidden",
    "background": "Background",
    "background-control": "Its shape, moved",
    "leaf": "Leaf",
    "leaf-control": "Its shape, moved",
    "lesions": "Lesions",
    "lesions-control": "Equal area elsewhere",
}
_SIZES = {0.005: "under 0.5%", 0.02: "0.5 to 2%", 0.08: "2 to 8%", np.inf: "over 8%"}
_CONFIDENCES = {0.6: "under 60%", 0.9: "60 to 90%", 0.99: "90 to 99%", np.inf: "over 99%"}
_MISSED_RECALL = 0.1
_ON_LESION_IOU = 0.25


def series_of(audit: Audit, model: str, explainer: str, metric: str) -> Floats:
    """A score of every photo, all NaN if it is nowhere defined."""
    return audit.series.get((model, explainer, metric), np.full(len(audit.items), np.nan))


def predictions_of(audit: Audit, model: str) -> pd.DataFrame:
    """prediction, confidence and correct (1, 0, or NaN if unknown), in the order of the items."""
    columns = ["prediction", "confidence", "correct"]
    if "predictions" not in audit.tables:  # heatmaps that came without their model
        return pd.DataFrame(np.nan, audit.items.index, columns)
    return select(audit.tables["predictions"], model=model).set_index("item")[columns]


def photo_table(audit: Audit, model: str, explainer: str) -> pd.DataFrame:
    """One row a photo: label, prediction, confidence, the main scores, and its gallery if any."""
    shown = ("iou", "pointing", "recall", "mass", "heat-background", "highlighted")
    table = audit.items[["label", "status", "lesion_share", "seen"]].join(
        predictions_of(audit, model)
    )
    table = table.assign(**{name: series_of(audit, model, explainer, name) for name in shown})
    off_lesion = (table["recall"] < _MISSED_RECALL) & (table["pointing"] < 0.5)
    on_lesion = (table["pointing"] >= 0.5) | (table["iou"] >= _ON_LESION_IOU)
    cases = [off_lesion & (table["correct"] == 1), on_lesion & (table["correct"] == 0)]
    return table.assign(gallery=np.select(cases, [WRONG_REASON, WRONG_ON_LESION], ""))


def all_photos(audit: Audit) -> pd.DataFrame:
    """`photo_table` of every model and explainer."""
    pairs = [(model, name) for model in audit.models for name in explainers_run(audit, model)]
    tables = {pair: photo_table(audit, *pair) for pair in pairs}
    return pd.concat(tables, names=["model", "explainer"]).reset_index()


def explainers_run(audit: Audit, model: str) -> list[str]:
    """The explainers that gave maps for a model, whether or not there were masks to score."""
    return list(select(audit.tables["resolution"], model=model)["explainer"])


def _binned(values: pd.Series, bins: dict[float, str]) -> pd.Series:
    return pd.cut(values, [-np.inf, *bins], labels=list(bins.values()), right=False)


def breakdown(audit: Audit) -> pd.DataFrame:
    """Mean IoU by lesion size, by the user's stages, by confidence and by correctness."""
    rows = []
    for model in audit.models:
        predicted = predictions_of(audit, model)
        factors = {
            "lesion size": _binned(audit.items["lesion_share"], _SIZES),
            "stage": audit.items["stage"].astype("category"),
            "confidence": _binned(predicted["confidence"], _CONFIDENCES),
            "diagnosis": _binned(predicted["correct"], {0.5: "wrong", np.inf: "right"}),
        }
        for explainer in audit.explainers(model, baselines=True):
            ious = series_of(audit, model, explainer, "iou")
            for factor, levels in factors.items():
                for level in levels.cat.categories:
                    member = (levels == level).to_numpy() & ~np.isnan(ious)
                    if member.any():
                        cells = estimate_cells(ious[member], audit.groups[member])
                        rows.append((model, explainer, factor, level, *cells))
    return pd.DataFrame(rows, columns=["model", "explainer", "factor", "level", *ESTIMATE_COLUMNS])


def heat_shares(audit: Audit) -> pd.DataFrame:
    """Where the heat falls on photos whose masks mark both a lesion and the leaf."""
    rows = []
    for model in audit.models:
        for explainer in audit.explainers(model, baselines=True):
            shares = np.stack([series_of(audit, model, explainer, name) for name in HEAT_PLACES])
            if (known := ~np.isnan(shares).any(axis=0)).any():
                rows += [
                    (model, explainer, place, *estimate_cells(values[known], audit.groups[known]))
                    for place, values in zip(HEAT_PLACES.values(), shares, strict=True)
                ]
    return pd.DataFrame(rows, columns=["model", "explainer", "place", *ESTIMATE_COLUMNS])


def accuracy(audit: Audit) -> pd.DataFrame:
    """Each model's accuracy on the photos whose class it knows."""
    rows = [
        (model, *estimate_cells(predictions_of(audit, model)["correct"].to_numpy(), audit.groups))
        for model in audit.models
    ]
    return pd.DataFrame(rows, columns=["model", *ESTIMATE_COLUMNS])


def hiding_summary(audit: Audit) -> pd.DataFrame:
    """For each hidden region: accuracy, its drop, and changed diagnoses against a control.

    "beyond guessing" is accuracy less that of always naming the commonest class of those photos.
    """
    rows = [
        (model, condition, measure, mean, low, high, n)
        for model, trials in audit.tables["hiding_trials"].groupby("model", sort=False)
        for condition, measure, (mean, low, high, n) in _hiding_measures(audit, trials)
        if n
    ]
    return pd.DataFrame(rows, columns=["model", "condition", "measure", *ESTIMATE_COLUMNS])


def _hiding_measures(
    audit: Audit, trials: pd.DataFrame
) -> Iterator[tuple[str, str, tuple[float, ...]]]:
    def cells(values: pd.Series, *, paired: bool = False) -> tuple[float, ...]:
        return estimate_cells(values.to_numpy(), audit.groups, paired=paired)

    correct, changed = (
        trials.pivot(index="item", columns="condition", values=column)
        .reindex(audit.items.index)
        .astype(float)
        for column in ("correct", "changed")
    )
    for condition in (name for name in HIDING_CONDITIONS if name in correct):
        right = correct[condition]
        mean, low, high, n = cells(right)
        yield condition, "accuracy", (mean, low, high, n)
        yield condition, "changed", cells(changed[condition])
        if condition not in HIDDEN_REGIONS:
            continue
        yield condition, "accuracy lost", cells(correct["none"] - right, paired=True)
        labels = audit.items["label"][right.notna()]
        guessing = labels.value_counts(normalize=True).max()
        yield condition, "beyond guessing", (mean - guessing, low - guessing, high - guessing, n)
        if (control := f"{condition}-control") in changed:
            beyond = changed[condition] - changed[control]
            yield condition, "changed beyond control", cells(beyond, paired=True)
