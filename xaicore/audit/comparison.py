"""Paired differences between two models, or two audits of the same items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from xaicore.audit.result import ALL_ITEMS, Audit, Severity, is_baseline
from xaicore.audit.statistics import Estimate
from xaicore.audit.summaries import paired_gain, shared_noise, with_verdicts
from xaicore.errors import InputError

_MEANING = {
    "threshold": "thresholds",
    "signed": "settings of `signed`",
    "explained_class": "classes for positive ratings",
}


def _require_same_meaning(before: Audit, after: Audit) -> None:
    for setting, called in _MEANING.items():
        old, new = (audit.manifest["settings"].get(setting) for audit in (before, after))
        if None not in (old, new) and old != new:
            raise InputError(
                f"The audits use different {called} ({old} and {new}), "
                "so their scores differ in meaning. Run both with the same one."
            )


def _shared_items(before: Audit, after: Audit) -> tuple[np.ndarray, np.ndarray]:
    """Positions in each audit of the items that both hold."""
    positions = before.items.index.get_indexer(after.items.index)
    later = np.flatnonzero(positions >= 0)
    earlier = positions[later]
    prints = (
        before.items["fingerprint"].to_numpy()[earlier],
        after.items["fingerprint"].to_numpy()[later],
    )
    if not len(later) or (prints[0] != prints[1]).any():
        raise InputError(
            f"The audits of {before.manifest['dataset']} and {after.manifest['dataset']} don't "
            "hold the same items with the same references, so their scores can't be paired. "
            "Audit both models on one dataset."
        )
    return earlier, later


def _counterparts(before: Audit, after: Audit) -> dict[str, str]:
    """Each later model's earlier self: its namesake, its unguided twin, or the only one."""
    if len(before.models) == len(after.models) == 1:
        return {after.models[0]: before.models[0]}
    twins = {m: m if m in before.models else m.removesuffix("-guided") for m in after.models}
    return {model: twin for model, twin in twins.items() if twin in before.models}


def compare(
    before: Audit,
    after: Audit,
    *,
    models: Mapping[str, str] | None = None,
    stratum: str = ALL_ITEMS,
) -> pd.DataFrame:
    """Paired changes of every score that both audits have. A positive `gain` is an improvement.

    `models` maps a model of `after` to its counterpart in `before`. To compare two models of one
    audit, pass it twice. `before` and `after` in the result are the metric's centre over the items
    that both scored; `gain` is the mean paired improvement.
    """
    _require_same_meaning(before, after)
    earlier, later = _shared_items(before, after)
    counterparts = _counterparts(before, after) if models is None else models
    rows = []
    for (model, explainer, name), values in after.series.items():
        old = before.series.get((counterparts.get(model, ""), explainer, name))
        if old is None or is_baseline(explainer):
            continue
        both = ~np.isnan(old[earlier] - values[later]) & after.strata[stratum][later]
        if not both.any():
            continue
        old, new, metric = old[earlier][both], values[later][both], after.metrics[name]
        centre = np.median if metric.centre == "median" else np.mean
        rows.append(
            {"model": model, "against": counterparts[model], "explainer": explainer, "metric": name}
            | {"before": centre(old), "after": centre(new)}
            | paired_gain(
                metric.sign * (new - old),
                after.groups[later][both],
                shared_noise(after, [(model, explainer)], later[both]),
            )
        )
    if not rows:
        raise InputError("The audits share no model, explainer and metric to compare.")
    keys = ["model", "against", "explainer", "metric", "before", "after"]
    return with_verdicts(rows, keys, ["model", "metric"])


def with_accuracy(text: str, severity: Severity, row: Any, n: int) -> tuple[str, Severity]:
    """A remedy's verdict, with what it did to accuracy. A clear loss outweighs any agreement."""
    change = Estimate(row.gain, row.ci_low, row.ci_high, n)
    text += (
        f" Accuracy goes from {row.before:.1%} to {row.after:.1%}, "
        f"a change of {change.in_points('+z.1f')}."
    )
    return text, "alarm" if change.high < 0 else severity
